//! A file's bytes: mapped while a budget lasts, and otherwise read.
//!
//! A map spares a system call a row, but its page tables grow with the file.

use std::borrow::Cow;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use tallow_files::{Bytes, Hold, PathContext, Pattern, StoredFile};
use xxhash_rust::xxh3::Xxh3;

use crate::Error;

const EXCERPTS: u64 = 4;
const EXCERPT_BYTES: u64 = 1024;

/// The bytes that may still be mapped.
#[derive(Debug)]
pub(crate) struct MapBudget(AtomicU64);

impl MapBudget {
    pub(crate) fn new(bytes: u64) -> Self {
        Self(bytes.into())
    }

    fn take(&self, bytes: u64) -> bool {
        let less = |left: u64| left.checked_sub(bytes.max(1));
        self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, less).is_ok()
    }
}

#[derive(Debug)]
pub(crate) struct Blob {
    file: StoredFile,
    map: Option<Bytes>,
}

impl Blob {
    /// For ids or their mask, of which a row takes a few KiB.
    pub(crate) fn new(file: StoredFile, budget: &MapBudget) -> Self {
        Self::with_pattern(file, Pattern::Scattered, budget)
    }

    /// For an index or a table, which is small and is searched.
    pub(crate) fn index(file: StoredFile, budget: &MapBudget) -> Self {
        Self::with_pattern(file, Pattern::Dense, budget)
    }

    fn with_pattern(file: StoredFile, pattern: Pattern, budget: &MapBudget) -> Self {
        let map = if budget.take(file.size()) { file.lend_if_room(pattern) } else { None };
        Self { file, map }
    }

    /// Fails if it is mapped and has changed. A read call finds that out by itself.
    pub(crate) fn check_unchanged(&self) -> Result<(), Error> {
        Ok(self.map.as_ref().map_or(Ok(()), Bytes::check_unchanged)?)
    }

    pub(crate) fn path(&self) -> &Path {
        self.file.path()
    }

    pub(crate) fn size(&self) -> u64 {
        self.file.size()
    }

    pub(crate) fn invalid(&self, cause: impl Into<String>) -> Error {
        Error::invalid(self.path(), cause)
    }

    pub(crate) fn mapped(&self, range: Range<u64>) -> Option<&[u8]> {
        self.map.as_ref()?.get(range.start as usize..range.end as usize)
    }

    pub(crate) fn in_memory<'a>(&'a self, range: Range<u64>, hold: &'a Hold) -> Option<&'a [u8]> {
        self.mapped(range.clone()).or_else(|| hold.get(&self.file, range))
    }

    pub(crate) fn bytes(&self, range: Range<u64>) -> Result<Cow<'_, [u8]>, Error> {
        match self.mapped(range.clone()) {
            Some(bytes) => Ok(bytes.into()),
            None => self.read(range).map(Cow::Owned),
        }
    }

    /// As [`bytes`](Self::bytes), with no copy if `hold` has them.
    pub(crate) fn held_or_read<'a>(
        &'a self,
        range: Range<u64>,
        hold: &'a Hold,
    ) -> Result<Cow<'a, [u8]>, Error> {
        match hold.read(&self.file, range.clone()) {
            Some(bytes) => Ok(bytes.into()),
            None => self.bytes(range),
        }
    }

    pub(crate) fn array<const N: usize>(&self, first_byte: u64) -> Result<[u8; N], Error> {
        let bytes = self.bytes(first_byte..first_byte + N as u64)?;
        Ok(std::array::from_fn(|at| bytes[at]))
    }

    pub(crate) fn will_read(&self, range: Range<u64>, hold: &mut Hold) {
        hold.add(&self.file, range);
    }

    /// A hash of the size and of a few excerpts, the first and last bytes among them.
    pub(crate) fn fingerprint(&self) -> Result<u64, Error> {
        ask_for_excerpts(&self.file);
        let mut hash = Xxh3::with_seed(self.size());
        for excerpt in excerpts(self.size()) {
            hash.update(&self.read(excerpt)?);
        }
        Ok(hash.digest())
    }

    fn read(&self, range: Range<u64>) -> Result<Vec<u8>, Error> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        match self.file.read_at(range.start, &mut bytes) {
            Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => {
                Err(self.invalid(format!("it is cut short: it ends before byte {}", range.end)))
            }
            outcome => Ok(outcome.at(self.path(), "read").map(|()| bytes)?),
        }
    }
}

/// From object storage, all that a fingerprint needs then comes in one round trip.
pub(crate) fn ask_for_excerpts(file: &StoredFile) {
    if file.is_remote() {
        excerpts(file.size()).for_each(|excerpt| file.will_read(excerpt));
    }
}

fn excerpts(file_bytes: u64) -> impl Iterator<Item = Range<u64>> {
    let length = file_bytes.min(EXCERPT_BYTES);
    let start_of = move |excerpt| (file_bytes - length) * excerpt / (EXCERPTS - 1);
    (0..EXCERPTS).map(start_of).map(move |start| start..start + length)
}
