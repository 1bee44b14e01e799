//! Go games from SGF to token shards, and a fast loader for any token shards.
//!
//! [`pack`] turns SGF files into TFRecord shards. [`GoDataset`] gives next-token batches from
//! those, or from shards that any TensorFlow script wrote.
//!
//! ```
//! use tallow_go::{GoConfig, GoDataset, PackConfig};
//!
//! let folder = tempfile::tempdir()?;
//! let (sgf, data) = (folder.path().join("games.sgf"), folder.path().join("go"));
//! std::fs::write(&sgf, "(;B[pd];W[dp];B[pp])(;B[qd];W[dd])")?;
//! tallow_go::pack(&[sgf], &data, &PackConfig::default(), |_| {})?;
//!
//! let games = GoDataset::open(&data, GoConfig::default().with_batch_size(1))?;
//! for batch in games.train()?.epochs(0..3) {
//!     assert_eq!(batch?.inputs.dim(), (1, 2048));
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! With the feature `candle`, `batch.to_device(&device)` gives tensors. The feature `archives`
//! adds games in zip and tar archives and in compressed files.

#[cfg(feature = "archives")]
mod archive;
mod batch;
mod collection;
mod config;
mod dataset;
mod error;
mod game;
mod manifest;
mod pack;
mod pack_folder;
mod sgf;
mod sgf_properties;
mod sgf_syntax;
mod shard_writer;
mod shards;
mod split;
mod symmetry;
#[cfg(feature = "candle")]
mod tensors;
mod tokeniser;
mod vocabulary;

pub use batch::GoBatch;
pub use collection::{find_sgf, for_each_game};
pub use config::{GoConfig, Split};
pub use dataset::GoDataset;
pub use error::Error;
pub use game::{Action, Color, Game, Point};
pub use pack::{PackConfig, PackEvent, PackSummary, pack};
pub use sgf::read_sgf;
pub use split::GoSplit;
#[cfg(feature = "candle")]
pub use tensors::GoTensors;
pub use tokeniser::SkipReason;
pub use vocabulary::Vocabulary;
