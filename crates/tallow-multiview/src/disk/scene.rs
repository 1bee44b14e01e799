//! One scene's frames, whatever its layout.

use std::fmt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::discover::{Found, discover};
use super::image_paths::{locate, natural_key};
use super::{colmap, json};
use crate::camera::{Camera, Focal};
use crate::pose::Pose;
use crate::{Error, SceneConfig};

/// How a scene's cameras are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// `opencv_cameras.json`, as Long-LRM and LVSM write it.
    Opencv,
    /// `transforms.json`, as nerfstudio, instant-ngp and DL3DV write it.
    Transforms,
    /// `transforms_train.json`, with only a field of view.
    Blender,
    /// A COLMAP model, text or binary.
    Colmap,
}

impl fmt::Display for Layout {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(["opencv", "transforms", "blender", "colmap"][*self as usize])
    }
}

/// What a scene's camera file says, and how much of that is there.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SceneInfo {
    /// The scene's folder, or its camera file where a folder holds several scenes.
    pub path: PathBuf,
    /// Its layout.
    pub layout: Layout,
    /// How many frames it lists.
    pub listed: usize,
    /// How many of those have their image.
    pub views: usize,
}

/// Every scene at `path`, or why it cannot be used. No image is read.
pub fn survey(
    path: impl AsRef<Path>,
    config: &SceneConfig,
) -> Result<Vec<Result<SceneInfo, Error>>, Error> {
    Ok(discover(path.as_ref())?.par_iter().map(|found| Ok(read(found, config)?.0)).collect())
}

/// A frame as a camera file lists it.
pub(super) struct Listed {
    pub(super) image: String,
    pub(super) camera: Camera,
    pub(super) c2w: Pose,
}

/// A frame whose image is there.
#[derive(Clone, Debug)]
pub(super) struct Frame {
    /// Its place among the listed frames, so that a missing image renumbers nothing.
    pub(super) number: usize,
    pub(super) image: PathBuf,
    pub(super) camera: Camera,
    pub(super) c2w: Pose,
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
        listed.iter().zip(&images).find_map(|(frame, image)| Some((frame, image.as_ref()?)))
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
            Some(Frame { number, image: image?, camera, c2w })
        })
        .collect();
    // nerfstudio and instant-ngp write frames in COLMAP's order, and sort them as they load.
    if matches!(layout, Layout::Transforms | Layout::Blender) {
        frames.sort_by_cached_key(|frame| natural_key(&frame.image.to_string_lossy()));
    }
    Ok((SceneInfo { path: found.path.clone(), layout, listed: count, views: frames.len() }, frames))
}
