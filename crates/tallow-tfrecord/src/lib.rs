//! TFRecord files: verified reading, atomic writing, `Example` messages and random access.
//!
//! Both checksums of every record are always verified. Gzip and zlib are told from the content,
//! whatever the file is called.
//!
//! ```
//! use tallow_tfrecord::{Compression, Example, Reader, Values, Writer};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("part-0.tfrecord.gz");
//! let example = Example::from_iter([("input_ids", Values::Int64(vec![7, 300]))]);
//!
//! let mut writer = Writer::create(&path, Compression::Gzip)?;
//! writer.write(&example.encode())?;
//! writer.finish()?;
//!
//! let mut reader = Reader::open(&path)?;
//! while let Some(record) = reader.next_record()? {
//!     assert_eq!(record.example()?, example);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # The index
//!
//! An index is matched to a shard by its size and four excerpts, never by path or time. A change
//! that those miss is an error when its record is read. The cache then forgets that shard; a
//! shipped index must be written again. A shipped index that is damaged or lacks a shard is a
//! warning, and the cache stands in.
//!
//! The index is `tallow.index` beside the data, or `*.shards` in the cache. Version 2 has these
//! parts:
//!
//! | Part | Holds |
//! | --- | --- |
//! | Head | `TLWINDEX`, the version, and the number of shards (`u64`). |
//! | Table | Six `u64` for each shard: its size, the hash of its excerpts, the hash of its name, its records, its compression (none, gzip, zlib), and the checksum of its entries. Then the checksum of the head and the table. |
//! | Entries | For each record of each shard, the offset of its end (`u64`) and its data's checksum (`u32`). |
//!
//! Checksums are TFRecord's masked CRC-32C, and hashes XXH3. The excerpts are 256 bytes at 0, ⅓, ⅔
//! and the whole of size − 256, or all of a shard of up to 1 KiB. The name, `FILE/FOLDER`, tells
//! apart shards whose size and excerpts agree.
//!
//! Any index can be made again, so one that is damaged or of another version is passed over.

mod compression;
mod error;
mod example;
mod frame;
mod ids;
mod index;
mod indexed;
mod proto;
mod reader;
mod record;
mod shard_name;
mod source;
mod stream;
mod tensor;
mod varint;
mod writer;

pub use compression::Compression;
pub use error::{Damage, Error, Location};
pub use example::{Example, SequenceExample, Values};
pub use index::{IndexCache, ShippedIndex};
pub use indexed::{IndexedFile, RecordReads};
pub use reader::{ReadOptions, Reader};
pub use record::Record;
pub use shard_name::{is_shard, is_shard_name};
pub use stream::{RecordBlock, RecordStream};
pub use writer::{Writer, write_record};
