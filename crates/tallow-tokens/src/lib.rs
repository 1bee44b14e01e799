//! Next-token batches from the files of nanoGPT, llm.c, Megatron, fairseq, datatrove, OLMo, LitGPT,
//! litData, NumPy and TensorFlow, read in place.
//!
//! A [`TokenDataset`] cuts or packs the ids of its files into rows, or takes each record of TFRecord
//! shards as a row. It mixes sources by weight.
//!
//! ```
//! use tallow_tokens::{Dtype, TokenConfig, TokenDataset};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("train.bin");
//! std::fs::write(&path, [5u16, 6, 0, 7, 8].map(u16::to_le_bytes).as_flattened())?;
//!
//! let config = TokenConfig::default().with_dtype(Dtype::U16).with_eos(0);
//! let tokens = TokenDataset::open(&path, config.with_seq_len(4).with_batch_size(1))?;
//! for batch in tokens.train()?.epochs(0..3) {
//!     let batch = batch?;
//!     assert_eq!(batch.labels.row(0).to_vec(), [6, 0, 7, 8]);
//!     assert_eq!(batch.positions.unwrap().row(0).to_vec(), [0, 1, 2, 0]);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! With the feature `candle`, `batch.to_device(&device)` gives tensors. The feature `convert` adds
//! Parquet and Arrow, and `text` adds `convert_text`, which tokenises texts and chats.

mod batch;
mod blob;
mod chats;
mod config;
#[cfg(feature = "convert")]
mod convert;
mod corpus;
mod dataset;
mod dtype;
mod error;
mod feature;
mod file;
mod find;
mod fit;
mod formats;
mod manifest;
mod mask;
mod names;
mod padding;
mod part;
mod record_masks;
mod record_rows;
mod records;
mod rows;
mod sets;
mod shards;
mod ship;
mod source;
mod stream_rows;
mod streams;
mod symmetries;
mod table;
#[cfg(feature = "candle")]
mod tensors;

pub use batch::TokenBatch;
pub use config::{Pack, TokenConfig};
#[cfg(feature = "convert")]
pub use convert::{ConvertConfig, Converted, convert};
#[cfg(feature = "text")]
pub use convert::{TextConfig, TextUnit, convert_text};
pub use dataset::TokenDataset;
pub use dtype::Dtype;
pub use error::Error;
pub use file::TokenFile;
pub use formats::Format;
pub use records::Records;
pub use rows::TokenRows;
pub use ship::ship_indexes;
pub use source::{SourceSummary, TokenSource};
pub use tallow_files::Split;
#[cfg(feature = "candle")]
pub use tensors::TokenTensors;

// For `tallow-go`. Any release may change these.
#[doc(hidden)]
pub use {config::check_seq_len, manifest::Manifest, symmetries::Symmetries};
