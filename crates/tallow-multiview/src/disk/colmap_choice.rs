//! Which of a folder's COLMAP models is the scene.

use std::path::{Path, PathBuf};

use super::colmap;
use super::image_paths::is_folder;
use crate::retry::unless_of_storage;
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
        places.extend(numbered_in(&folder.join("sparse"))?);
        places.extend(config.colmap_model.iter().map(|name| folder.join(name)));
    }
    for place in places {
        if let Some(cameras) = colmap::cameras_file_in(&place)? {
            return Ok(Some(cameras));
        }
    }
    Ok(None)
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

/// The `cameras` file of the model that the config names, or else of the largest. If that is not
/// `first`, a remark comes with it.
pub(super) fn chosen_model(
    scene: &Path,
    first: PathBuf,
    config: &SceneConfig,
) -> Result<(PathBuf, Option<String>), Error> {
    let name = config.colmap_model.as_deref().unwrap_or(LARGEST);
    if name == LARGEST {
        return largest_model(scene, first, config);
    }
    match colmap::cameras_file_in(&scene.join(name))? {
        Some(cameras) => Ok((cameras, None)),
        None => {
            Err(Error::invalid(scene, format!("it has no COLMAP model in {name} (colmap_model)")))
        }
    }
}

/// COLMAP numbers the pieces of a reconstruction as it makes them, not by size. Among equals the
/// first is taken.
fn largest_model(
    scene: &Path,
    first: PathBuf,
    config: &SceneConfig,
) -> Result<(PathBuf, Option<String>), Error> {
    let first_folder = first.parent().unwrap_or(&first).to_owned();
    // A model that lies in a scene's own folder has other scenes beside it, not other pieces.
    let siblings = match first_folder.parent() {
        Some(parent) if is_numbered(&first_folder) && first_folder != scene => numbered_in(parent)?,
        _ => Vec::new(),
    };
    if siblings.len() < 2 {
        return Ok((first, None));
    }
    let in_first = count_images(&first, config)?;
    let mut most = in_first;
    let mut largest = first;
    let mut remark = None;
    for sibling in siblings {
        let Some(cameras) = colmap::cameras_file_in(&sibling)? else { continue };
        let images = count_images(&cameras, config)?;
        if images > most {
            most = images;
            largest = cameras;
            remark = Some(format!(
                "{}, which has {images} images where {} has {in_first}",
                sibling.display(),
                first_folder.display()
            ));
        }
    }
    Ok((largest, remark))
}

/// A model that cannot be read has none.
fn count_images(cameras: &Path, config: &SceneConfig) -> Result<usize, Error> {
    let images = unless_of_storage(colmap::read(cameras, config))?;
    Ok(images.map_or(0, |images| images.len()))
}

fn numbered_in(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut entries = if is_folder(folder)? { tallow_files::list(folder)? } else { Vec::new() };
    entries.retain(|entry| is_numbered(entry));
    Ok(entries)
}

fn is_numbered(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().iter().all(u8::is_ascii_digit))
}
