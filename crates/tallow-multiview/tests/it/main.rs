//! From scenes to batches.

mod augment;
mod changes;
mod chunks;
mod dataset;
mod files;
mod geometry;
mod held_out;
mod layouts;
mod maps;
mod novel_views;
mod room;
mod sampling;
mod stage;
mod store;
mod unusable;

use std::path::{Path, PathBuf};

use tallow_multiview::{Poses, SceneBatch, SceneConfig, SceneDataset, SceneFolder, Size, View};

fn config(buckets: &str) -> SceneConfig {
    let mut config = SceneConfig::default();
    config.buckets = buckets.split(' ').map(|bucket| bucket.parse().unwrap()).collect();
    config.poses = Poses::World;
    config
}

/// Two epochs.
fn batches(path: &Path, config: SceneConfig) -> Result<Vec<SceneBatch>, String> {
    let batches =
        SceneDataset::open(path, config).and_then(|scenes| scenes.train()?.epochs(0..2).collect());
    batches.map_err(|error| error.to_string())
}

/// `fixtures/scene_files.py` says what they hold.
fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures").join(name)
}

const FIXTURE_SIZE: Size = Size { height: 8, width: 12 };

fn fixture_view(
    path: &Path,
    config: &SceneConfig,
    scene: usize,
    view: usize,
) -> Result<View, String> {
    let view =
        SceneFolder::open(path, config).and_then(|folder| folder.view(scene, view, FIXTURE_SIZE));
    view.map_err(|error| error.to_string())
}

/// The largest difference from the fixtures' picture of `frame`.
fn picture_error(view: &View, frame: usize) -> u8 {
    let errors = view.pixels.indexed_iter().map(|((y, x, channel), level)| {
        level.abs_diff([20 * x, 30 * y, 50 * frame][channel] as u8)
    });
    errors.max().unwrap()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, impl ToString>, part: &str) {
    let message = outcome.map_err(|error| error.to_string()).unwrap_err();
    assert!(message.contains(part), "{message}");
}
