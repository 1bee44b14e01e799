//! Tables for people.

use unicode_width::UnicodeWidthStr;

/// Text with its control characters spelled out, so that a file's name cannot drive the terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Rows under a header, in columns as wide as their widest cell.
#[derive(Default)]
pub struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    /// Adds a row of named cells. The first row's names make the header.
    pub fn push(&mut self, cells: impl IntoIterator<Item = (&'static str, String)>) {
        let (names, cells): (Vec<_>, Vec<_>) =
            cells.into_iter().map(|(name, cell)| (name.to_uppercase(), printable(&cell))).unzip();
        if self.rows.is_empty() {
            self.rows.push(names);
        }
        self.rows.push(cells);
    }

    pub fn render(&self) -> String {
        let width = |column: usize| {
            self.rows.iter().filter_map(|row| row.get(column)).map(|c| c.width()).max()
        };
        let widths: Vec<_> = (0..).map_while(width).collect();
        let mut text = String::new();
        for row in &self.rows {
            let padded = |(cell, width): (&String, &usize)| {
                cell.clone() + &" ".repeat(width + 2 - cell.width())
            };
            text += row.iter().zip(&widths).map(padded).collect::<String>().trim_end();
            text.push('\n');
        }
        text
    }
}

/// The first few of many items.
#[cfg(feature = "data")]
pub fn abridged<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 8;
    let mut items = items.into_iter();
    let first: Vec<_> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 => first.join(" "),
        more => format!("{} … {more} more", first.join(" ")),
    }
}

/// Three significant digits and a prefix: `1.23 M`.
#[cfg(feature = "data")]
pub fn scaled(value: f64) -> String {
    let prefixes = [(1e12, " T"), (1e9, " G"), (1e6, " M"), (1e3, " k")];
    let (unit, prefix) = prefixes.into_iter().find(|&(unit, _)| value >= unit).unwrap_or((1.0, ""));
    let decimals = [100.0, 10.0].iter().filter(|&&bound| value / unit < bound).count();
    format!("{:.decimals$}{prefix}", value / unit)
}

/// About five significant digits, of a number of any size.
#[cfg(feature = "data")]
pub fn significant(value: f64) -> String {
    match value.abs() {
        size if size == 0.0 || !size.is_finite() => value.to_string(),
        1e-3..1e6 => format!("{value:.*}", (4.0 - value.abs().log10().floor()).max(0.0) as usize),
        _ => format!("{value:.4e}"),
    }
}
