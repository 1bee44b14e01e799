//! Where each record of a file is, and its stored form (see `docs/formats.md`).

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use tallow_files::{Format, PathContext};
use xxhash_rust::xxh3::xxh3_64;

use crate::frame::{self, OVERHEAD_BYTES};
use crate::{Compression, Error, Reader};

const FORMAT: Format = Format::new("record index", *b"TLWINDEX", 1);
const ENTRY_BYTES: usize = 12;

/// What the system knows of a file's last change. No program can set the change time back, so
/// even a copy that keeps size and modification time gives another stamp.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Stamp([u64; 5]);

impl Stamp {
    pub(crate) fn of(path: &Path) -> Result<Self, Error> {
        let file = fs::metadata(path).at(path, "open")?;
        let [a, b, c, d] = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
        Ok(Self([file.len(), a as u64, b as u64, c as u64, d as u64]))
    }

    fn bytes(self) -> impl Iterator<Item = u8> {
        self.0.into_iter().flat_map(u64::to_le_bytes)
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Index {
    pub(crate) compression: Compression,
    /// For each record, the offset of its end (u64) and its data's checksum (u32). Together in
    /// memory as on disk: a read finds both in one cache line, and loading is one copy.
    entries: Vec<[u8; ENTRY_BYTES]>,
}

pub(crate) struct Entry {
    pub(crate) byte: u64,
    pub(crate) frame_bytes: usize,
    pub(crate) checksum: u32,
}

impl Index {
    pub(crate) fn build(mut reader: Reader) -> Result<Self, Error> {
        let mut entries = Vec::new();
        while let Some(record) = reader.next_record()? {
            let mut entry = [0; ENTRY_BYTES];
            entry[..8].copy_from_slice(&(record.byte + record.frame.len() as u64).to_le_bytes());
            entry[8..].copy_from_slice(&frame::stated_checksum(record.frame).to_le_bytes());
            entries.push(entry);
        }
        entries.shrink_to_fit();
        Ok(Self { compression: reader.compression(), entries })
    }

    pub(crate) fn records(&self) -> u64 {
        self.entries.len() as u64
    }

    /// Where a record begins, or for the number of records, where the last one ends.
    pub(crate) fn offset(&self, record: u64) -> u64 {
        record.checked_sub(1).map_or(0, |before| {
            let [end @ .., _, _, _, _] = self.entries[before as usize];
            u64::from_le_bytes(end)
        })
    }

    pub(crate) fn entry(&self, record: u64) -> Option<Entry> {
        let checksum = frame::stated_checksum(self.entries.get(record as usize)?);
        let byte = self.offset(record);
        Some(Entry { byte, frame_bytes: (self.offset(record + 1) - byte) as usize, checksum })
    }

    pub(crate) fn fingerprint(&self) -> u64 {
        xxh3_64(self.entries.as_flattened())
    }

    pub(crate) fn encode(&self, stamp: Stamp) -> Vec<u8> {
        let mut bytes = FORMAT.header().to_vec();
        bytes.extend(stamp.bytes());
        bytes.push(self.compression as u8);
        bytes.extend(self.entries.as_flattened());
        bytes.extend(frame::checksum(&bytes).to_le_bytes());
        bytes
    }

    /// `None` for an index that is damaged, stale, of another version, or holds a record over
    /// the limit. Building it again settles each of those.
    pub(crate) fn decode(bytes: &[u8], stamp: Stamp, max_record_bytes: u64) -> Option<Self> {
        let (body, checksum) = bytes.split_last_chunk()?;
        let head: Vec<u8> = FORMAT.header().into_iter().chain(stamp.bytes()).collect();
        let (&kind, entries) = body.strip_prefix(&head[..])?.split_first()?;
        let (entries, rest) = entries.as_chunks();
        let compression = Compression::NAMES.get(usize::from(kind))?.0;
        let index = Self { compression, entries: entries.to_vec() };
        let is_frame = |record| {
            let frame_bytes = index.offset(record + 1).checked_sub(index.offset(record));
            let length = frame_bytes.and_then(|bytes| bytes.checked_sub(OVERHEAD_BYTES as u64));
            length.is_some_and(|length| length <= max_record_bytes)
        };
        let sound = rest.is_empty() && frame::checksum(body).to_le_bytes() == *checksum;
        (sound && (0..index.records()).all(is_frame)).then_some(index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_index_opens_only_whole_and_for_its_stamp() {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/v1");
        let stored = fs::read(fixtures.join("records.index")).unwrap();
        let built = Index::build(Reader::open(fixtures.join("records.tfrecord")).unwrap()).unwrap();
        let stamp = Stamp([1, 2, 3, 4, 5]);
        assert_eq!(built.encode(stamp), stored);
        assert_eq!(Index::decode(&stored, stamp, 100), Some(built));
        assert_eq!(Index::decode(&stored, Stamp([1, 2, 3, 4, 6]), 100), None);
        for at in 0..stored.len() {
            let mut flipped = stored.clone();
            flipped[at] ^= 1;
            assert_eq!(Index::decode(&flipped, stamp, 100), None);
            assert_eq!(Index::decode(&stored[..at], stamp, 100), None);
        }
    }
}
