use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::{Entry, Error, PathContext, is_url, remote};

const UNFINISHED: &[&str] = &[".part", ".partial", ".crdownload", ".download", ".tmp", ".gstmp"];

/// Whether a name belongs to something that is not data: a hidden file such as `.DS_Store` or
/// `._game.sgf`, an archiver's `__MACOSX`, or an unfinished download.
pub fn is_clutter(name: &OsStr) -> bool {
    let lower_case = name.to_string_lossy().to_ascii_lowercase();
    is_hidden(name) || UNFINISHED.iter().any(|end| lower_case.ends_with(end))
}

/// Whether a name is of the [clutter](is_clutter) that users don't see, and need not be told of.
pub fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || name.eq_ignore_ascii_case("__macosx")
}

/// The entries of one folder, sorted, without [clutter](is_clutter).
pub fn list(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut paths = entries(folder)?;
    paths.retain(|path| !path.file_name().is_some_and(is_clutter));
    Ok(paths)
}

/// As [`list`], with the unfinished downloads: all entries that are not [hidden](is_hidden).
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut paths = Vec::new();
    if is_url(folder) {
        for file in remote::files_under(folder)? {
            let name = file.strip_prefix(folder).ok().and_then(|below| below.iter().next());
            paths.extend(name.filter(|name| !is_hidden(name)).map(|name| folder.join(name)));
        }
        paths.dedup();
        return Ok(paths);
    }
    for entry in fs::read_dir(folder).at(folder, "list")? {
        let entry = entry.at(folder, "list")?;
        if !is_hidden(&entry.file_name()) {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

/// The entry `name` of a folder, or else one that differs from it only in letter case.
pub fn in_any_case(folder: &Path, name: &str) -> PathBuf {
    let exact = folder.join(name);
    if exact.symlink_metadata().is_ok() || (is_url(&exact) && Entry::at(&exact).is_ok()) {
        return exact;
    }
    let is_alike =
        |path: &PathBuf| path.file_name().is_some_and(|found| found.eq_ignore_ascii_case(name));
    list(folder).unwrap_or_default().into_iter().find(is_alike).unwrap_or(exact)
}

/// The files under `root` that are `wanted`, sorted, without [clutter](is_clutter).
///
/// Links are followed, and each folder is entered once however many links lead to it. A wanted
/// link that leads nowhere is listed, so that whoever opens it reports it.
pub fn walk(root: &Path, wanted: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>, Error> {
    walk_without(is_clutter, root, wanted)
}

/// The files that [`walk`] gives, and then the others that are not [hidden](is_hidden).
pub fn inventory(
    root: &Path,
    wanted: impl Fn(&Path) -> bool,
) -> Result<(Vec<PathBuf>, Vec<PathBuf>), Error> {
    let is_finished = |path: &Path| !path.strip_prefix(root).unwrap_or(path).iter().any(is_clutter);
    let all = walk_without(is_hidden, root, |_| true)?;
    Ok(all.into_iter().partition(|path| is_finished(path) && wanted(path)))
}

pub(crate) fn walk_without(
    is_unwanted: fn(&OsStr) -> bool,
    root: &Path,
    wanted: impl Fn(&Path) -> bool,
) -> Result<Vec<PathBuf>, Error> {
    if is_url(root) {
        let is_folder = Entry::at(root)? == Entry::Folder;
        let mut files = if is_folder { remote::files_under(root)? } else { vec![root.into()] };
        let is_shown =
            |file: &Path| !file.strip_prefix(root).unwrap_or(file).iter().any(is_unwanted);
        files.retain(|file| is_shown(file) && wanted(file));
        return Ok(files);
    }
    fs::metadata(root).at(root, "open")?;
    let mut entered = HashSet::new();
    let entries = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let entries = entries.filter_entry(|entry| {
        if entry.depth() > 0 && is_unwanted(entry.file_name()) {
            return false;
        }
        if !entry.file_type().is_dir() {
            return true;
        }
        match fs::metadata(entry.path()) {
            Ok(folder) => entered.insert((folder.dev(), folder.ino())),
            Err(_) => true,
        }
    });
    let mut files = Vec::new();
    for entry in entries {
        match entry {
            Ok(entry) if entry.file_type().is_file() && wanted(entry.path()) => {
                files.push(entry.into_path());
            }
            Ok(_) => {}
            Err(error) => {
                let path = error.path().unwrap_or(root).to_owned();
                if path.is_symlink() && !path.exists() {
                    let named = path.file_name().is_some_and(|name| !is_unwanted(name));
                    if named && wanted(&path) {
                        files.push(path);
                    }
                } else if let Some(cause) = error.into_io_error() {
                    return Err(cause).at(&path, "list");
                }
            }
        }
    }
    files.sort();
    Ok(files)
}

/// Whether the name ends in one of these extensions, in any letter case.
pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let found = path.extension().unwrap_or_default();
    extensions.iter().any(|extension| found.eq_ignore_ascii_case(extension))
}
