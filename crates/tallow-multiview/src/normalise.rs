//! Moves a scene's poses into the frame of its input cameras.

use std::array::from_fn;

use crate::Poses;
use crate::pose::{Pose, Vector, cross, dot};

/// A mean of unit vectors that is shorter than this has no direction worth keeping.
const NO_DIRECTION: f64 = 1e-2;

/// The first `inputs` of `poses` decide the frame and the scale, so targets leak nothing.
pub(crate) fn normalise(poses: &mut [Pose], inputs: usize, frame: Poses) {
    let origin = match frame {
        Poses::World => return,
        Poses::First => poses[0],
        Poses::Mean => mean(&poses[..inputs]),
    };
    let largest = |poses: &[Pose]| {
        poses.iter().flat_map(|pose| pose.position).fold(0.0, |most, x| x.abs().max(most))
    };
    let (into_frame, magnitude) = (origin.inverse(), largest(&poses[..inputs]));
    poses.iter_mut().for_each(|pose| *pose = into_frame.after(pose));
    // One input, or a camera that only turns, has no extent: what is left is the file's rounding.
    let extent = largest(&poses[..inputs]);
    if extent > 1e-6 * magnitude {
        poses.iter_mut().for_each(|pose| pose.position = pose.position.map(|x| x / extent));
    }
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
