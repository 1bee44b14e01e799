//! Which of a folder's COLMAP models is the scene.

use std::path::{Path, PathBuf};

use super::colmap;
use super::image_paths::is_folder;
use super::remarks::Remark;
use crate::retry::unless_passing;
use crate::{Error, SceneConfig};

const MODEL_FOLDERS: [&str; 3] = ["sparse/0", "sparse", "colmap/sparse/0"];
const LARGEST: &str = "largest";

/// The `cameras` file of the model that is found first. `entries` are the folder's.
pub(super) fn first_model(
    folder: &Path,
    entries: &[PathBuf],
    config: &SceneConfig,
) -> Result<Option<PathBuf>, Error> {
    let mut places = Vec::from(MODEL_FOLDERS.map(|name| folder.join(name)));
    places.push(folder.into());
    if has_images(entries)? {
        places.extend(entries.iter().flat_map(|entry| [entry.clone(), entry.join("0")]));
        if config.rules > 1 {
            places.extend(numbered_in(&folder.join("sparse"))?);
            places.extend(config.colmap_model.iter().map(|name| folder.join(name)));
        }
    }
    places.iter().find_map(|place| colmap::cameras_file_in(place).transpose()).transpose()
}

pub(super) fn has_images(entries: &[PathBuf]) -> Result<bool, Error> {
    for entry in entries {
        let name = entry.file_name().unwrap_or_default();
        if name.as_encoded_bytes().starts_with(b"images") && is_folder(entry)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The `cameras` file that the config chooses in place of `first`. Where it chooses none and another
/// model is larger, a remark says so.
pub(super) fn chosen_model(
    scene: &Path,
    first: PathBuf,
    config: &SceneConfig,
) -> Result<(PathBuf, Option<Remark>), Error> {
    match config.colmap_model.as_deref() {
        Some(LARGEST) => {
            Ok((larger_sibling(&first, config)?.map_or(first, |(file, _)| file), None))
        }
        Some(name) => {
            let absent = || {
                Error::invalid(scene, format!("it has no COLMAP model in {name} (colmap_model)"))
            };
            Ok((colmap::cameras_file_in(&scene.join(name))?.ok_or_else(absent)?, None))
        }
        None => {
            let remark = larger_sibling(&first, config)?.map(|(larger, [fewer, more])| {
                let [used, larger] =
                    [&first, &larger].map(|file| file.parent().unwrap_or(file).display());
                Remark::LargerModel(format!("{larger} has {more} images, and {used} has {fewer}"))
            });
            Ok((first, remark))
        }
    }
}

/// COLMAP numbers the pieces of a reconstruction as it makes them, not by size. Gives the largest
/// that has more images than `cameras`, and the two counts.
fn larger_sibling(
    cameras: &Path,
    config: &SceneConfig,
) -> Result<Option<(PathBuf, [usize; 2])>, Error> {
    let model = cameras.parent().filter(|model| is_numbered(model));
    let siblings = model.and_then(Path::parent).map(numbered_in).transpose()?.unwrap_or_default();
    if siblings.len() < 2 {
        return Ok(None);
    }
    let images_in = |file: &Path| {
        unless_passing(colmap::read(file, config)).map(|read| read.map_or(0, |images| images.len()))
    };
    let own = images_in(cameras)?;
    let mut most = own;
    let mut largest = None;
    for sibling in siblings {
        let Some(file) = colmap::cameras_file_in(&sibling)? else { continue };
        let images = images_in(&file)?;
        if images > most {
            most = images;
            largest = Some(file);
        }
    }
    Ok(largest.map(|file| (file, [own, most])))
}

fn numbered_in(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut entries = if is_folder(folder)? { tallow_files::list(folder)? } else { Vec::new() };
    entries.retain(|entry| is_numbered(entry));
    Ok(entries)
}

fn is_numbered(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().iter().all(u8::is_ascii_digit))
}
