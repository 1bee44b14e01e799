//! The kernel's small text files, any of which may be missing, blank or padded with NULs.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

/// `proc/stat` of a machine with a thousand cores has its first line well within this.
const MAX_BYTES: usize = 16 << 10;

pub(crate) fn text(path: impl AsRef<Path>) -> Option<String> {
    let mut bytes = Vec::with_capacity(MAX_BYTES);
    File::open(path).ok()?.take(MAX_BYTES as u64).read_to_end(&mut bytes).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{feff}'));
    (!text.is_empty()).then(|| text.to_owned())
}

pub(crate) fn count(path: impl AsRef<Path>) -> Option<u64> {
    text(path)?.parse().ok()
}

pub(crate) fn finite(word: &str) -> Option<f64> {
    word.parse().ok().filter(|value: &f64| value.is_finite())
}

pub(crate) fn hexadecimal(word: &str) -> Option<u16> {
    u16::from_str_radix(word.trim_start_matches("0x"), 16).ok()
}

/// What follows `key` on the line that begins with it.
pub(crate) fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(key)).map(str::trim)
}

/// The entries of `folder` named by a number between `prefix` and `suffix`, by rising number.
pub(crate) fn numbered(folder: &Path, prefix: &str, suffix: &str) -> Vec<(u64, PathBuf)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| {
        let name = entry.file_name();
        let number = name.to_str()?.strip_prefix(prefix)?.strip_suffix(suffix)?.parse().ok()?;
        Some((number, entry.path()))
    });
    let mut entries: Vec<_> = entries.collect();
    entries.sort();
    entries
}
