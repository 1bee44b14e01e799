use std::ops::{Deref, Range};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::PathBuf;

use memmap2::Mmap;

use crate::map::Mapping;
use crate::{Error, PathContext};

/// Bytes that a [`StoredFile`](crate::StoredFile) has read or lent.
#[derive(Debug)]
pub struct Bytes(pub(crate) Memory);

#[derive(Debug)]
pub(crate) enum Memory {
    Owned(Vec<u8>),
    /// A copy in memory that belongs to no file.
    Anonymous(Mmap),
    /// The map of the file at this path.
    Lent(Mapping, PathBuf),
}

impl Bytes {
    /// Asks for lent bytes that will be used soon, without waiting for them.
    pub fn will_read(&self, bytes: Range<usize>) {
        if let Memory::Lent(map, _) = &self.0 {
            map.will_read(bytes);
        }
    }

    /// Fails if the bytes are lent from a file that has since been truncated or written to. Call it
    /// after reading them, and before anything that was read is handed on. It takes one system
    /// call.
    pub fn check_unchanged(&self) -> Result<(), Error> {
        match &self.0 {
            Memory::Lent(map, path) => map.check_unchanged().at(path, "read"),
            _ => Ok(()),
        }
    }

    /// Runs `read` between two [checks](Self::check_unchanged). This is for a reader that trusts
    /// bytes that it has verified earlier, and may panic on others.
    pub fn while_unchanged<T>(&self, read: impl FnOnce() -> T) -> Result<T, Error> {
        self.check_unchanged()?;
        let outcome = catch_unwind(AssertUnwindSafe(read));
        self.check_unchanged()?;
        Ok(outcome.unwrap_or_else(|panic| resume_unwind(panic)))
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Memory::Owned(bytes))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.0 {
            Memory::Owned(bytes) => bytes,
            Memory::Anonymous(map) => map,
            Memory::Lent(map, _) => map,
        }
    }
}
