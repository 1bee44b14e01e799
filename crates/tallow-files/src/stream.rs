use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use crate::remote::{self, Object};
use crate::{Entry, Error, PathContext, identify, is_url};

/// An object is asked for ahead in steps that grow to this, so that a look at its start fetches little.
const LONGEST_STEP_BYTES: u64 = 2 << 20;
const STEPS_AHEAD: u64 = 4;

/// A file or a pipe that is read from its start, with no buffer.
#[derive(Debug)]
pub struct FileStream {
    source: Source,
    size: Option<u64>,
}

#[derive(Debug)]
enum Source {
    File(File),
    /// An object, and the position of the next read in it.
    Object(Object, u64),
}

impl FileStream {
    /// Opens it.
    pub fn open(path: &Path) -> Result<Self, Error> {
        if is_url(path) {
            let object = remote::open(path)?;
            return Ok(Self { size: Some(object.size()), source: Source::Object(object, 0) });
        }
        let file = File::open(path).at(path, "open")?;
        let size = Entry::of(&file.metadata().at(path, "read")?).size();
        Ok(Self { source: Source::File(file), size })
    }

    /// Its size in bytes, unless it is a pipe.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    /// Its next bytes: `most`, or all that are left.
    pub fn head(&mut self, most: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.size.unwrap_or(0).min(most) as usize);
        match &self.source {
            Source::File(file) => file.take(most).read_to_end(&mut bytes)?,
            Source::Object(..) => self.take(most).read_to_end(&mut bytes)?,
        };
        Ok(bytes)
    }
}

impl Read for FileStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (object, position) = match &mut self.source {
            Source::File(file) => return file.read(buffer),
            Source::Object(object, position) => (object, position),
        };
        let length = object.size().saturating_sub(*position).min(buffer.len() as u64);
        if length == 0 {
            return Ok(0);
        }
        let end = *position + length;
        let step = (end.next_power_of_two() / STEPS_AHEAD).clamp(1, LONGEST_STEP_BYTES);
        object.will_read(*position..(end + STEPS_AHEAD * step).next_multiple_of(step));
        object.read_at(*position, &mut buffer[..length as usize])?;
        *position = end;
        Ok(length as usize)
    }
}

impl Seek for FileStream {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let (object, position) = match &mut self.source {
            Source::File(file) => return file.seek(to),
            Source::Object(object, position) => (object, position),
        };
        let moved = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(offset) => object.size().checked_add_signed(offset),
            SeekFrom::Current(offset) => position.checked_add_signed(offset),
        };
        *position = moved.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(*position)
    }
}

/// [`identify()`] on a file's first bytes.
pub fn identify_file(path: &Path) -> Option<&'static str> {
    identify(&FileStream::open(path).ok()?.head(256).ok()?)
}
