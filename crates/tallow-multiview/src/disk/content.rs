//! What a cursor knows of scenes. No path or file time goes into it.

use tallow_loader::Fingerprint;

use super::frame::Frame;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Hashes {
    /// Of which frames there are and where they stand.
    pub(super) positions: u64,
    /// Of the frames' rotations and intrinsics, and the lengths of their images.
    pub(super) frames: u64,
}

impl Hashes {
    pub(super) fn of(frames: &[Frame]) -> Self {
        Self { positions: of_positions(frames), frames: of_frames(frames) }
    }
}

pub(super) fn of_positions(frames: &[Frame]) -> u64 {
    let add = |fingerprint: Fingerprint, frame: &Frame| {
        fingerprint.number(frame.number as u64).numbers(frame.c2w.position.map(bits))
    };
    frames.iter().fold(Fingerprint::new(), add).finish()
}

fn of_frames(frames: &[Frame]) -> u64 {
    let add = |fingerprint: Fingerprint, Frame { camera, c2w, image, .. }: &Frame| {
        let lens = [camera.focal.numbers(), camera.centre.unwrap_or_default()];
        let numbers = c2w.axes.as_flattened().iter().chain(lens.as_flattened());
        fingerprint.numbers(numbers.copied().map(bits)).number(image.bytes)
    };
    frames.iter().fold(Fingerprint::new(), add).finish()
}

fn bits(number: f64) -> u64 {
    (number as f32).to_bits().into()
}
