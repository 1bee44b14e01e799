//! Go games from SGF to token shards, and their batches.
//!
//! [`pack`] turns SGF files into TFRecord shards. [`GoDataset`] gives next-token batches from
//! those, or from shards that any TensorFlow script wrote.
//!
//! ```
//! use tallow_go::{GoConfig, GoDataset, PackConfig};
//!
//! let folder = tempfile::tempdir()?;
//! let sgf = folder.path().join("games.sgf");
//! let data = folder.path().join("go");
//! std::fs::write(&sgf, "(;B[pd];W[dp];B[pp])(;B[qd];W[dd])")?;
//! tallow_go::pack(&[sgf], &data, &PackConfig::default(), |_, _| {})?;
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
//!
//! # Damaged and unusual files
//!
//! After broken syntax, reading goes on at the next game that begins with a property such as `GM`,
//! `SZ`, `EV` or `PB`. Damage costs the rest of a tar, the whole of a compressed SGF file, and in a
//! zip one member, or all members if its end is cut.
//!
//! SGF may be UTF-8, UTF-16, Latin-1, GB2312, GBK, Big5, EUC-KR or Shift-JIS, declared or not, with
//! many games after a mail header, and with `FF[1]` names such as `SiZe`. Boards are square, up to
//! 52 lines. A pass is empty, `tt` up to 19×19, or one step off the board in both directions: two
//! backticks, or `jj` on 9×9.

#[cfg(feature = "archives")]
mod archive;
mod collection;
mod dataset;
mod error;
mod game;
mod item;
mod pack;
mod pack_config;
mod pack_folder;
mod sgf;
mod sgf_properties;
mod sgf_syntax;
mod shard_writer;
mod skips;
mod symmetry;
mod tokeniser;
mod vocabulary;

pub use collection::{find_sgf, for_each_game};
pub use dataset::{GoConfig, GoDataset};
pub use error::Error;
pub use game::{Action, Color, Game, Point};
pub use pack::{PackSummary, pack};
pub use pack_config::PackConfig;
pub use sgf::read_sgf;
pub use skips::SkipReason;
#[cfg(feature = "candle")]
pub use tallow_tokens::TokenTensors;
pub use tallow_tokens::{Split, TokenBatch, TokenRows};
pub use vocabulary::Vocabulary;
