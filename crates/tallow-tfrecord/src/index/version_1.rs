//! Reads the cache's first format: a file for each shard, tied to its path and times.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use tallow_files::Format;
use xxhash_rust::xxh3::xxh3_128;

use super::records::Index;
use crate::frame;

const FORMAT: Format = Format::new("record index", *b"TLWINDEX", 1);

/// The shard's size, and the seconds and nanoseconds of its modification and change times.
type Stamp = [u64; 5];

pub(super) fn find(cache: &Path, shard: &Path, max_record_bytes: u64) -> Option<Index> {
    let real_path = fs::canonicalize(shard).ok()?;
    let stored =
        fs::read(cache.join(format!("{:032x}.index", xxh3_128(real_path.as_os_str().as_bytes()))))
            .ok()?;
    let file = fs::metadata(shard).ok()?;
    let stamp =
        [file.len() as i64, file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    decode(&stored, stamp.map(i64::cast_unsigned), file.len(), max_record_bytes)
}

fn decode(bytes: &[u8], stamp: Stamp, shard_bytes: u64, max_record_bytes: u64) -> Option<Index> {
    let (body, checksum) = bytes.split_last_chunk()?;
    let head = [&FORMAT.header(), stamp.map(u64::to_le_bytes).as_flattened()].concat();
    let (&compression, entries) = body.strip_prefix(&head[..])?.split_first()?;
    let (entries, []) = entries.as_chunks() else { return None };
    let is_sound = frame::checksum(body).to_le_bytes() == *checksum;
    Index::from_stored(compression, entries.to_vec(), shard_bytes, max_record_bytes)
        .filter(|_| is_sound)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Reader;

    #[test]
    fn a_stored_index_opens_only_whole_and_for_its_stamp() {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/v1");
        let stored = fs::read(fixtures.join("records.index")).unwrap();
        let built = Index::build(Reader::open(fixtures.join("records.tfrecord")).unwrap()).unwrap();
        let shard_bytes = built.offset(built.records());
        let decode = |bytes: &[u8], last| decode(bytes, [1, 2, 3, 4, last], shard_bytes, 100);
        assert_eq!(decode(&stored, 5), Some(built));
        assert_eq!(decode(&stored, 6), None);
        for at in 0..stored.len() {
            let mut flipped = stored.clone();
            flipped[at] ^= 1;
            assert_eq!(decode(&flipped, 5), None);
            assert_eq!(decode(&stored[..at], 5), None);
        }
    }
}
