//! A folder's files by name, for a web server, which cannot list them.

use std::io;
use std::path::{Path, PathBuf};

use crate::{Error, PathContext};

pub(crate) const FILE_LIST: &str = "tallow.files";
const FIRST_LINE: &str = "tallow files 1";

/// Whether a file is one that Tallow puts beside data, and so no data itself.
pub fn is_shipped_index(path: &Path) -> bool {
    path.ends_with("tallow.index")
        || path.ends_with(FILE_LIST)
        || path.with_file_name("").ends_with("tallow.tables")
}

/// Writes `tallow.files` into a local folder, so that it can be read over HTTPS. Gives the number of files.
pub fn write_file_list(folder: &Path) -> Result<usize, Error> {
    let list = folder.join(FILE_LIST);
    crate::check_local(&list)?;
    if crate::Entry::find(&list)?.is_some() {
        read(&list)?;
    }
    let mut text = format!("{FIRST_LINE}\n");
    // Zarr 2 keeps its metadata in hidden files.
    let is_unwanted = |name: &std::ffi::OsStr| {
        crate::is_clutter(name) && !name.as_encoded_bytes().starts_with(b".z")
    };
    let files = crate::walk::walk_without(is_unwanted, folder, |path| path != list)?;
    for path in &files {
        let name =
            path.strip_prefix(folder).ok().and_then(Path::to_str).filter(|name| is_within(name));
        let name = name.ok_or_else(|| io::Error::other("its name is not UTF-8 on one line"));
        text.extend([name.at(path, "list")?, "\n"]);
    }
    crate::write_atomically(&list, text.as_bytes())?;
    Ok(files.len())
}

/// The paths that a list names.
pub(crate) fn read(list: &Path) -> Result<Vec<PathBuf>, Error> {
    let wrong = |found: String| Error::WrongKind {
        path: list.into(),
        expected: "a list that `tallow list-files` wrote".into(),
        found,
    };
    let text = crate::read_text(list)?;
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

fn is_within(name: &str) -> bool {
    !name.contains(char::is_control) && name.split('/').all(|part| !matches!(part, "" | "." | ".."))
}
