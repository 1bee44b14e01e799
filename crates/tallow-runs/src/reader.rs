use std::fs::File;
use std::io::{BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};

use tallow_files::{Format, PathContext};

use crate::entry::{POINTS, RecentKeys};
use crate::frame::{self, FORMAT, HEADER_BYTES};
use crate::{Entry, Error};

/// A journal's entries, as far as it was written when it was opened.
///
/// An entry that a crash cut short, or that is still being written, ends the iteration quietly.
/// Damage is an [`Error::Damaged`], after which the iteration goes on with the next sound entry.
#[derive(Debug)]
pub struct Entries {
    path: PathBuf,
    file: BufReader<File>,
    /// Where `file` stands.
    position: u64,
    offset: u64,
    end: u64,
    frame: Vec<u8>,
    recent_keys: RecentKeys,
}

enum Found {
    Entry(Entry),
    /// A sound header whose entry passes the end of the file, or too few bytes for a header.
    Cut,
    Unsound,
}

impl Entries {
    pub(crate) fn open(path: &Path, offset: u64) -> Result<Self, Error> {
        let file = File::open(path).at(path, "open")?;
        let mut end = file.metadata().at(path, "read")?.len();
        let mut head = Vec::new();
        (&file).take(256).read_to_end(&mut head).at(path, "read")?;
        let mut offset = offset.max(Format::HEADER_BYTES as u64);
        if head.len() < Format::HEADER_BYTES && FORMAT.header().starts_with(&head) {
            offset = 0;
            end = 0;
        } else {
            FORMAT.check_header(path, &head)?;
        }
        let position = head.len() as u64;
        Ok(Self {
            path: path.into(),
            file: BufReader::new(file),
            position,
            offset,
            end,
            frame: Vec::new(),
            recent_keys: RecentKeys::default(),
        })
    }

    /// Where the next entry begins, for [`RunInfo::entries_from`](crate::RunInfo::entries_from).
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The journal's length when it was opened.
    pub fn journal_bytes(&self) -> u64 {
        self.end
    }

    /// The checksum of the entry that ends at an offset, which tells a true copy of this journal from
    /// one that has diverged. `None` if the journal is shorter.
    pub fn checksum_before(&mut self, offset: u64) -> Result<Option<u32>, Error> {
        let Some(start) = offset.checked_sub(size_of::<u32>() as u64) else { return Ok(None) };
        self.read(start, size_of::<u32>())?;
        Ok(self.frame.first_chunk().copied().map(u32::from_le_bytes))
    }

    /// Leaves out what was written after an earlier reading reached `offset`.
    pub(crate) fn until(mut self, offset: u64) -> Self {
        self.end = self.end.min(offset);
        self
    }

    /// Waits until all that this iterator will give is on the disk, safe from a power cut.
    pub fn make_durable(&self) -> Result<(), Error> {
        // What cannot be written, such as a SquashFS image, has nothing to sync.
        let cannot_sync = [ErrorKind::ReadOnlyFilesystem, ErrorKind::InvalidInput];
        match self.file.get_ref().sync_data() {
            Err(cause) if cannot_sync.contains(&cause.kind()) => Ok(()),
            outcome => Ok(outcome.at(&self.path, "sync")?),
        }
    }

    /// The entry that takes up the file's last `frame_bytes`, if there is one.
    pub(crate) fn at_tail(&mut self, frame_bytes: usize) -> Result<Option<Entry>, Error> {
        Ok(match self.find_at(self.end.saturating_sub(frame_bytes as u64))? {
            Found::Entry(entry) if self.frame.len() == frame_bytes => Some(entry),
            _ => None,
        })
    }

    /// Moves past the entries of points that come next, reading only their headers.
    pub(crate) fn skip_points(&mut self) -> Result<(), Error> {
        while self.read(self.offset, HEADER_BYTES + 1)? && self.frame[HEADER_BYTES] == POINTS {
            match frame::length(&self.frame) {
                Some(length) if length as u64 <= self.end - self.offset => {
                    self.offset += length as u64;
                }
                _ => break,
            }
        }
        Ok(())
    }

    fn find_at(&mut self, offset: u64) -> Result<Found, Error> {
        if !self.read(offset, HEADER_BYTES)? {
            return Ok(Found::Cut);
        }
        let Some(length) = frame::length(&self.frame) else { return Ok(Found::Unsound) };
        if !self.read(offset, length)? {
            return Ok(Found::Cut);
        }
        Ok(Entry::decode(&self.frame, &mut self.recent_keys).map_or(Found::Unsound, Found::Entry))
    }

    /// False if the file ends before `length` bytes.
    fn read(&mut self, offset: u64, length: usize) -> Result<bool, Error> {
        self.frame.clear();
        if length as u64 > self.end.saturating_sub(offset) {
            return Ok(false);
        }
        self.file.seek_relative(offset as i64 - self.position as i64).at(&self.path, "read")?;
        (&mut self.file).take(length as u64).read_to_end(&mut self.frame).at(&self.path, "read")?;
        self.position = offset + self.frame.len() as u64;
        Ok(self.frame.len() == length)
    }

    fn advance(&mut self) -> Result<Option<Entry>, Error> {
        let byte = self.offset;
        let is_cut = match self.find_at(byte)? {
            Found::Entry(entry) => {
                self.offset += self.frame.len() as u64;
                return Ok(Some(entry));
            }
            // A cut entry is the journal's end, unless a whole entry follows: then bytes are missing.
            Found::Cut => true,
            Found::Unsound => false,
        };
        let mut next = byte;
        let mut only_zeros = true;
        while next < self.end && !matches!(self.find_at(next)?, Found::Entry(_)) {
            only_zeros &= self.frame.iter().all(|&byte| byte == 0);
            next += 1;
        }
        // A power cut can leave a file longer than what reached the disk, filled with zeros.
        if (is_cut || only_zeros) && next >= self.end {
            return Ok(None);
        }
        self.offset = next;
        Err(Error::Damaged { path: self.path.clone(), byte, length: next - byte })
    }
}

impl Iterator for Entries {
    type Item = Result<Entry, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let item = self.advance().transpose();
        if !matches!(item, Some(Ok(_) | Err(Error::Damaged { .. }))) {
            self.end = self.offset;
        }
        item
    }
}
