//! What a cursor knows of scenes. No path or file time goes into it.

use tallow_loader::Fingerprint;

use super::frame::Frame;
use super::role::Role;

/// Of a scene's training frames, so that held-out frames can be added to the scenes of a running job.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Hashes {
    /// Of which frames there are and where they stand.
    pub(super) positions: u64,
    /// Of the frames' rotations and intrinsics, and the lengths of their images.
    pub(super) frames: u64,
}

impl Hashes {
    pub(super) fn of(all: &[Frame]) -> Self {
        let mut positions = Fingerprint::new();
        let mut frames = Fingerprint::new();
        for frame in all.iter().filter(|frame| frame.role == Role::Train) {
            positions = with_position(positions, frame);
            frames = with_camera(frames, frame);
        }
        Self { positions: positions.finish(), frames: frames.finish() }
    }
}

/// Of every frame's number, camera, role and length of image. It tells whether a scene has changed while
/// it is open.
pub(super) fn of_all_frames(frames: &[Frame]) -> u64 {
    let mut fingerprint = Fingerprint::new();
    for frame in frames {
        fingerprint = with_position(fingerprint, frame).number(frame.role as u64);
        fingerprint = with_camera(fingerprint, frame);
    }
    fingerprint.finish()
}

fn with_position(fingerprint: Fingerprint, frame: &Frame) -> Fingerprint {
    fingerprint.number(frame.number as u64).numbers(frame.c2w.position.map(bits))
}

fn with_camera(fingerprint: Fingerprint, Frame { camera, c2w, image, .. }: &Frame) -> Fingerprint {
    let lens = [camera.focal.numbers(), camera.centre.unwrap_or_default()];
    let numbers = c2w.axes.as_flattened().iter().chain(lens.as_flattened());
    fingerprint.numbers(numbers.copied().map(bits)).number(image.bytes)
}

fn bits(number: f64) -> u64 {
    (number as f32).to_bits().into()
}
