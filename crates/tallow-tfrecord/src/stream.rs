use std::ops::Range;
use std::sync::Arc;

use tallow_files::Bytes;

use crate::{Compression, Damage, Error, IndexedFile, Reader, Record};

impl IndexedFile {
    /// A way to read runs of records, which also works on a compressed file.
    pub fn stream(self: &Arc<Self>) -> RecordStream {
        RecordStream { file: Arc::clone(self), reader: None, next: 0 }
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
        let frames = match records.clone().last() {
            None => Vec::new().into(),
            Some(last) => {
                let bytes =
                    self.file.bytes_before(records.start)..self.file.entry(last)?.bytes().end;
                match self.file.compression() {
                    Compression::None => self.read_plain(records.clone(), bytes)?,
                    _ => self.inflate(records.clone(), bytes.end - bytes.start)?,
                }
            }
        };
        Ok(RecordBlock { file: Arc::clone(&self.file), records, frames })
    }

    fn read_plain(&self, records: Range<u64>, bytes: Range<u64>) -> Result<Bytes, Error> {
        let file = &self.file;
        let frames =
            file.file.read(bytes).map_err(|cause| file.unreadable(records.start, cause))?;
        let mut rest = &*frames;
        for record in records {
            let entry = file.entry(record)?;
            let (frame, after) = rest.split_at(entry.frame_bytes);
            file.verify(frame, record, &entry)?;
            rest = after;
        }
        Ok(frames)
    }

    fn inflate(&mut self, records: Range<u64>, bytes: u64) -> Result<Bytes, Error> {
        let mut frames = Vec::new();
        // An index may claim more than the file inflates to.
        let _ = frames.try_reserve_exact(bytes as usize);
        let file = &self.file;
        let (mut reader, next) = match self.reader.take() {
            Some(reader) if self.next <= records.start => (reader, self.next),
            _ => (Reader::with_options(file.path(), file.options.clone())?, 0),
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
            self.reader = Some(reader);
            self.next = records.end;
        }
        Ok(frames.into())
    }
}

/// A run of verified records in memory.
#[derive(Debug)]
pub struct RecordBlock {
    file: Arc<IndexedFile>,
    records: Range<u64>,
    frames: Bytes,
}

impl RecordBlock {
    /// The record with this number in its file, if it is in the block.
    pub fn get(&self, number: u64) -> Option<Record<'_>> {
        if !self.records.contains(&number) {
            return None;
        }
        let entry = self.file.entry(number).ok()?;
        let start = (entry.byte - self.file.bytes_before(self.records.start)) as usize;
        let frame = &self.frames[start..start + entry.frame_bytes];
        Some(Record { frame, path: self.file.path(), number, byte: entry.byte })
    }
}
