//! What is known of a scene without reading its images.

use std::fmt;
use std::path::PathBuf;

use tallow_files::Split;

use super::frame::Frame;
use crate::Size;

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

/// A layout's index here is its number in a store.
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
    /// How many of those have their image and their pose.
    pub views: usize,
    /// The split that the names in its path give the whole scene to.
    pub split: Split,
    /// How many of the views it does not hold out.
    pub training_views: usize,
    /// How many it holds out for validation.
    pub validation_views: usize,
    /// How many it holds out for the test. They may be those for validation.
    pub test_views: usize,
    /// The frames that are left out because their pose is NaN or infinite.
    pub lost_poses: Vec<usize>,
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
    /// Whether no split has a view of it.
    pub(super) fn is_empty(&self) -> bool {
        self.training_views + self.validation_views + self.test_views == 0
    }

    /// The split that has its views, if it holds all of them out.
    pub(super) fn split_of_all_views(&self) -> Option<Split> {
        if self.training_views > 0 {
            None
        } else if self.test_views > 0 {
            Some(Split::Test)
        } else {
            Some(Split::Val)
        }
    }

    pub(super) fn new(path: PathBuf, layout: Layout, listed: usize, frames: &[Frame]) -> Self {
        let views_for = |split| frames.iter().filter(|frame| frame.role.is_for(split)).count();
        let depths = frames.iter().flat_map(|frame| &frame.depth);
        let masks = frames.iter().flat_map(|frame| &frame.mask);
        Self {
            path,
            layout,
            listed,
            views: frames.len(),
            split: Split::Train,
            training_views: views_for(Split::Train),
            validation_views: views_for(Split::Val),
            test_views: views_for(Split::Test),
            lost_poses: Vec::new(),
            depths: depths.filter(|depth| depth.is_there()).count(),
            masks: masks.filter(|mask| mask.is_there()).count(),
            bytes: frames.iter().map(|frame| frame.image.bytes).sum(),
            missing: None,
            prepared: None,
        }
    }
}

/// A scene as its camera file and its folder give it.
pub(super) struct Listing {
    pub(super) info: SceneInfo,
    pub(super) frames: Vec<Frame>,
    /// If its images are elsewhere than listed, an example.
    pub(super) moved_image: Option<String>,
}
