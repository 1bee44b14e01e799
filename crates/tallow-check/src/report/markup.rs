//! Users' text, made safe for each format.

/// For XML and HTML, in an element or a quoted attribute. XML cannot hold most control characters.
pub(super) fn escaped(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '&' | '<' | '>' | '"' | '\'' | '\n' | '\t' => {
                safe += &format!("&#{};", u32::from(character))
            }
            '\u{fffe}' | '\u{ffff}' => safe.extend(character.escape_default()),
            _ if character.is_control() => safe.extend(character.escape_default()),
            _ => safe.push(character),
        }
    }
    safe
}

/// For a cell of a Markdown table: a code span, where GitHub makes no links, mentions or emoji.
pub(super) fn code_span(text: &str) -> String {
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let line = text.replace(char::is_control, " ");
    // A backslash of the text's own must not use up the one that guards the bar.
    format!("{fence} {} {fence}", line.replace("\\|", "\\ |").replace('|', "\\|"))
}

/// Three significant digits and a prefix.
pub(super) fn scaled(value: f64) -> String {
    let (unit, prefix) = [(1e9, " G"), (1e6, " M"), (1e3, " k")]
        .into_iter()
        .find(|&(unit, _)| value >= unit)
        .unwrap_or((1.0, ""));
    let in_units = value / unit;
    let decimals = (2.0 - in_units.log10().floor()).clamp(0.0, 2.0) as usize;
    format!("{in_units:.decimals$}{prefix}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_stays_text() {
        assert_eq!(escaped("<b a=\"&\">\u{1b}\n棋"), "&#60;b a=&#34;&#38;&#34;&#62;\\u{1b}&#10;棋");
        assert_eq!(code_span("a|b\n``<i>\\|"), "``` a\\|b ``<i>\\ \\| ```");
    }
}
