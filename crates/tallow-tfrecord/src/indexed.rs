use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::sync::Once;

use rayon::prelude::*;
use tallow_files::{Hold, Reads, StoredFile};

use crate::frame::{self, OVERHEAD_BYTES};
use crate::index::{Entry, Index, Signature, Wanted, find_shipped};
use crate::{Compression, Damage, Error, IndexCache, Location, ReadOptions, Record};

/// A file whose records are counted and located, shared freely between threads.
///
/// The index holds each record's checksum, so a record that has changed since is an error, even
/// if it is sound in itself. Any number of these can be open: together they hold at most a
/// quarter of the process's file descriptors, and the rest open their file for each read.
#[derive(Debug)]
pub struct IndexedFile {
    pub(crate) file: StoredFile,
    pub(crate) options: ReadOptions,
    index: Index,
    /// Where the index is cached, under `signature`, so that it can be dropped if it proves wrong.
    cache: IndexCache,
    signature: Signature,
    forgotten: Once,
}

impl IndexedFile {
    /// Takes the index from `cache`, or reads and verifies the whole file to make it.
    pub fn open(path: impl AsRef<Path>, cache: &IndexCache) -> Result<Self, Error> {
        Self::with_limit(path, cache, ReadOptions::default().max_record_bytes)
    }

    /// [`open`](Self::open) with another limit on a record's length.
    pub fn with_limit(
        path: impl AsRef<Path>,
        cache: &IndexCache,
        max_record_bytes: u64,
    ) -> Result<Self, Error> {
        let mut shard = Wanted::new(path.as_ref())?;
        cache.fill(&mut [&mut shard], max_record_bytes)?;
        Self::new(shard, cache, max_record_bytes)
    }

    /// A dataset's shards, with one index for them all: a [shipped](crate::ShippedIndex) one, or
    /// else the cache's. Processes that share the cache build it once, on the current rayon pool.
    ///
    /// An index is matched to a shard by its size and by excerpts, so it outlives a move or a copy.
    /// A change that those miss is an error when its record is read.
    pub fn open_all(
        paths: &[impl AsRef<Path> + Sync],
        cache: &IndexCache,
        max_record_bytes: u64,
    ) -> Result<Vec<Self>, Error> {
        let shards: Vec<_> = paths.par_iter().map(|path| Wanted::new(path.as_ref())).collect();
        let mut shards = shards.into_iter().collect::<Result<Vec<_>, _>>()?;
        find_shipped(&mut shards, max_record_bytes);
        let mut lacking: Vec<_> = shards.iter_mut().filter(|shard| shard.index.is_none()).collect();
        cache.fill(&mut lacking, max_record_bytes)?;
        shards.into_par_iter().map(|shard| Self::new(shard, cache, max_record_bytes)).collect()
    }

    fn new(shard: Wanted, cache: &IndexCache, max_record_bytes: u64) -> Result<Self, Error> {
        Ok(Self {
            file: StoredFile::among_many(&shard.path)?.self_checking(),
            options: ReadOptions::default().with_max_record_bytes(max_record_bytes),
            index: shard.index.expect("the cache gives every shard an index, or fails"),
            cache: cache.clone(),
            signature: shard.signature,
            forgotten: Once::new(),
        })
    }

    /// The file.
    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// The inflated size of the records before `record`. Past the last record, the size of them all.
    pub fn bytes_before(&self, record: u64) -> u64 {
        self.index.offset(record.min(self.records()))
    }

    /// The number of records.
    pub fn records(&self) -> u64 {
        self.index.records()
    }

    /// How the file is compressed.
    pub fn compression(&self) -> Compression {
        self.index.compression
    }

    /// A hash of the records' lengths and checksums. Copying or compressing a file keeps it.
    pub fn fingerprint(&self) -> u64 {
        self.index.fingerprint()
    }

    /// Any one record of an uncompressed file, read into `buffer` and verified.
    pub fn read<'a>(&'a self, number: u64, buffer: &'a mut Vec<u8>) -> Result<Record<'a>, Error> {
        let entry = self.seekable_entry(number)?;
        if buffer.len() < entry.frame_bytes {
            buffer.resize(entry.frame_bytes, 0);
        }
        let frame = &mut buffer[..entry.frame_bytes];
        self.file.read_at(entry.byte, frame).map_err(|cause| self.unreadable(number, cause))?;
        self.verified(frame, number, &entry)
    }

