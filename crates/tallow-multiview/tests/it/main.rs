//! From scenes to batches.

mod dataset;
mod files;
mod geometry;
mod stage;

use tallow_multiview::{Poses, SceneConfig};

fn config(buckets: &str) -> SceneConfig {
    let mut config = SceneConfig::default();
    config.buckets = buckets.split(' ').map(|bucket| bucket.parse().unwrap()).collect();
    config.poses = Poses::World;
    config
}
