//! Finds the scenes at a path: one scene, folders of them, or a file that lists them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use tallow_files::{Entry, FileStream, PathContext, has_extension, is_url};

use super::colmap_choice::{chosen_model, first_model, has_images};
use super::image_paths::{endings, is_folder, is_named};
use super::remarks::Remark;
use super::{chunk, store};
use crate::retry::unless_passing;
use crate::{Error, SceneConfig};

/// In order of preference, where a folder has several.
const CAMERA_FILES: [&str; 3] = ["opencv_cameras.json", "transforms.json", "transforms_train.json"];

#[derive(Clone, Debug)]
pub(super) struct Found {
    /// What the scene is called.
    pub(super) path: PathBuf,
    /// Its JSON file, or COLMAP's `cameras` file, or a chunk of several scenes.
    pub(super) cameras: PathBuf,
    pub(super) remark: Option<Remark>,
}

pub(super) fn discover(path: &Path, config: &SceneConfig) -> Result<Vec<Found>, Error> {
    let mut search = Search { config, entered: HashSet::new(), found: Vec::new() };
    if Entry::at(path)? == Entry::Folder || has_extension(path, &["json"]) || chunk::is_chunk(path)
    {
        search.at(path)?;
    } else {
        search.in_list(path)?;
    }
    if search.found.is_empty() {
        return Err(Error::NoScenes { path: path.into() });
    }
    chunk::warn_of_both_splits(search.found.iter().map(|found| found.cameras.as_path()));
    Ok(search.found)
}

struct Search<'a> {
    config: &'a SceneConfig,
    entered: HashSet<PathBuf>,
    found: Vec<Found>,
}

impl Search<'_> {
    fn add(&mut self, path: &Path, cameras: &Path) {
        self.found.push(Found { path: path.into(), cameras: cameras.into(), remark: None });
    }

    fn in_list(&mut self, list: &Path) -> Result<(), Error> {
        for (number, line) in (1..).zip(tallow_files::read_text(list)?.lines().map(str::trim)) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let before = self.found.len();
            if let Some(place) = listed_place(list, &line.replace('\\', "/"))? {
                self.entered.clear();
                self.at(&place)?;
            }
            if self.found.len() == before {
                let cause = format!("line {number}: there is no scene at {line:?}");
                return Err(Error::invalid(list, cause));
            }
        }
        Ok(())
    }

    fn at(&mut self, path: &Path) -> Result<(), Error> {
        if is_folder(path)? {
            return self.in_folder(path);
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let is_the_folders = CAMERA_FILES.iter().any(|name| is_named(path, name));
        self.add(folder.filter(|_| is_the_folders).unwrap_or(path), path);
        Ok(())
    }

    fn in_folder(&mut self, folder: &Path) -> Result<(), Error> {
        let real = if is_url(folder) { Ok(folder.into()) } else { folder.canonicalize() };
        if !self.entered.insert(real.at(folder, "open")?) {
            return Ok(());
        }
        let entries = tallow_files::list(folder)?;
        let named = |name: &&str| entries.iter().find(|entry| is_named(entry, name));
        if let Some(cameras) = CAMERA_FILES.iter().find_map(named) {
            self.add(folder, cameras);
            return Ok(());
        }
        if let Some(model) = first_model(folder, &entries, self.config)? {
            return self.in_colmap_workspace(folder, &entries, model);
        }
        if store::is_store(folder)? {
            log::warn!(
                "{}: a store among other scenes is left out; open it alone",
                folder.display()
            );
            return Ok(());
        }
        self.among_files(folder, &entries)?;
        for entry in &entries {
            if is_folder(entry)? {
                self.in_folder(entry)?;
            }
        }
        Ok(())
    }

    /// Where the photos themselves are elsewhere, COLMAP's undistorted copies under `dense` are the scene.
    fn in_colmap_workspace(
        &mut self,
        folder: &Path,
        entries: &[PathBuf],
        model: PathBuf,
    ) -> Result<(), Error> {
        let before = self.found.len();
        let dense = folder.join("dense");
        let is_named_folder = |name: &String| Entry::is_folder(&folder.join(name));
        let has_photos =
            has_images(entries)? || self.config.image_folder.iter().any(is_named_folder);
        if self.config.rules > 1 && !has_photos && is_folder(&dense)? {
            self.in_folder(&dense)?;
        }
        if self.found.len() == before {
            let (cameras, remark) = chosen_model(folder, model, self.config)?;
            self.found.push(Found { path: folder.into(), cameras, remark });
        }
        Ok(())
    }

    /// Camera files of any name, and chunks.
    fn among_files(&mut self, folder: &Path, entries: &[PathBuf]) -> Result<(), Error> {
        let mut camera_files = Vec::new();
        for entry in entries {
            if looks_like_cameras(entry)? {
                camera_files.push(entry);
            }
        }
        match camera_files[..] {
            [only] => self.add(folder, only),
            _ => camera_files.into_iter().for_each(|file| self.add(file, file)),
        }
        let chunks = Vec::from_iter(entries.iter().filter(|entry| chunk::is_chunk(entry)));
        if self.config.rules > 1 && !chunks.is_empty() {
            chunk::warn_of_absent_chunks(folder, &chunks);
            chunks.into_iter().for_each(|chunk| self.add(chunk, chunk));
        }
        Ok(())
    }
}

/// Beside the list; or from where the program runs, as some trainers have it; or beside the list
/// by the path's last parts, where the data have moved since it was written.
fn listed_place(list: &Path, entry: &str) -> Result<Option<PathBuf>, Error> {
    let folder = list.with_file_name("");
    let moved = endings(entry, 2).map(|ending| folder.join(ending));
    for place in [folder.join(entry), entry.into()].into_iter().chain(moved) {
        if Entry::find(&place)?.is_some() {
            return Ok(Some(place));
        }
    }
    Ok(None)
}

fn looks_like_cameras(path: &Path) -> Result<bool, Error> {
    if !has_extension(path, &["json"]) {
        return Ok(false);
    }
    let head = || Ok::<_, Error>(FileStream::open(path)?.head(1 << 16).at(path, "read")?);
    let head = unless_passing(head())?.unwrap_or_default();
    let text = String::from_utf8_lossy(&head);
    Ok(text.contains("\"w2c\"") || text.contains("\"transform_matrix\""))
}
