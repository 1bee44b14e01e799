//! What every layout of camera file is read into.

use std::fmt;
use std::path::PathBuf;

use super::stored::Stored;
use crate::Size;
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
    /// A `.torch` chunk, as pixelSplat has RealEstate10K and ACID.
    PixelSplat,
}

/// A place here is the layout's number in a store.
pub(super) const LAYOUTS: [(Layout, &str); 5] = [
    (Layout::Opencv, "opencv"),
    (Layout::Transforms, "transforms"),
    (Layout::Blender, "blender"),
    (Layout::Colmap, "colmap"),
    (Layout::PixelSplat, "pixelsplat"),
];

impl fmt::Display for Layout {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(LAYOUTS[*self as usize].1)
    }
}

/// What a scene's camera file says, and how much of that is there.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SceneInfo {
    /// The scene's folder, or its camera file where a folder holds several scenes, or its chunk and
    /// then its key. A store keeps the paths that it was prepared from.
    pub path: PathBuf,
    /// Its layout.
    pub layout: Layout,
    /// How many frames it lists.
    pub listed: usize,
    /// How many of those have their image.
    pub views: usize,
    /// How many views have a depth map. [`survey`](crate::survey) always counts them, and a
    /// [`SceneFolder`](crate::SceneFolder) if its config asks for them.
    pub depths: usize,
    /// Likewise a mask.
    pub masks: usize,
    /// The size of the views' images.
    pub bytes: u64,
    /// Where the first image that is missing was looked for.
    pub missing: Option<PathBuf>,
    /// In a store, the size of its views.
    pub prepared: Option<Size>,
}

impl SceneInfo {
    pub(super) fn new(path: PathBuf, layout: Layout, listed: usize, frames: &[Frame]) -> Self {
        let count = |map: fn(&Frame) -> &Option<Box<Stored>>| {
            frames.iter().flat_map(map).filter(|stored| stored.is_there()).count()
        };
        Self {
            path,
            layout,
            listed,
            views: frames.len(),
            depths: count(|frame| &frame.depth),
            masks: count(|frame| &frame.mask),
            bytes: frames.iter().map(|frame| frame.image.bytes).sum(),
            missing: None,
            prepared: None,
        }
    }
}

/// A frame as a camera file lists it.
pub(super) struct Listed {
    /// Its place in the file.
    pub(super) number: usize,
    pub(super) image: String,
    pub(super) depth: Option<String>,
    pub(super) mask: Option<String>,
    /// What takes its depth file's values to the pose's units.
    pub(super) depth_scale: f64,
    pub(super) camera: Camera,
    pub(super) c2w: Pose,
}

/// A frame whose image is there.
#[derive(Clone, Debug)]
pub(super) struct Frame {
    /// Its place among the listed frames, so that a missing image renumbers nothing.
    pub(super) number: usize,
    pub(super) image: Stored,
    pub(super) depth: Option<Box<Stored>>,
    pub(super) mask: Option<Box<Stored>>,
    pub(super) depth_scale: f64,
    pub(super) camera: Camera,
    pub(super) c2w: Pose,
}

/// nerfstudio's: depth files hold millimetres.
pub(super) const DEPTH_SCALE: f64 = 1e-3;

/// Where one view saw a point of a COLMAP reconstruction.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct TiePoint {
    /// The point, which has the same id in every view.
    pub id: u64,
    /// Where its ray meets the camera's plane z = 1. Its pixel is `ray × focal + centre`.
    pub ray: [f64; 2],
}
