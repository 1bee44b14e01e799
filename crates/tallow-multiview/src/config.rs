use std::path::PathBuf;
use std::str::FromStr;

use derive_setters::Setters;
use serde::{Deserialize, Serialize};
use tallow_loader::{Layout, LoaderConfig, Order, Plan, Shard, loader_config};

use crate::{Bucket, Error};

/// How scenes become batches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Setters)]
#[setters(prefix = "with_", strip_option)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SceneConfig {
    /// The shapes of batch. There must be at least one.
    #[setters(into)]
    pub buckets: Vec<Bucket>,
    /// Decides the order and the choice of buckets and views. Default 42.
    pub seed: u64,
    /// Whether each epoch has its own order of scenes. Default true.
    pub shuffle: bool,
    /// The kind of order. Default: the full shuffle.
    pub order: Order,
    /// The block order's streams. Best a multiple of the number of ranks. Default 64.
    pub streams: usize,
    /// The most stored bytes that the block order holds, over all ranks. Default 256 MiB.
    pub window_bytes: u64,
    /// Whether an epoch's remainder is kept, in a batch completed with filler. Default false.
    pub keep_remainder: bool,
    /// The frame that poses are given in. Default: the mean input camera's.
    pub poses: Poses,
    /// Where in the window the inputs are. Default: at random.
    pub input_spacing: Spacing,
    /// The order of the inputs. Default: that of the frames, reversed half the time.
    pub input_order: InputOrder,
    /// Whether a target may also be an input. Default false.
    pub overlap: bool,
    /// How many other scenes are tried in place of one that fails. Default 10.
    pub replacements: usize,
    /// Whether a scene that fails, or has too few views, is an error instead. Default false.
    pub strict: bool,
    /// A JSON file that fixes each scene's input and target frames. Other scenes are left out.
    #[setters(into)]
    pub frames: Option<PathBuf>,
    /// Whether lens distortion is undone. Default true.
    pub undistort: bool,
    /// The colour under transparent pixels. Default white.
    pub background: [u8; 3],
    /// A folder such as `images_4` to read in place of `images`. Default: the first that is there.
    #[setters(into)]
    pub image_folder: Option<String>,
    /// The most pixels in an image file. Default 2²⁸.
    pub max_image_pixels: u64,
    /// This process's part of each step. Default: all of it.
    #[serde(skip)]
    pub shard: Shard,
    /// Worker threads. Default 0: one a core, up to 16.
    pub threads: usize,
    /// The most batches loaded ahead. Default 4: all threads work on each, and batches are large.
    pub prefetch: usize,
}

impl Default for SceneConfig {
    fn default() -> Self {
        let LoaderConfig {
            seed,
            shuffle,
            order,
            streams,
            window_bytes,
            keep_remainder,
            shard,
            threads,
            ..
        } = LoaderConfig::default();
        Self {
            buckets: Vec::new(),
            seed,
            shuffle,
            order,
            streams,
            window_bytes,
            keep_remainder,
            poses: Poses::default(),
            input_spacing: Spacing::default(),
            input_order: InputOrder::default(),
            overlap: false,
            replacements: 10,
            strict: false,
            frames: None,
            undistort: true,
            background: [255; 3],
            image_folder: None,
            max_image_pixels: 1 << 28,
            shard,
            threads,
            prefetch: 4,
        }
    }
}

impl SceneConfig {
    /// The bucket sampler alone: for each step, its bucket and this rank's indices among `scenes`.
    pub fn sampler(&self, scenes: u64) -> Result<Plan, Error> {
        self.check_buckets()?;
        Ok(Plan::with_layout(
            scenes,
            &self.weighted_batch_sizes(),
            Layout::scattered(),
            &self.loader(),
        )?)
    }

    pub(crate) fn check_buckets(&self) -> Result<(), Error> {
        if self.buckets.is_empty() {
            return Err(Error::setting("buckets", "must hold at least one, such as 224x224:6+6:4"));
        }
        self.buckets.iter().try_for_each(|bucket| bucket.clone().checked().map(drop))
    }

    pub(crate) fn weighted_batch_sizes(&self) -> Vec<(usize, f64)> {
        self.buckets.iter().map(|bucket| (bucket.batch_size, bucket.weight)).collect()
    }

    /// The fewest views that a scene must have to be used in this bucket.
    pub fn views_needed(&self, bucket: &Bucket) -> usize {
        if self.overlap {
            bucket.inputs.max(bucket.targets)
        } else {
            bucket.inputs + bucket.targets
        }
    }

    pub(crate) fn loader(&self) -> LoaderConfig {
        loader_config!(self, shuffle, order, streams, window_bytes)
    }
}

/// The frame that a batch's poses are given in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Poses {
    /// The scene's own, unmoved and unscaled.
    World,
    /// The first input camera's, scaled so that the inputs' largest coordinate is 1.
    First,
    /// The mean input camera's, scaled likewise.
    #[default]
    Mean,
}

impl FromStr for Poses {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::deserialize(serde::de::value::StrDeserializer::<serde::de::value::Error>::new(text))
            .map_err(|error| error.to_string())
    }
}

/// Where in the window of frames the inputs are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Spacing {
    /// Anywhere.
    #[default]
    Random,
    /// Evenly spaced, from its first frame to its last.
    Even,
}

/// The order of a scene's inputs in a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum InputOrder {
    /// That of the frames.
    Forward,
    /// That of the frames, reversed half the time.
    #[default]
    Reversible,
    /// Any.
    Shuffled,
}