    /// Asks the system to fetch a record that will be [read](Self::read) soon, without waiting.
    pub fn will_read(&self, number: u64) {
        if let Some(entry) = self.index.entry(number) {
            self.file.will_read(entry.bytes());
        }
    }

    /// As [`will_read`](Self::will_read) for a run of records, which `hold` then keeps. It does
    /// nothing in a compressed file.
    pub fn will_read_run(&self, records: Range<u64>, hold: &mut Hold) {
        if self.compression() == Compression::None {
            hold.add(&self.file, self.bytes_before(records.start)..self.bytes_before(records.end));
        }
    }

    pub(crate) fn entry(&self, record: u64) -> Result<Entry, Error> {
        let missing =
            || Error::NoSuchRecord { path: self.path().into(), record, records: self.records() };
        self.index.entry(record).ok_or_else(missing)
    }

    fn seekable_entry(&self, record: u64) -> Result<Entry, Error> {
        if self.compression() != Compression::None {
            return Err(Error::NoRandomAccess { path: self.path().into() });
        }
        self.entry(record)
    }

    pub(crate) fn unreadable(&self, record: u64, cause: io::Error) -> Error {
        match cause.kind() {
            ErrorKind::UnexpectedEof => self.damaged(record, Damage::Changed),
            _ => tallow_files::Error::Io { path: self.path().into(), action: "read", cause }.into(),
        }
    }

    fn verified<'a>(
        &'a self,
        frame: &'a [u8],
        number: u64,
        entry: &Entry,
    ) -> Result<Record<'a>, Error> {
        self.verify(frame, number, entry)?;
        Ok(Record { frame, path: self.path(), number, byte: entry.byte })
    }

    pub(crate) fn verify(&self, frame: &[u8], record: u64, entry: &Entry) -> Result<(), Error> {
        let outcome = match frame::length(frame) {
            None => Err(Damage::LengthChecksum),
            Some(length) if length != (frame.len() - OVERHEAD_BYTES) as u64 => Err(Damage::Changed),
            Some(_) => frame::verify_data(frame),
        };
        outcome.map_err(|damage| self.damaged(record, damage))?;
        self.verify_unchanged(frame, record, entry)
    }

    pub(crate) fn verify_unchanged(
        &self,
        frame: &[u8],
        record: u64,
        entry: &Entry,
    ) -> Result<(), Error> {
        let same =
            (frame.len(), frame::stated_checksum(frame)) == (entry.frame_bytes, entry.checksum);
        if same { Ok(()) } else { Err(self.damaged(record, Damage::Changed)) }
    }

    /// The fault may be the index's, so this drops it from the cache, and the next `open` rebuilds
    /// it.
    pub(crate) fn damaged(&self, record: u64, damage: Damage) -> Error {
        self.forgotten.call_once(|| self.cache.forget(self.signature));
        let at = Location { path: self.path().into(), record, byte: self.index.offset(record) };
        Error::Damaged { at, damage }
    }
}

/// Records of uncompressed files that are wanted together, as a batch's are. Neighbours are read
/// at once, and a cold disk is asked for all of them together.
#[derive(Debug)]
pub struct RecordReads<'a> {
    records: Vec<(&'a IndexedFile, u64, Entry)>,
    reads: Reads<'a>,
}

impl<'a> RecordReads<'a> {
    /// Each is a file and a record's number in it. Nothing is read yet.
    pub fn new(records: impl IntoIterator<Item = (&'a IndexedFile, u64)>) -> Result<Self, Error> {
        let with_entry = |(file, number): (&'a IndexedFile, u64)| {
            Ok((file, number, file.seekable_entry(number)?))
        };
        let records = records.into_iter().map(with_entry).collect::<Result<Vec<_>, Error>>()?;
        let requests: Vec<_> =
            records.iter().map(|(file, _, entry)| (&file.file, entry.bytes())).collect();
        Ok(Self { reads: Reads::new(&requests), records })
    }

    /// The record at a position among those that were asked for, verified.
    ///
    /// # Panics
    /// If `position` is not below the number of records that were asked for.
    pub fn get(&mut self, position: usize) -> Result<Record<'_>, Error> {
        let (file, number, entry) = &self.records[position];
        let frame = self.reads.get(position).map_err(|cause| file.unreadable(*number, cause))?;
        file.verified(frame, *number, entry)
    }
}
