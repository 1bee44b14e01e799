//! What a cursor knows of scenes. No path or file time goes into it.

use std::path::Path;

use tallow_files::StoredFile;
use tallow_loader::Fingerprint;

use super::frame::Frame;
use crate::camera::Focal;

const EXCERPT_BYTES: u64 = 4096;

/// Of which frames there are and where they stand.
pub(super) fn of_positions(frames: &[Frame]) -> u64 {
    let add = |fingerprint: Fingerprint, frame: &Frame| {
        fingerprint.number(frame.number as u64).numbers(frame.c2w.position.map(bits))
    };
    frames.iter().fold(Fingerprint::new(), add).finish()
}

/// Of the frames' rotations and intrinsics, and the lengths of their images.
pub(super) fn of_frames(frames: &[Frame]) -> u64 {
    let add = |fingerprint: Fingerprint, Frame { camera, c2w, image_bytes, .. }: &Frame| {
        let focal = match camera.focal {
            Focal::Pixels(focal) => focal,
            Focal::Angles(across, down) => [across, down.unwrap_or(across)],
        };
        let lens = [focal, camera.centre.unwrap_or_default()];
        let numbers = c2w.axes.as_flattened().iter().chain(lens.as_flattened());
        fingerprint.numbers(numbers.copied().map(bits)).number(*image_bytes)
    };
    frames.iter().fold(Fingerprint::new(), add).finish()
}

/// Of the bytes at a file's middle, where a compressed image's pixels are.
pub(super) fn of_image(path: &Path) -> Option<u64> {
    let file = StoredFile::open(path).ok()?;
    let mut excerpt = vec![0; file.size().min(EXCERPT_BYTES) as usize];
    file.read_at(file.size().saturating_sub(EXCERPT_BYTES) / 2, &mut excerpt).ok()?;
    Some(Fingerprint::new().bytes(&excerpt).finish())
}

fn bits(number: f64) -> u64 {
    (number as f32).to_bits().into()
}
