//! What every layout of camera file is read into.

use super::role::Role;
use super::stored::Stored;
use crate::camera::Camera;
use crate::pose::Pose;

/// A frame as a camera file lists it.
pub(super) struct Listed {
    /// Its position in the file.
    pub(super) number: usize,
    pub(super) image: String,
    pub(super) depth: Option<String>,
    pub(super) mask: Option<String>,
    pub(super) depth_scale: DepthScale,
    pub(super) camera: Camera,
    /// `None` where tracking was lost.
    pub(super) c2w: Option<Pose>,
    pub(super) role: Role,
}

/// A frame that has its image and its pose.
#[derive(Clone, Debug)]
pub(super) struct Frame {
    /// Its position among the listed frames, so that a missing image renumbers nothing.
    pub(super) number: usize,
    pub(super) image: Stored,
    pub(super) depth: Option<Box<Stored>>,
    pub(super) mask: Option<Box<Stored>>,
    pub(super) depth_scale: DepthScale,
    pub(super) camera: Camera,
    pub(super) c2w: Pose,
    pub(super) role: Role,
}

/// What takes a depth file's values to the pose's units.
#[derive(Clone, Copy, Debug)]
pub(super) struct DepthScale {
    pub(super) factor: f64,
    /// Whether a setting or the camera file has given the unit. Only integers have a usual one.
    pub(super) is_stated: bool,
}

impl DepthScale {
    /// With no stated unit it is millimetres, as in nerfstudio. `applied` is what the positions
    /// have been multiplied by.
    pub(super) fn new(unit: Option<f64>, applied: f64) -> Self {
        Self { factor: unit.unwrap_or(1e-3) * applied, is_stated: unit.is_some() }
    }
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
