//! A camera as its file states it. Coordinates are (x, y), and a pixel's centre is at +0.5.

use std::f64::consts::PI;
use std::ops::Range;

use crate::lens::Distortion;

/// A principal point in this range on both axes is in widths and heights, not in pixels.
pub(crate) const NORMALISED_CENTRES: Range<f64> = 0.1..0.9;
/// In an image with a shorter side than this, such a principal point may be in pixels after all.
const LEAST_TELLING_SIDE: f64 = 8.0;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Camera {
    /// The image size that the other numbers are for. If not stated, that of the image.
    pub(crate) size: Option<[f64; 2]>,
    pub(crate) focal: Focal,
    /// If not stated, the middle of the image.
    pub(crate) centre: Option<[f64; 2]>,
    pub(crate) distortion: Distortion,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Focal {
    Pixels([f64; 2]),
    /// The field of view in radians: across, and if it is stated, down.
    Angles(f64, Option<f64>),
    /// Only the field of view down.
    AngleDown(f64),
    /// In widths and heights of the image, as the centre then is too.
    Normalised([f64; 2]),
}

impl Focal {
    /// The number for each axis, in the variant's own unit.
    pub(crate) fn numbers(self) -> [f64; 2] {
        match self {
            Self::Pixels(focal) | Self::Normalised(focal) => focal,
            Self::Angles(across, down) => [across, down.unwrap_or(across)],
            Self::AngleDown(down) => [down; 2],
        }
    }

    pub(crate) fn is_angle(self) -> bool {
        matches!(self, Self::Angles(..) | Self::AngleDown(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Pinhole {
    pub(crate) focal: [f64; 2],
    pub(crate) centre: [f64; 2],
}

impl Pinhole {
    pub(crate) fn from_intrinsics([fx, fy, cx, cy]: [f64; 4]) -> Self {
        Self { focal: [fx, fy], centre: [cx, cy] }
    }

    pub(crate) fn intrinsics(self) -> [f64; 4] {
        [self.focal[0], self.focal[1], self.centre[0], self.centre[1]]
    }

    /// Where a pixel's ray meets the plane z = 1.
    pub(crate) fn ray(&self, pixel: [f64; 2]) -> [f64; 2] {
        [0, 1].map(|axis| (pixel[axis] - self.centre[axis]) / self.focal[axis])
    }
}

impl Camera {
    /// One without distortion, for images of `size`.
    pub(crate) fn pinhole(Pinhole { focal, centre }: Pinhole, size: [usize; 2]) -> Self {
        Self {
            size: Some(size.map(|side| side as f64)),
            focal: Focal::Pixels(focal),
            centre: Some(centre),
            distortion: Distortion::default(),
        }
    }

    pub(crate) fn checked(self) -> Result<Self, String> {
        let is_positive = |number: f64| number.is_finite() && number > 0.0;
        let most_focal = if self.focal.is_angle() { PI } else { f64::INFINITY };
        let is_sound = self.focal.numbers().iter().all(|&x| is_positive(x) && x < most_focal)
            && self.size.into_iter().flatten().all(is_positive)
            && self.centre.into_iter().flatten().all(f64::is_finite)
            && self.distortion.is_finite();
        if is_sound {
            return Ok(self);
        }
        Err("the camera's numbers must be finite, its size and focal length above 0, and its angle below π".into())
    }

    /// The camera of an image of `size`, which may be a scaled copy of the one that was calibrated.
    pub(crate) fn for_image(&self, size: [f64; 2]) -> Result<Pinhole, String> {
        let [width, height] = size;
        let stated = self.size.unwrap_or(size);
        let [stated_width, stated_height] = stated;
        if !is_scaled_copy(size, stated) {
            return Err(format!(
                "the image is {width}×{height}, which has another aspect than its camera's {stated_width}×{stated_height}"
            ));
        }
        if self.looks_normalised(stated) {
            return Err(format!(
                "its camera's intrinsics run from 0 to 1, and so don't fit an image of {width}×{height}; multiply them by the width and the height"
            ));
        }
        let focal = match self.focal {
            Focal::Pixels(focal) | Focal::Normalised(focal) => focal,
            Focal::Angles(across, None) => [focal_length(stated_width, across); 2],
            Focal::Angles(across, Some(down)) => {
                [focal_length(stated_width, across), focal_length(stated_height, down)]
            }
            Focal::AngleDown(down) => [focal_length(stated_height, down); 2],
        };
        let units = if let Focal::Normalised(_) = self.focal { [1.0; 2] } else { stated };
        let centre = self.centre.unwrap_or(units.map(|side| side / 2.0));
        if units == size {
            return Ok(Pinhole { focal, centre });
        }
        let rescaled = |pair: [f64; 2]| [0, 1].map(|axis| pair[axis] * size[axis] / units[axis]);
        Ok(Pinhole { focal: rescaled(focal), centre: rescaled(centre) })
    }

    /// Whether numbers that should be pixels of an image of `size` are shares of its sides.
    fn looks_normalised(&self, [width, height]: [f64; 2]) -> bool {
        let Focal::Pixels([focal, _]) = self.focal else { return false };
        if width.min(height) < LEAST_TELLING_SIDE {
            return false;
        }
        match self.centre {
            Some(centre) => centre.iter().all(|part| NORMALISED_CENTRES.contains(part)),
            // A few pixels, with a field of view of over 168°.
            None => focal < 4.0 && focal < width / 20.0,
        }
    }
}

/// Whether two sizes have one aspect, if each side of the smaller may have been rounded by a pixel.
pub(crate) fn is_scaled_copy([width, height]: [f64; 2], other: [f64; 2]) -> bool {
    let [other_width, other_height] = other;
    let tolerance = (width + height).max(other_width + other_height);
    (width * other_height - height * other_width).abs() <= tolerance
}

/// In pixels, for a side that spans `angle` radians.
fn focal_length(side: f64, angle: f64) -> f64 {
    side / 2.0 / (angle / 2.0).tan()
}
