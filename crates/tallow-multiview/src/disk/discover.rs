//! Finds the scenes at a path: one scene, folders of them, or a file that lists them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use tallow_files::{Entry, FileStream, PathContext, Split, has_extension, is_url};

use super::chunk::{self, AbsentChunks};
use super::colmap_choice::{chosen_model, first_model, has_images};
use super::image_paths::{endings, is_folder, is_named};
use super::{scannetpp, store};
use crate::retry::unless_of_storage;
use crate::{Error, SceneConfig};

/// In order of preference, where a folder has several.
const CAMERA_FILES: [&str; 3] = ["opencv_cameras.json", "transforms.json", "transforms_train.json"];

#[derive(Clone, Debug)]
pub(super) struct Found {
    /// What the scene is called.
    pub(super) path: PathBuf,
    /// Its JSON file, or COLMAP's `cameras` file, or a chunk of several scenes.
    pub(super) cameras: PathBuf,
    /// The split that its names put it in.
    pub(super) split: Split,
    /// The JSON files beside `cameras` that hold the frames of one split, such as Blender's
    /// `transforms_test.json`.
    pub(super) split_files: Vec<(Split, PathBuf)>,
    /// If the largest COLMAP model is not the first, what each holds.
    pub(super) chosen_model: Option<String>,
}

impl Found {
    /// The same, with its relative paths beginning at `folder`.
    pub(super) fn within(&self, folder: &Path) -> Self {
        let split_files = self.split_files.iter().map(|(split, file)| (*split, folder.join(file)));
        Self {
            path: folder.join(&self.path),
            cameras: folder.join(&self.cameras),
            split_files: split_files.collect(),
            ..self.clone()
        }
    }
}

/// The camera files and chunks at `path`, and the chunks that an index names and that are not there.
pub(super) fn discover(
    path: &Path,
    config: &SceneConfig,
) -> Result<(Vec<Found>, Vec<AbsentChunks>), Error> {
    let mut search = Search {
        config,
        root: path.into(),
        entered: HashSet::new(),
        found: Vec::new(),
        absent: Vec::new(),
    };
    let is_one_file = has_extension(path, &["json"]) || chunk::is_chunk(path);
    if Entry::at(path)? == Entry::Folder || is_one_file {
        search.at(path)?;
    } else {
        search.in_list(path)?;
    }
    if search.found.is_empty() {
        return Err(Error::NoScenes { path: path.into() });
    }
    Ok((search.found, search.absent))
}

struct Search<'a> {
    config: &'a SceneConfig,
    /// The path that the user has given, or a line of their list. Only names below it tell a split.
    root: PathBuf,
    entered: HashSet<PathBuf>,
    found: Vec<Found>,
    absent: Vec<AbsentChunks>,
}

impl Search<'_> {
    /// A scene's own name counts as a file's name does, so the scene `test/train` is held out.
    fn describe(&self, path: &Path, cameras: &Path) -> Found {
        Found {
            path: path.into(),
            cameras: cameras.into(),
            split: Split::of_path(&self.root, path).unwrap_or(Split::Train),
            split_files: Vec::new(),
            chosen_model: None,
        }
    }

    fn add(&mut self, path: &Path, cameras: &Path) {
        self.found.push(self.describe(path, cameras));
    }

    fn in_list(&mut self, list: &Path) -> Result<(), Error> {
        for (number, line) in (1..).zip(tallow_files::read_text(list)?.lines().map(str::trim)) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let before = self.found.len();
            if let Some(place) = listed_place(list, &line.replace('\\', "/"))? {
                self.entered.clear();
                self.root.clone_from(&place);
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
        let folder = path.parent().unwrap_or(Path::new(""));
        let is_the_folders = CAMERA_FILES.iter().any(|name| is_named(path, name));
        if is_the_folders && !folder.as_os_str().is_empty() {
            self.add(folder, path);
        } else {
            self.add(path, path);
        }
        Ok(())
    }

    fn in_folder(&mut self, folder: &Path) -> Result<(), Error> {
        let real = if is_url(folder) {
            folder.into()
        } else {
            folder.canonicalize().at(folder, "open")?
        };
        if !self.entered.insert(real) {
            return Ok(());
        }
        let entries = tallow_files::list(folder)?;
        let named = |name: &&str| entries.iter().find(|entry| is_named(entry, name));
        if let Some(cameras) = CAMERA_FILES.iter().find_map(named) {
            let split_files = split_files_among(&entries);
            self.found.push(Found { split_files, ..self.describe(folder, cameras) });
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
            if is_folder(entry)? && !scannetpp::is_second_copy(entry)? {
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
        if !has_photos && is_folder(&dense)? {
            self.in_folder(&dense)?;
        }
        if self.found.len() == before {
            let (cameras, chosen_model) = chosen_model(folder, model, self.config)?;
            self.found.push(Found { chosen_model, ..self.describe(folder, &cameras) });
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
        if let [only] = camera_files[..] {
            // The scene is called after its folder, but its file's name may tell its split.
            let split = Split::of_path(&self.root, only).unwrap_or(Split::Train);
            self.found.push(Found { split, ..self.describe(folder, only) });
        } else {
            for file in camera_files {
                self.add(file, file);
            }
        }
        let chunks = Vec::from_iter(entries.iter().filter(|entry| chunk::is_chunk(entry)));
        if !chunks.is_empty() {
            self.absent.extend(AbsentChunks::find(folder, &chunks));
        }
        for chunk in chunks {
            self.add(chunk, chunk);
        }
        Ok(())
    }
}

/// The files `transforms_SPLIT.json`.
fn split_files_among(entries: &[PathBuf]) -> Vec<(Split, PathBuf)> {
    let mut files = Vec::new();
    for entry in entries {
        let name = entry.file_name().unwrap_or_default().to_string_lossy();
        let word = name.strip_prefix("transforms_").and_then(|rest| rest.strip_suffix(".json"));
        if let Some(split) = word.and_then(Split::named) {
            files.push((split, entry.clone()));
        }
    }
    files
}

/// Looks for a list's entry beside the list, then from the working folder as some trainers do, and
/// then beside the list by the entry's last parts, in case the data have moved.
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
    let head = unless_of_storage(head_of(path))?.unwrap_or_default();
    let text = String::from_utf8_lossy(&head);
    Ok(text.contains("\"w2c\"") || text.contains("\"transform_matrix\""))
}

fn head_of(path: &Path) -> Result<Vec<u8>, Error> {
    Ok(FileStream::open(path)?.head(1 << 16).at(path, "read")?)
}
