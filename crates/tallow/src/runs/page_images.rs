//! Which of a key's images a page holds.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tallow_runs::{LoggedImage, RunInfo};

use crate::stderr;

/// The page's room for PNG files, shared equally between the runs and their keys.
const PAGE_BYTES: u64 = 48 << 20;
const MOST_STEPS: u64 = 50;

/// Steps with their PNG in Base64, spread evenly from the first to the last. The last is there
/// whatever its size. The page's room is divided into `shares`, of which this key gets one.
pub(super) fn embedded(
    run: &RunInfo,
    by_step: &BTreeMap<u64, LoggedImage>,
    shares: usize,
) -> Vec<(u64, String)> {
    let images: Vec<_> = by_step.values().collect();
    let file_bytes =
        |image: &LoggedImage| run.image_path(image).metadata().map_or(0, |file| file.len());
    let largest = by_step.values().map(file_bytes).max().unwrap_or(0);
    let fitting = PAGE_BYTES / shares as u64 / largest.max(1);
    let count = images.len().min(fitting.clamp(1, MOST_STEPS) as usize);
    let mut embedded = Vec::new();
    for from_end in (0..count).rev() {
        let last = images.len() - 1;
        let image = images[last - from_end * last / (count - 1).max(1)];
        match run.png(image) {
            Ok(png) => embedded.push((image.step, STANDARD.encode(png))),
            Err(error) => stderr::line("warning", format!("{error}; the image is left out")),
        }
    }
    embedded
}
