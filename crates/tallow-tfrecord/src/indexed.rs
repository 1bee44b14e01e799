use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use rustix::process::{Resource, getrlimit};
use tallow_files::PathContext;

use crate::frame::{self, OVERHEAD_BYTES};
use crate::index::{Entry, Index};
use crate::{Compression, Damage, Error, IndexCache, Location, ReadOptions, Reader, Record};

/// How many files all [`IndexedFile`]s of the process keep open.
static KEPT_OPEN: AtomicU64 = AtomicU64::new(0);

/// A file whose records are counted and located, shared freely between threads.
///
/// The index holds each record's checksum, so a record that has changed since is an error, even
/// if it is sound in itself. Any number of these can be open: together they hold at most a
/// quarter of the process's file descriptors, and the rest open their file for each read.
#[derive(Debug)]
pub struct IndexedFile {
    path: PathBuf,
    index: Index,
    options: ReadOptions,
    kept: OnceLock<Option<KeptFile>>,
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
        let path = path.as_ref().to_owned();
        let options = ReadOptions { max_record_bytes, skip_damage: false };
        Ok(Self { index: cache.index(&path, &options)?, path, options, kept: OnceLock::new() })
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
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
        if self.compression() != Compression::None {
            return Err(Error::NoRandomAccess { path: self.path.clone() });
        }
        let entry = self.entry(number)?;
        if buffer.len() < entry.frame_bytes {
            buffer.resize(entry.frame_bytes, 0);
        }
        let frame = &mut buffer[..entry.frame_bytes];
        self.read_at(frame, number)?;
        self.verify(frame, number, &entry)?;
        Ok(Record { frame, path: &self.path, number, byte: entry.byte })
    }

    /// Asks the system to fetch a record that will be [read](Self::read) soon, without waiting.
    pub fn will_read(&self, number: u64) {
        #[cfg(target_os = "linux")]
        if let Some(entry) = self.index.entry(number) {
            let (length, advice) =
                (std::num::NonZero::new(entry.frame_bytes as u64), rustix::fs::Advice::WillNeed);
            let _ =
                self.with_file(|file| Ok(rustix::fs::fadvise(file, entry.byte, length, advice)?));
        }
        #[cfg(not(target_os = "linux"))]
        let _ = number;
    }

    /// A way to read runs of records, which also works on a compressed file.
    pub fn stream(self: &Arc<Self>) -> RecordStream {
        RecordStream { file: Arc::clone(self), reader: None, next: 0 }
    }

    fn entry(&self, record: u64) -> Result<Entry, Error> {
        let missing =
            || Error::NoSuchRecord { path: self.path.clone(), record, records: self.records() };
        self.index.entry(record).ok_or_else(missing)
    }

    fn with_file(&self, call: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        match self.kept.get_or_init(|| KeptFile::open(&self.path)) {
            Some(KeptFile(file)) => call(file),
            None => call(&File::open(&self.path)?),
        }
    }

    /// Fills `buffer` from where `record` begins.
    fn read_at(&self, buffer: &mut [u8], record: u64) -> Result<(), Error> {
        let byte = self.index.offset(record);
        let outcome = self.with_file(|file| file.read_exact_at(buffer, byte));
        match outcome.as_ref().map_err(io::Error::kind) {
            Err(ErrorKind::UnexpectedEof) => Err(self.damaged(record, Damage::Changed)),
            _ => Ok(outcome.at(&self.path, "read")?),
        }
    }

    fn verify(&self, frame: &[u8], record: u64, entry: &Entry) -> Result<(), Error> {
        let outcome = match frame::length(frame) {
            None => Err(Damage::LengthChecksum),
            Some(length) if length != (frame.len() - OVERHEAD_BYTES) as u64 => Err(Damage::Changed),
            Some(_) => frame::verify_data(frame),
        };
        outcome.map_err(|damage| self.damaged(record, damage))?;
        self.verify_unchanged(frame, record, entry)
    }

    fn verify_unchanged(&self, frame: &[u8], record: u64, entry: &Entry) -> Result<(), Error> {
        let same =
            (frame.len(), frame::stated_checksum(frame)) == (entry.frame_bytes, entry.checksum);
        if same { Ok(()) } else { Err(self.damaged(record, Damage::Changed)) }
    }

    fn damaged(&self, record: u64, damage: Damage) -> Error {
        let at = Location { path: self.path.clone(), record, byte: self.index.offset(record) };
        Error::Damaged { at, damage }
    }
}

#[derive(Debug)]
struct KeptFile(File);

impl KeptFile {
    fn open(path: &Path) -> Option<Self> {
        let allowed = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 4;
        let kept = Self(File::open(path).ok()?);
        (KEPT_OPEN.fetch_add(1, Ordering::Relaxed) < allowed).then_some(kept)
    }
}

impl Drop for KeptFile {
    fn drop(&mut self) {
        KEPT_OPEN.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Reads runs of an [`IndexedFile`]'s records. In a compressed file it remembers its position,
/// so runs in rising order inflate the file once.
#[derive(Debug)]
pub struct RecordStream {
    file: Arc<IndexedFile>,
    reader: Option<Reader>,
    next: u64,
}

impl RecordStream {
    /// These records, verified, in memory.
    pub fn read(&mut self, records: Range<u64>) -> Result<RecordBlock, Error> {
        let file = Arc::clone(&self.file);
        let mut frames = Vec::new();
        if !records.is_empty() {
            file.entry(records.end - 1)?;
            let bytes =
                (file.index.offset(records.end) - file.index.offset(records.start)) as usize;
            if file.compression() == Compression::None {
                frames = vec![0; bytes];
                file.read_at(&mut frames, records.start)?;
                let mut rest = &frames[..];
                for record in records.clone() {
                    let entry = file.entry(record)?;
                    let (frame, after) = rest.split_at(entry.frame_bytes);
                    file.verify(frame, record, &entry)?;
                    rest = after;
                }
            } else {
                frames.reserve_exact(bytes);
                self.inflate(records.clone(), &mut frames)?;
            }
        }
        Ok(RecordBlock { file, records, frames })
    }

    fn inflate(&mut self, records: Range<u64>, frames: &mut Vec<u8>) -> Result<(), Error> {
        let file = &self.file;
        let (mut reader, next) = match self.reader.take() {
            Some(reader) if self.next <= records.start => (reader, self.next),
            _ => (Reader::with_options(&file.path, file.options.clone())?, 0),
        };
        for number in next..records.end {
            let record =
                reader.next_record()?.ok_or_else(|| file.damaged(number, Damage::Changed))?;
            file.verify_unchanged(record.frame, number, &file.entry(number)?)?;
            if number >= records.start {
                frames.extend_from_slice(record.frame);
            }
        }
        if records.end < file.records() {
            (self.reader, self.next) = (Some(reader), records.end);
        }
        Ok(())
    }
}

/// A run of verified records in memory.
#[derive(Debug)]
pub struct RecordBlock {
    file: Arc<IndexedFile>,
    records: Range<u64>,
    frames: Vec<u8>,
}

impl RecordBlock {
    /// The record with this number in its file, if it is in the block.
    pub fn get(&self, number: u64) -> Option<Record<'_>> {
        let entry = self.file.index.entry(number).filter(|_| self.records.contains(&number))?;
        let start = (entry.byte - self.file.index.offset(self.records.start)) as usize;
        let frame = &self.frames[start..start + entry.frame_bytes];
        Some(Record { frame, path: &self.file.path, number, byte: entry.byte })
    }
}
