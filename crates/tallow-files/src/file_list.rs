//! A folder's files by name, for a web server, which cannot list them.

use std::path::{Path, PathBuf};

use crate::Error;

pub(crate) const FILE_LIST: &str = "tallow.files";
pub(crate) const FIRST_LINE: &str = "tallow files 1";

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
    let mut lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    if lines.next().map(|(_, first)| first.trim()) != Some(FIRST_LINE) {
        return Err(wrong(format!(
            "one that does not begin with {FIRST_LINE:?}, as a newer release's may"
        )));
    }
    let path_of = |(number, name): (usize, &str)| {
        let escaped = if crate::is_url(list) {
            name.replace('%', "%25").replace('?', "%3F")
        } else {
            name.into()
        };
        let path = is_within(name).then(|| list.with_file_name(escaped));
        path.ok_or_else(|| wrong(format!("a name on line {number} that is not within its folder")))
    };
    lines.map(path_of).collect()
}

pub(crate) fn is_within(name: &str) -> bool {
    !name.contains(char::is_control) && name.split('/').all(|part| !matches!(part, "" | "." | ".."))
}
