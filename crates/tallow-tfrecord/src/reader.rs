use std::fmt;
use std::path::{Path, PathBuf};

use derive_setters::Setters;
use tallow_files::PathContext;

use crate::frame::{self, HEADER_BYTES, OVERHEAD_BYTES};
use crate::source::Source;
use crate::{Compression, Damage, Error, Location, Record};

/// How a [`Reader`] treats what it finds.
#[derive(Clone, Debug, Setters)]
#[setters(prefix = "with_", strip_option)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The longest record that is read. Default 1 GiB.
    pub max_record_bytes: u64,
    /// Whether damage is skipped, up to the next sound record, and counted. Default false.
    pub skip_damage: bool,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self { max_record_bytes: 1 << 30, skip_damage: false }
    }
}

/// Reads a file's records in sequence.
pub struct Reader {
    path: PathBuf,
    source: Source,
    options: ReadOptions,
    records: u64,
    skipped_bytes: u64,
    /// Set once the compressed stream has failed, since nothing after that can be trusted.
    broken: Option<Damage>,
}

impl Reader {
    /// Opens a plain, gzip or zlib file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::with_options(path, ReadOptions::default())
    }

    /// [`open`](Self::open) with another limit, or skipping damage.
    pub fn with_options(path: impl AsRef<Path>, options: ReadOptions) -> Result<Self, Error> {
        let path = path.as_ref().to_owned();
        let source = Source::open(&path)?;
        Ok(Self { path, source, options, records: 0, skipped_bytes: 0, broken: None })
    }

    /// The next record, verified, or `None` at the file's proper end.
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>, Error> {
        let frame_bytes = loop {
            match self.next_frame() {
                Ok(Some(bytes)) => break bytes,
                Ok(None) => return Ok(None),
                Err(Error::Damaged { damage, .. })
                    if self.options.skip_damage && !matches!(damage, Damage::OtherKind { .. }) =>
                {
                    if self.source.unread().is_empty() {
                        return Ok(None);
                    }
                    self.skip_to_next_header();
                }
                Err(error) => return Err(error),
            }
        };
        let number = self.records;
        let byte = self.source.offset;
        self.records += 1;
        Ok(Some(Record { frame: self.source.take(frame_bytes), path: &self.path, number, byte }))
    }

    /// How the file is compressed.
    pub fn compression(&self) -> Compression {
        self.source.compression
    }

    /// The damaged bytes skipped so far, after inflating.
    pub fn skipped_bytes(&self) -> u64 {
        self.skipped_bytes
    }

    /// Why the compressed stream ended early, if it did. What followed cannot be inflated, so
    /// it is lost beyond [`skipped_bytes`](Self::skipped_bytes).
    pub fn broken_stream(&self) -> Option<&Damage> {
        self.broken.as_ref()
    }

    /// The length of the sound frame that the unread bytes begin with.
    fn next_frame(&mut self) -> Result<Option<usize>, Error> {
        // The first read takes enough bytes to tell what a wrong file is.
        let wanted = if self.source.offset == 0 { 256 } else { 1 };
        if self.fill(wanted)? == 0 {
            return match &self.broken {
                Some(damage) => Err(self.damaged(damage.clone())),
                None => Ok(None),
            };
        }
        self.require(HEADER_BYTES)?;
        let Some(length) = frame::length(self.source.unread()) else {
            return Err(self.damaged(Damage::LengthChecksum));
        };
        let needed = length.saturating_add(OVERHEAD_BYTES as u64);
        let left = self.source.total_bytes.map(|total| total.saturating_sub(self.source.offset));
        if let Some(found) = left.filter(|&left| left < needed) {
            return Err(self.damaged(Damage::Cut { needed, found }));
        }
        if length > self.options.max_record_bytes {
            let limit = self.options.max_record_bytes;
            return Err(Error::TooLong { at: self.location(), length, limit });
        }
        self.require(needed as usize)?;
        frame::verify_data(&self.source.unread()[..needed as usize])
            .map_err(|damage| self.damaged(damage))?;
        Ok(Some(needed as usize))
    }

    fn require(&mut self, needed: usize) -> Result<(), Error> {
        let found = self.fill(needed)?;
        if found >= needed {
            return Ok(());
        }
        let cut = Damage::Cut { needed: needed as u64, found: found as u64 };
        Err(self.damaged(self.broken.clone().unwrap_or(cut)))
    }

    fn fill(&mut self, wanted: usize) -> Result<usize, Error> {
        if self.broken.is_none() {
            match self.source.fill(wanted) {
                // The inflater's own errors carry no number from the system.
                Err(cause) if cause.raw_os_error().is_none() => {
                    self.broken = Some(Damage::Stream { cause: cause.to_string() });
                }
                outcome => outcome.at(&self.path, "read")?,
            }
        }
        Ok(self.source.unread().len())
    }

    /// Even a sound header's length is not followed: in a file that was cut and then appended
    /// to, it would lead past whole records.
    fn skip_to_next_header(&mut self) {
        let windows = self.source.unread().windows(HEADER_BYTES).skip(1);
        let skip = 1 + windows.take_while(|bytes| frame::length(bytes).is_none()).count();
        self.source.take(skip);
        self.skipped_bytes += skip as u64;
    }

    /// A file that does not begin with a record is reported as its own kind, if that can be told.
    fn damaged(&self, mut damage: Damage) -> Error {
        let head = self.source.unread();
        if self.source.offset == 0
            && !head.is_empty()
            && frame::length(head).is_none()
            && let Some(kind) = tallow_files::identify(head)
        {
            damage = Damage::OtherKind { kind };
        }
        Error::Damaged { at: self.location(), damage }
    }

    fn location(&self) -> Location {
        Location { path: self.path.clone(), record: self.records, byte: self.source.offset }
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Reader").field("at", &self.location()).finish_non_exhaustive()
    }
}
