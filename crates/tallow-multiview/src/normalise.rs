//! Moves a scene's poses into the frame of its input cameras.

use std::array::from_fn;

use crate::Poses;
use crate::pose::{Pose, Vector, cross, dot};

/// A mean of unit vectors that is shorter than this has no direction worth keeping.
const NO_DIRECTION: f64 = 1e-2;

/// Cameras that are closer than this share of their distance from the origin may differ only by
/// their file's rounding.
const ROUNDING: f64 = 1e-6;
/// Files of geo-referenced poses keep enough digits, so cameras that are a millimetre apart count
/// as distinct however far they are from the origin.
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
    for pose in poses.iter_mut() {
        *pose = transform.after(pose);
    }
    // One input, or a camera that only turns, has no extent.
    let extent = largest_coordinate(&poses[..inputs]);
    if inputs == 1 || extent <= rounding {
        return Normalised { transform, scale: 1.0 };
    }
    for pose in poses {
        pose.position = pose.position.map(|x| x / extent);
    }
    Normalised { transform, scale: 1.0 / extent }
}

fn largest_coordinate(poses: &[Pose]) -> f64 {
    poses.iter().flat_map(|pose| pose.position).fold(0.0, |most, x| x.abs().max(most))
}

/// On a ring of cameras the axes cancel, or forward and down coincide. Then the first camera
/// gives the rotation.
fn mean(poses: &[Pose]) -> Pose {
    let axes = mean_axes(poses).unwrap_or(poses[0].axes);
    Pose { axes, position: mean_of(poses, |pose| pose.position) }
}

fn mean_axes(poses: &[Pose]) -> Option<[Vector; 3]> {
    let forward = unit(mean_of(poses, |pose| pose.axes[2]))?;
    let down = mean_of(poses, |pose| pose.axes[1]);
    let right = unit(cross(down, forward))?;
    Some([right, cross(forward, right), forward])
}

fn mean_of(poses: &[Pose], part: fn(&Pose) -> Vector) -> Vector {
    from_fn(|i| poses.iter().map(|pose| part(pose)[i]).sum::<f64>() / poses.len() as f64)
}

/// `None` for a vector that is too short to have a direction.
fn unit(vector: Vector) -> Option<Vector> {
    let norm = dot(vector, vector).sqrt();
    (norm > NO_DIRECTION).then(|| vector.map(|x| x / norm))
}
