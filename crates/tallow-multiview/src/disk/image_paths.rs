//! From the names in a camera file to the files that are there.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use tallow_files::Entry;

/// Datasets ship smaller copies beside `images`, or in its place.
const IMAGE_FOLDERS: [&str; 4] = ["images", "images_2", "images_4", "images_8"];
const EXTENSIONS: [&str; 4] = ["", ".png", ".jpg", ".jpeg"];

/// Each name's file, and its length. All come from one image folder: the first in which any of them is.
pub(super) fn locate(
    base: &Path,
    names: &[&str],
    image_folder: Option<&str>,
) -> Vec<Option<(PathBuf, u64)>> {
    let mut listings = HashMap::new();
    for folder in image_folder.map_or(IMAGE_FOLDERS.to_vec(), |folder| vec![folder]) {
        let mut find = |name: &str| {
            let name = name.replace('\\', "/");
            let name = name.trim_start_matches("./");
            // A folder that is asked for holds the files themselves, wherever the cameras put them.
            let bare = name.rsplit('/').next().filter(|_| image_folder.is_some());
            let moved =
                name.strip_prefix("images/").or(bare).map(|rest| format!("{folder}/{rest}"));
            existing(base.join(moved.as_deref().unwrap_or(name)), &mut listings)
        };
        let files: Vec<_> = names.iter().map(|name| find(name)).collect();
        if files.iter().any(Option::is_some) {
            return files;
        }
    }
    vec![None; names.len()]
}

/// The file itself, or one that differs in letter case or by an added extension. A folder is
/// listed only when a name is not found as it is.
fn existing(
    path: PathBuf,
    listings: &mut HashMap<PathBuf, HashMap<String, PathBuf>>,
) -> Option<(PathBuf, u64)> {
    if let Some(length) = Entry::file_size(&path) {
        return Some((path, length));
    }
    let lower_case = |path: &Path| Some(path.file_name()?.to_string_lossy().to_lowercase());
    let listing = listings.entry(path.parent()?.into()).or_insert_with_key(|folder| {
        let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
        let files = tallow_files::list(folder).unwrap_or_default();
        files.into_iter().filter_map(|file| Some((lower_case(&file)?, file))).collect()
    });
    let name = lower_case(&path)?;
    let mut alike = EXTENSIONS.iter().filter_map(|end| listing.get(&format!("{name}{end}")));
    alike.find_map(|file| Some((file.clone(), Entry::file_size(file)?)))
}

/// Sorts names with their numbers as numbers.
pub(super) fn natural_key(name: &str) -> (Vec<u8>, String) {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let padded = |run: &[u8]| {
        [
            &[b'0'; 32]
                [..if run[0].is_ascii_digit() { 32usize.saturating_sub(run.len()) } else { 0 }],
            run,
        ]
        .concat()
    };
    (runs.flat_map(padded).collect(), name.into())
}

pub(super) fn is_named(path: &Path, name: &str) -> bool {
    path.file_name().is_some_and(|found| found.eq_ignore_ascii_case(name))
}
