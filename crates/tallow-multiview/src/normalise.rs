//! Moves a scene's poses into the frame of its input cameras.

use std::array::from_fn;

use crate::Poses;
use crate::pose::{Pose, Vector, cross, dot};

/// A mean of unit vectors that is shorter than this has no direction worth keeping.
const NO_DIRECTION: f64 = 1e-2;

/// Cameras that are closer than this share of their distance from the origin may differ only by
/// their file's rounding.
const ROUNDING: f64 = 1e-6;
/// Poses far from the origin, such as geo-referenced ones, are of use only with enough digits. So
/// this far apart, a millimetre, they differ wherever they are.
const MOST_ROUNDING: f64 = 1e-3;

/// What was done to the world: it was moved, and then scaled.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Normalised {
    pub(crate) transform: Pose,
    pub(crate) scale: f64,
}

/// The first `inputs` of `poses` decide the frame and the scale, so targets leak nothing.
pub(crate) fn normalise(poses: &mut [Pose], inputs: usize, frame: Poses) -> Normalised {
    let transform = match frame {
        Poses::World => return Normalised { transform: Pose::IDENTITY, scale: 1.0 },
        Poses::First => poses[0].inverse(),
        Poses::Mean => mean(&poses[..inputs]).inverse(),
    };
    let rounding = (ROUNDING * largest_coordinate(&poses[..inputs])).min(MOST_ROUNDING);
    poses.iter_mut().for_each(|pose| *pose = transform.after(pose));
    // One input, or a camera that only turns, has no extent.
    let extent = largest_coordinate(&poses[..inputs]);
    if inputs == 1 || extent <= rounding {
        return Normalised { transform, scale: 1.0 };
    }
    poses.iter_mut().for_each(|pose| pose.position = pose.position.map(|x| x / extent));
    Normalised { transform, scale: 1.0 / extent }
}

fn largest_coordinate(poses: &[Pose]) -> f64 {
    poses.iter().flat_map(|pose| pose.position).fold(0.0, |most, x| x.abs().max(most))
}

/// On a ring of cameras the axes cancel, or forward and down coincide. Then the first camera
/// gives the rotation.
fn mean(poses: &[Pose]) -> Pose {
    let mean_of = |part: fn(&Pose) -> Vector| {
        from_fn(|i| poses.iter().map(|pose| part(pose)[i]).sum::<f64>() / poses.len() as f64)
    };
    let unit = |vector: Vector| {
        Some(dot(vector, vector).sqrt())
            .filter(|&norm| norm > NO_DIRECTION)
            .map(|norm| vector.map(|x| x / norm))
    };
    let axes = unit(mean_of(|pose| pose.axes[2])).and_then(|forward| {
        let right = unit(cross(mean_of(|pose| pose.axes[1]), forward))?;
        Some([right, cross(forward, right), forward])
    });
    Pose { axes: axes.unwrap_or(poses[0].axes), position: mean_of(|pose| pose.position) }
}
