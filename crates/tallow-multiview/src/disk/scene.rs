//! One scene's frames, whatever its layout.

use std::path::Path;

use rayon::prelude::*;

use super::discover::{Found, discover};
use super::frame::{Frame, Layout, Listed, SceneInfo};
use super::image_paths::{locate, natural_key};
use super::{colmap, json};
use crate::camera::{Camera, Focal};
use crate::{Error, SceneConfig};

/// Every scene at `path`, or why it cannot be used. No image is read.
pub fn survey(
    path: impl AsRef<Path>,
    config: &SceneConfig,
) -> Result<Vec<Result<SceneInfo, Error>>, Error> {
    Ok(discover(path.as_ref())?.par_iter().map(|found| Ok(read(found, config)?.0)).collect())
}

pub(super) fn read(found: &Found, config: &SceneConfig) -> Result<(SceneInfo, Vec<Frame>), Error> {
    let (layout, listed, base) = if colmap::is_cameras_file(&found.cameras) {
        (Layout::Colmap, colmap::read(&found.cameras, config.undistort)?, found.path.as_path())
    } else {
        let (layout, listed) = json::read(&found.cameras, config.undistort)?;
        (layout, listed, found.cameras.parent().unwrap_or(Path::new("")))
    };
    let names: Vec<_> = listed.iter().map(|frame| frame.image.as_str()).collect();
    let (images, count) = (locate(base, &names, config.image_folder.as_deref()), names.len());
    if let Some((frame, image)) =
        listed.iter().zip(&images).find_map(|(frame, image)| Some((frame, &image.as_ref()?.0)))
        && matches!(frame.camera, Camera { size: None, focal: Focal::Pixels(_), .. })
        && let Some(folder) =
            image.strip_prefix(base).ok().and_then(|image| image.iter().next()?.to_str())
        && folder.starts_with("images_")
        && !frame.image.contains(folder)
    {
        let cause =
            format!("it has no `w` and `h`, so its focal length cannot be scaled to {folder}");
        return Err(Error::invalid(&found.cameras, cause));
    }
    let mut frames: Vec<_> = (listed.into_iter().zip(images).enumerate())
        .filter_map(|(number, (Listed { camera, c2w, .. }, image))| {
            let (image, image_bytes) = image?;
            Some(Frame { number, image, image_bytes, camera, c2w })
        })
        .collect();
    // nerfstudio and instant-ngp write frames in COLMAP's order, and sort them as they load.
    if matches!(layout, Layout::Transforms | Layout::Blender) {
        frames.sort_by_cached_key(|frame| natural_key(&frame.image.to_string_lossy()));
    }
    Ok((SceneInfo { path: found.path.clone(), layout, listed: count, views: frames.len() }, frames))
}
