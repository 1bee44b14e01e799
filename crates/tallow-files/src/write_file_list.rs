use std::io;
use std::path::Path;

use crate::file_list::{self, FILE_LIST, FIRST_LINE, LAST_LINE, is_within};
use crate::{Error, PathContext};

/// Writes `tallow.files` into a local folder, so that it can be read over HTTPS. Gives the number of files.
pub fn write_file_list(folder: &Path) -> Result<usize, Error> {
    let list = folder.join(FILE_LIST);
    crate::check_local(&list)?;
    // Only a list of ours is replaced. A truncated one counts too, since writing it again mends it.
    if crate::Entry::find(&list)?.is_some() {
        let earlier = crate::read_text(&list)?;
        file_list::parse(&list, &format!("{earlier}\n{LAST_LINE}"))?;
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
        let name = name.ok_or_else(|| {
            io::Error::other("its name is not UTF-8 on one line, or ends in a space")
        });
        text.extend([name.at(path, "list")?, "\n"]);
    }
    text.extend([LAST_LINE, "\n"]);
    crate::write_atomically(&list, text.as_bytes())?;
    Ok(files.len())
}
