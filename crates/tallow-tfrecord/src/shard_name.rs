//! Which files of a folder are shards.

use std::io::Read;
use std::path::Path;

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use tallow_files::{Entry, FileStream};

use crate::{Compression, frame};

/// A copy that an editor or a user made is sound as TFRecord, and would repeat its records.
const BACKUPS: [&str; 5] = ["~", ".bak", ".backup", ".old", ".orig"];
const OTHER_EXTENSIONS: [&str; 3] = [".tfrec", ".tf_record", ".tf_records"];

/// Whether a file begins with a TFRecord, compressed or not, and is not named as a backup.
///
/// A file also counts if it is [named as a shard](is_shard_name), or `*.tfrec`, `*.tf_record` or
/// `*-00000-of-00032`, so that damage at its start is an error and does not hide the file.
pub fn is_shard(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let is_named = is_shard_name(path)
        || OTHER_EXTENSIONS.iter().any(|end| name.trim_end_matches(".gz").ends_with(end))
        || is_numbered(&name);
    let is_other = name.contains("tfevents") || BACKUPS.iter().any(|end| name.ends_with(end));
    is_named || (!is_other && first_record_length(path).is_some())
}

fn is_numbered(name: &str) -> bool {
    name.rsplit_once("-of-").is_some_and(|(before, total)| {
        before.ends_with(|last: char| last.is_ascii_digit()) && total.parse::<u32>().is_ok()
    })
}

/// `None` unless `path` is a file that begins with a sound record header.
fn first_record_length(path: &Path) -> Option<u64> {
    Entry::file_size(path)?;
    let mut file = FileStream::open(path).ok()?;
    let head = file.head(frame::HEADER_BYTES as u64).ok()?;
    let mut whole = head.as_slice().chain(file);
    let mut header = [0; frame::HEADER_BYTES];
    let read = match Compression::of(&head) {
        Compression::None => whole.read_exact(&mut header),
        Compression::Gzip => MultiGzDecoder::new(whole).read_exact(&mut header),
        Compression::Zlib => ZlibDecoder::new(whole).read_exact(&mut header),
    };
    read.ok()?;
    frame::length(&header)
}

/// Whether a file is named as TFRecord shards are: `*.tfrecord`, `*.tfrecords`, `*.tfrecord.gz`,
/// `*.tfrecord-00000-of-00032` and the like, in any letter case.
pub fn is_shard_name(path: &Path) -> bool {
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
