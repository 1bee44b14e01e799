//! Finds the scenes at a path: one scene, folders of them, or a file that lists them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use tallow_files::{Entry, FileStream, PathContext, has_extension};

use super::colmap;
use super::image_paths::is_named;
use crate::Error;

/// In order of preference, where a folder has several.
const CAMERA_FILES: [&str; 3] = ["opencv_cameras.json", "transforms.json", "transforms_train.json"];
const MODEL_FOLDERS: [&str; 3] = ["sparse/0", "sparse", "colmap/sparse/0"];

#[derive(Clone, Debug)]
pub(super) struct Found {
    /// What the scene is called.
    pub(super) path: PathBuf,
    /// Its JSON file, or COLMAP's `cameras` file.
    pub(super) cameras: PathBuf,
}

pub(super) fn discover(path: &Path) -> Result<Vec<Found>, Error> {
    let mut found = Vec::new();
    if Entry::at(path)? == Entry::Folder || has_extension(path, &["json"]) {
        search(path, &mut HashSet::new(), &mut found)?;
    } else {
        for (number, line) in (1..).zip(tallow_files::read_text(path)?.lines().map(str::trim)) {
            if !line.is_empty() && !line.starts_with('#') {
                let (entry, before) = (line.replace('\\', "/"), found.len());
                // Beside the list; failing that, from where the program runs, as some trainers have it.
                let places = [path.with_file_name("").join(&entry), entry.into()];
                places
                    .iter()
                    .find(|place| Entry::at(place).is_ok())
                    .map(|place| search(place, &mut HashSet::new(), &mut found))
                    .transpose()?;
                if found.len() == before {
                    return Err(Error::invalid(
                        path,
                        format!("line {number}: there is no scene at {line:?}"),
                    ));
                }
            }
        }
    }
    if found.is_empty() { Err(Error::NoScenes { path: path.into() }) } else { Ok(found) }
}

fn search(
    path: &Path,
    entered: &mut HashSet<PathBuf>,
    found: &mut Vec<Found>,
) -> Result<(), Error> {
    let scene = |path: &Path, cameras: &Path| Found { path: path.into(), cameras: cameras.into() };
    if !Entry::is_folder(path) {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let is_the_folders = CAMERA_FILES.iter().any(|name| is_named(path, name));
        found.push(scene(folder.filter(|_| is_the_folders).unwrap_or(path), path));
        return Ok(());
    }
    if !entered.insert(path.canonicalize().at(path, "open")?) {
        return Ok(());
    }
    let entries = tallow_files::list(path)?;
    let usual =
        CAMERA_FILES.iter().find_map(|name| entries.iter().find(|entry| is_named(entry, name)));
    if let Some(cameras) = usual.cloned().or_else(|| colmap_model(path, &entries)) {
        found.push(scene(path, &cameras));
        return Ok(());
    }
    match &entries.iter().filter(|entry| looks_like_cameras(entry)).collect::<Vec<_>>()[..] {
        [only] => found.push(scene(path, only)),
        several => found.extend(several.iter().map(|file| scene(file, file))),
    }
    entries
        .iter()
        .filter(|entry| Entry::is_folder(entry))
        .try_for_each(|folder| search(folder, entered, found))
}

fn colmap_model(folder: &Path, entries: &[PathBuf]) -> Option<PathBuf> {
    let has_images = entries.iter().any(|entry| {
        entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"images"))
            && Entry::is_folder(entry)
    });
    let beside_images =
        entries.iter().filter(|_| has_images).flat_map(|entry| [entry.clone(), entry.join("0")]);
    let usual = MODEL_FOLDERS.iter().map(|name| folder.join(name)).chain([folder.into()]);
    usual.chain(beside_images).find_map(|folder| colmap::cameras_file_in(&folder))
}

fn looks_like_cameras(path: &Path) -> bool {
    let head = || FileStream::open(path).ok()?.head(1 << 16).ok();
    let has_pose = |head: Vec<u8>| {
        let text = String::from_utf8_lossy(&head);
        text.contains("\"w2c\"") || text.contains("\"transform_matrix\"")
    };
    has_extension(path, &["json"]) && head().is_some_and(has_pose)
}
