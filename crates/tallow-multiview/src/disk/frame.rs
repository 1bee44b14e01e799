//! What every layout of camera file is read into.

use std::fmt;
use std::path::PathBuf;

use crate::camera::Camera;
use crate::pose::Pose;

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
    pub(super) image_bytes: u64,
    pub(super) camera: Camera,
    pub(super) c2w: Pose,
}

/// Where one view saw a point of a COLMAP reconstruction.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct TiePoint {
    /// The point, which has the same id in every view.
    pub id: u64,
    /// Where its ray meets the camera's plane z = 1. Its pixel is `ray × focal + centre`.
    pub ray: [f64; 2],
}
