//! Keys and values as the server takes them.

use std::borrow::Cow;

use unicode_categories::UnicodeCategories;

const MAX_KEY_CHARS: usize = 250;
pub(crate) const MAX_PARAM_CHARS: usize = 6000;
pub(crate) const MAX_TAG_CHARS: usize = 8000;

/// The key itself if MLflow allows it. Otherwise each refused character is spelled out, rather
/// than all becoming `_`, so that `acc@1` and `acc#1` stay two metrics.
pub(crate) fn key(key: &str) -> Cow<'_, str> {
    // Python's `\w`, which unlike `is_alphanumeric` has no combining marks.
    let is_word = |character: char| character.is_letter() || character.is_number();
    let allowed = |character: char| {
        character.is_ascii_alphanumeric() || "_-.: ".contains(character) || is_word(character)
    };
    let is_path_trick = |part: &str| matches!(part, "" | ".") || part.starts_with("..");
    if key.chars().count() <= MAX_KEY_CHARS
        && key.split('/').all(|part| !is_path_trick(part) && part.chars().all(allowed))
    {
        return key.into();
    }
    let spell = |character: char| match character {
        _ if allowed(character) => character.to_string(),
        '@' => "_at_".into(),
        '%' => "_pct_".into(),
        '=' => "_eq_".into(),
        _ => format!("_x{:02x}_", u32::from(character)),
    };
    let part = |part: &str| {
        let spelled: String = part.chars().map(spell).collect();
        if is_path_trick(part) { format!("_{spelled}") } else { spelled }
    };
    let mapped = key.split('/').map(part).collect::<Vec<_>>().join("/");
    if mapped.chars().count() <= MAX_KEY_CHARS {
        return mapped.into();
    }
    // The hash keeps apart long keys that begin alike.
    let hash = format!("-{:08x}", crc32fast::hash(key.as_bytes()));
    let start: String = mapped.chars().take(MAX_KEY_CHARS - hash.len()).collect();
    (start + &hash).into()
}

/// The first `most_chars` of a text that has more.
pub(crate) fn cut(text: &str, most_chars: usize) -> Option<&str> {
    text.char_indices().nth(most_chars).map(|(byte, _)| &text[..byte])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refused_keys_are_mapped_and_stay_apart() {
        for kept in ["train/loss", "größe: 碁-1.5"] {
            assert_eq!(key(kept), kept);
        }
        for (refused, mapped) in [
            ("acc@1", "acc_at_1"),
            ("f(x)", "f_x28_x_x29_"),
            ("/a//..", "_/a/_/_.."),
            ("", "_"),
            ("कि", "क_x93f_"),
        ] {
            assert_eq!(key(refused), mapped);
        }
        let [a, b] = ["a", "b"].map(|end| key(&("é".repeat(300) + end)).into_owned());
        assert!(a != b && a.chars().count() == 250);
    }
}
