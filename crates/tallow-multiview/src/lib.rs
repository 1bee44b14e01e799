//! Posed photos to batches of input and target views, with a bucket sampler that wastes nothing.
//!
//! Whatever the layout on disk, one convention comes out: OpenCV axes (x right, y down, z forward),
//! poses from camera to world, and intrinsics in pixels of the delivered image, whose top left
//! corner is (0, 0).
//!
//! ```no_run
//! use tallow_multiview::{SceneConfig, SceneDataset};
//!
//! let buckets = ["224x224:6+6:4".parse()?, "224x224:12+6:2".parse()?];
//! let scenes = SceneDataset::open("data/scenes", SceneConfig::default().with_buckets(buckets))?;
//! for batch in scenes.train()?.epochs(0..3) {
//!     let batch = batch?;
//!     println!("{:?}", batch.inputs.images.dim()); // (scenes, views, 3, height, width)
//! }
//! # Ok::<(), tallow_multiview::Error>(())
//! ```
//!
//! The sampler also works alone, as plain indices:
//!
//! ```
//! let mut config = tallow_multiview::SceneConfig::default();
//! config.buckets = vec!["64x64:2+1:4".parse()?, "32x32:8+1:1".parse()?];
//! let steps = config.sampler(100)?.epochs(0..1);
//! assert_eq!(steps.map(|step| step.rows().count()).sum::<usize>(), 100);
//! # Ok::<(), tallow_multiview::Error>(())
//! ```
//!
//! [`prepare`] decodes every view once, into a store that opens in place of the folder. Implement
//! [`SceneSource`] for storage of your own. The feature `candle` adds `batch.to_device(&device)`,
//! `codecs` reads WebP and TIFF, and `yaml` reads existing trainers' configs.

mod augment;
mod batch;
mod bucket;
mod camera;
mod config;
mod contact_sheet;
mod dataset;
mod disk;
mod error;
mod failures;
mod frames;
mod held_out_views;
mod image;
mod lens;
mod normalise;
mod pose;
mod retry;
mod sample;
mod score;
mod size;
mod source;
mod split;
#[cfg(feature = "candle")]
mod tensors;
#[cfg(feature = "yaml")]
mod trainer_yaml;
mod view;

pub use augment::Augment;
pub use batch::{SceneBatch, Views};
pub use bucket::Bucket;
pub use config::{InputOrder, Poses, SceneConfig, Spacing};
pub use dataset::SceneDataset;
pub use disk::{
    Layout, Pixels, PrepareConfig, Prepared, SceneFolder, SceneInfo, TiePoint, prepare, survey,
};
pub use error::Error;
pub use failures::SceneFailure;
pub use size::Size;
pub use source::{SceneRequest, SceneSource, SourceError};
pub use tallow_files::Split;
#[cfg(feature = "candle")]
pub use tensors::{SceneTensors, ViewTensors};
pub use view::View;
