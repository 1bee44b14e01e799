//! One shard's index.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use crate::frame::{self, OVERHEAD_BYTES};
use crate::{Compression, Error, Reader};

pub(super) const ENTRY_BYTES: usize = 12;
/// Deflate shrinks data 1,032 times at most.
const MOST_EXPANSION: u64 = 1100;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Index {
    pub(crate) compression: Compression,
    /// For each record, the offset of its end (u64) and its data's checksum (u32). Together in
    /// memory as on disk: a read finds both in one cache line, and loading is one copy.
    entries: Vec<[u8; ENTRY_BYTES]>,
}

#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) byte: u64,
    pub(crate) frame_bytes: usize,
    pub(crate) checksum: u32,
}

impl Entry {
    pub(crate) fn bytes(&self) -> Range<u64> {
        self.byte..self.byte + self.frame_bytes as u64
    }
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

    /// Where a record begins. Given the number of records, where the last record ends.
    pub(crate) fn offset(&self, record: u64) -> u64 {
        let Some(previous) = record.checked_sub(1) else { return 0 };
        let [end @ .., _, _, _, _] = self.entries[previous as usize];
        u64::from_le_bytes(end)
    }

    pub(crate) fn entry(&self, record: u64) -> Option<Entry> {
        let checksum = frame::stated_checksum(self.entries.get(record as usize)?);
        let byte = self.offset(record);
        Some(Entry { byte, frame_bytes: (self.offset(record + 1) - byte) as usize, checksum })
    }

    pub(crate) fn fingerprint(&self) -> u64 {
        xxh3_64(self.entries.as_flattened())
    }

    pub(super) fn stored(&self) -> &[u8] {
        self.entries.as_flattened()
    }

    /// `None` unless these are the entries of whole records within the limit, which fill a shard
    /// of `shard_bytes` if it is not compressed.
    pub(super) fn from_stored(
        compression: u8,
        entries: Vec<[u8; ENTRY_BYTES]>,
        shard_bytes: u64,
        max_record_bytes: u64,
    ) -> Option<Self> {
        let index =
            Self { compression: Compression::NAMES.get(usize::from(compression))?.0, entries };
        let is_frame = |record| {
            let frame_bytes = index.offset(record + 1).checked_sub(index.offset(record));
            let length = frame_bytes.and_then(|bytes| bytes.checked_sub(OVERHEAD_BYTES as u64));
            length.is_some_and(|length| length <= max_record_bytes)
        };
        let inflated = index.offset(index.records());
        let fits = match index.compression {
            Compression::None => inflated == shard_bytes,
            _ => inflated / MOST_EXPANSION <= shard_bytes,
        };
        (fits && (0..index.records()).all(is_frame)).then_some(index)
    }
}
