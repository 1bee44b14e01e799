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
//!
//! # Which files are read
//!
//! A source is a file or a folder. A folder's files, at any depth, are one stream in order of path.
//! A warning counts and names those that are left out:
//!
//! - Other kinds of file, and arrays named as indexes or lengths, such as Megatron's `*_idx.npy`.
//! - Numbered parts that lie in a merged file beside them, as `preprocess_data.py --partitions`
//!   leaves them.
//! - Of datatrove's unshuffled and shuffled copies, all but the last that is whole.
//!
//! Any bytes would pass for bare ids, so these are errors when the data are opened:
//!
//! | Error | If it is meant |
//! | --- | --- |
//! | The first KiB looks narrower than `dtype` (a quarter of the ids are past 2²¹ and `vocab_size`) or wider (every second id is next to 0). | Set `trust_dtype`. |
//! | A file is named as Megatron's (`*_document.bin`) or litData's are, and has no index. | Rename it. |
//! | A bare or NumPy file lies beside files of another format. | Give them as separate sources. |
//! | A file lacks the `.index` or the mask that others of its series have. | For masks, set `loss_masks = false`. |
//! | Storage refuses to say whether a side file is there. | |
//!
//! Megatron's index has no checksum. A damaged document is found where each document is one
//! sequence, and otherwise only if it is out of order.
//!
//! # Masks beside the ids
//!
//! | Where | Names |
//! | --- | --- |
//! | A column for `convert`, or a feature of a TFRecord | `labels`, `loss_mask`, `label_mask`, `labels_mask`, `assistant_masks`, `completion_mask`, `attention_mask`, `input_mask` |
//! | A file of a byte for each token | The ids' name and `.loss` |
//! | A `.bin` or `.npy` in the ids' folder | One with the word `mask`, `labels` or `targets` and the rest of the ids' name: `labels_mask_part_0.npy` for `token_ids_part_0.npy`, `chat_label_document` for `chat_text_document`, `train_mask.bin` for `train.bin` |
//!
//! A mask hides where it is 0. Labels repeat the ids, and hide where they are negative; in a column
//! or feature they may be shifted by one. A mask that fits no ids is an error. For a file that is
//! named itself, only `mask` and the names in this table's first row are tried, in place of
//! `token_ids`, `input_ids` or `tokens`, or else after the stem.
//!
//! A label that equals `pad_id` is masked too. Where that id is also `eos` or `bos`, or the files
//! have a mask, the id may also be part of the text. Then only a run of three or more counts as
//! padding, or a run of two in a record, and the run's first id keeps its loss.
//!
//! # Chats
//!
//! Where a file has a loss mask and an index, the index alone says where documents end, because
//! `eos` ends every turn. A document is a chat if the mask hides its first token and more. One that
//! is longer than a row is cut at its end, and left out if its question fills the row. A warning
//! and `tokens.sources()` count them. Other documents lose nothing, nor does a datatrove file in
//! which fewer than half of the documents begin as a chat does.
//!
//! # Tokenising
//!
//! **A text** gets the ids of transformers' `tokenizer(text)`, and then the end-of-text id unless
//! it ends in that. The id is `--eos`, else the tokenizer's `eos_token`, else `eos_token_id` of
//! `config.json`.
//!
//! **A chat** gets the ids of `apply_chat_template`, and nothing after them. The template is
//! `--chat-template FILE`, else the model's, and it is given a column `tools` too. The loss is on
//! each answer and the token that ends its turn, or on all with `--no-loss-masks`. A chat with no
//! `assistant` message is left out, with a warning. A misspelt role, such as `Assistant`, is an
//! error.
//!
//! | The template | Its answers are found by |
//! | --- | --- |
//! | Has `{% generation %}` blocks | Those, as for transformers' `assistant_masks`. |
//! | Has none | Rendering the chat again with a stand-in for each answer, or turn by turn where it has tool calls or reasoning. |
//! | Has none, and ends an answer with no special token, or those renderings disagree | Nothing: it is an error. Add the blocks to a copy, and give that as `--chat-template`. |
//!
//! As in transformers, a special token that is spelt out within a text or a message gets its id. In
//! a question it gets no loss. Truncation and padding that `tokenizer.json` has stored are ignored.
//!
//! transformers 5 rebuilds some tokenizers from their class, and ignores the steps in
//! `tokenizer.json`. For SmolLM's `GPT2Tokenizer` that drops the splitting of digits, which changes
//! the ids of `\n\n1`. Given the folder, Tallow does the same and says so. Given the
//! `tokenizer.json` itself, it follows that file, as transformers 4 does. For other classes it
//! always follows the file, so `LlamaTokenizer` may differ in a space after a special token.
//!
//! # Converting Parquet and Arrow
//!
//! Each row becomes a document of Megatron's format, in the narrowest of `u16`, `i32` and `i64`.
//! Ids whose `attention_mask` is 0 are left out, and the other masks go into a file that ends in
//! `.bin.loss`; `--no-loss-masks` ignores them all. A null or a negative id is an error, and so is
//! Brotli compression.
//!
//! A folder from `save_to_disk` is read as its `state.json` lists it, and the `cache-*.arrow` of
//! `map` are left out. So are files named for validation or a test, with a warning, unless the
//! folder has only one such split. An earlier output is replaced once the new one is written, and
//! no other file is ever replaced.
//!
//! # The table of `fit`
//!
//! `fit` goes through the documents in groups of 2¹⁸ pieces, longest first, and puts each in the
//! fullest row with room. Its pass reads only the indexes, unless `eos` or `bos` is set. The result
//! is a table in the cache, of 16 bytes per piece and 8 per row, which one rank builds. One under
//! 16 MiB is mapped whatever `map_bytes` says. TFRecord files need a pass and a table in either
//! packing.
//!
//! The table is `KEY.table` in the cache, where the key is a fingerprint of the data and the
//! settings. After `TLWTABLE` and the version come blocks of 31 `u64` and their XXH3, seeded with
//! the key plus the block's number. A last block, seeded with the key's complement plus its number,
//! repeats the count.
//!
//! For a TFRecord file, the numbers are each record's end in tokens. For `fit`, each group has its
//! rows' pieces (first token, length) and then where each row's begin and the last one's end. After
//! the groups come each one's first row and the place of that list, and last the numbers of groups,
//! rows and tokens. For files with a loss mask three more follow: the chats that were cut, their
//! lost tokens, and whether `eos` or `bos` stands within a document. A table that is damaged or
//! newer is made again. So is one whose pieces prove not to be the data's, after an error.
//!
//! Shipped tables lie in `tallow.tables`, beside the data or up to two folders above.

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
