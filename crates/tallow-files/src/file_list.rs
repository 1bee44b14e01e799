//! A folder's files by name, for a web server, which cannot list them.

use std::path::{Path, PathBuf};

use crate::Error;

pub(crate) const FILE_LIST: &str = "tallow.files";
pub(crate) const FIRST_LINE: &str = "tallow files 2";
/// No name begins with a slash, so a truncated list never ends in this line.
pub(crate) const LAST_LINE: &str = "/end";
/// This version has no last line.
const VERSION_1: &str = "tallow files 1";

/// Whether a file is one that Tallow puts beside data, and so no data itself.
pub fn is_shipped_index(path: &Path) -> bool {
    path.ends_with("tallow.index")
        || path.ends_with(FILE_LIST)
        || path.with_file_name("").ends_with("tallow.tables")
}

/// The paths that the `text` of the file at `list` names.
pub(crate) fn parse(list: &Path, text: &str) -> Result<Vec<PathBuf>, Error> {
    let wrong = |found: String| Error::WrongKind {
        path: list.into(),
        expected: "a list that `tallow list-files` wrote".into(),
        found,
    };
    let lines = (1..).zip(text.lines().map(str::trim_end));
    let mut lines = lines.filter(|(_, line)| !line.is_empty());
    match lines.next().map(|(_, first)| first.trim_start()) {
        Some(VERSION_1) => {}
        Some(FIRST_LINE) if lines.clone().last().is_some_and(|(_, last)| last == LAST_LINE) => {}
        Some(FIRST_LINE) => {
            return Err(wrong(format!(
                "one that is cut short, since its last line is not {LAST_LINE:?}"
            )));
        }
        _ => {
            return Err(wrong(format!(
                "one that does not begin with {FIRST_LINE:?}, as a newer release's may"
            )));
        }
    }
    let mut paths = Vec::new();
    for (number, name) in lines.filter(|(_, line)| *line != LAST_LINE) {
        if !is_within(name) {
            return Err(wrong(format!("a name on line {number} that is not within its folder")));
        }
        let escaped = if crate::is_url(list) {
            name.replace('%', "%25").replace('?', "%3F")
        } else {
            name.into()
        };
        paths.push(list.with_file_name(escaped));
    }
    Ok(paths)
}

pub(crate) fn is_within(name: &str) -> bool {
    let is_one_line = !name.contains(char::is_control) && !name.ends_with(char::is_whitespace);
    is_one_line && name.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cut_is_refused_and_trailing_spaces_are_not() {
        let list = Path::new("data/tallow.files");
        let text = "tallow files 2\na.bin\nval/end\n/end";
        let expected = ["data/a.bin", "data/val/end"].map(PathBuf::from);
        assert_eq!(parse(list, text).unwrap(), expected);
        assert_eq!(parse(list, &text.replace('\n', " \t\r\n")).unwrap(), expected);
        assert_eq!(parse(list, "tallow files 1\na.bin \nval/end\n").unwrap(), expected);
        for cut in 0..text.len() {
            let cause = if cut < FIRST_LINE.len() { "does not begin with" } else { "cut short" };
            let error = parse(list, &text[..cut]).unwrap_err().to_string();
            assert!(error.contains(cause), "cut at {cut}: {error}");
        }
    }
}
