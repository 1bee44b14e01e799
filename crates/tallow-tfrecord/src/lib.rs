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

mod compression;
mod error;
mod example;
mod frame;
mod ids;
mod index;
mod index_cache;
mod indexed;
mod proto;
mod reader;
mod record;
mod source;
mod varint;
mod writer;

pub use compression::Compression;
pub use error::{Damage, Error, Location};
pub use example::{Example, SequenceExample, Values};
pub use index_cache::IndexCache;
pub use indexed::{IndexedFile, RecordBlock, RecordStream};
pub use reader::{ReadOptions, Reader};
pub use record::Record;
pub use writer::Writer;

/// Whether a file is named as TFRecord shards are: `*.tfrecord`, `*.tfrecords`, `*.tfrecord.gz`,
/// `*.tfrecord-00000-of-00032` and the like, in any letter case.
pub fn is_shard_name(path: &std::path::Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    name.rsplit_once(".tfrecord").is_some_and(|(_, rest)| {
        let rest = [".gz", ".gzip", ".z", ".zz", ".zlib"]
            .iter()
            .find_map(|ending| rest.strip_suffix(ending))
            .unwrap_or(rest);
        let numbering = rest.strip_prefix('s').unwrap_or(rest).replace("of", "");
        numbering.bytes().all(|byte| byte.is_ascii_digit() || b"-_.".contains(&byte))
    })
}
