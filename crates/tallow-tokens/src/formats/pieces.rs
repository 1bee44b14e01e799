//! Ids in one array that was cut into several files at any byte, as Pythia's `.bin` is.

use std::ops::Range;
use std::path::{Path, PathBuf};

use tallow_files::{Hold, StoredFile, Upcoming};
use tallow_loader::Fingerprint;

use super::array::no_id;
use super::contents::Ids;
use crate::blob::{Blob, MapBudget};
use crate::{Dtype, Error};

#[derive(Debug)]
pub(super) struct Pieces {
    blobs: Vec<Blob>,
    /// Each piece's first byte, and last the total.
    starts: Vec<u64>,
    dtype: Dtype,
    fingerprint: u64,
}

impl Pieces {
    /// There is at least one path.
    pub(super) fn open(paths: &[PathBuf], dtype: Dtype, budget: &MapBudget) -> Result<Self, Error> {
        let mut blobs = Vec::new();
        let mut starts = vec![0];
        let mut fingerprint = Fingerprint::new();
        for path in paths {
            let blob = Blob::new(StoredFile::among_many(path)?, budget);
            starts.push(starts[blobs.len()] + blob.size());
            fingerprint = fingerprint.number(blob.fingerprint()?);
            blobs.push(blob);
        }
        Ok(Self { blobs, starts, dtype, fingerprint: fingerprint.finish() })
    }

    pub(super) fn bytes(&self) -> u64 {
        self.starts[self.blobs.len()]
    }

    /// The pieces that hold some tokens, each with its own range of bytes.
    fn locate(&self, tokens: Range<u64>) -> impl Iterator<Item = (&Blob, Range<u64>)> {
        let start = tokens.start * self.dtype.bytes();
        let end = tokens.end * self.dtype.bytes();
        let first = self.starts[1..].partition_point(|&piece_end| piece_end <= start);
        let pieces = (first..self.blobs.len()).take_while(move |&piece| self.starts[piece] < end);
        pieces.map(move |piece| {
            let own = |byte: u64| {
                byte.clamp(self.starts[piece], self.starts[piece + 1]) - self.starts[piece]
            };
            (&self.blobs[piece], own(start)..own(end))
        })
    }
}

impl Ids for Pieces {
    fn check_unchanged(&self) -> Result<(), Error> {
        self.blobs.iter().try_for_each(Blob::check_unchanged)
    }

    fn path(&self) -> &Path {
        self.blobs[0].path()
    }

    fn dtype(&self) -> Dtype {
        self.dtype
    }

    fn tokens(&self) -> u64 {
        self.bytes() / self.dtype.bytes()
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    fn append(
        &self,
        tokens: Range<u64>,
        hold: &Hold,
        upcoming: &mut Upcoming<'_>,
        ids: &mut Vec<u32>,
    ) -> Result<(), Error> {
        let mut bytes = Vec::new();
        for (blob, own) in self.locate(tokens.clone()) {
            bytes.extend_from_slice(&blob.held_or_read(own, hold)?);
        }
        self.dtype.decode(&bytes, upcoming, ids).map_err(|found| no_id(self, tokens.start, found))
    }

    fn will_read(&self, tokens: Range<u64>, hold: &mut Hold) {
        for (blob, own) in self.locate(tokens) {
            blob.will_read(own, hold);
        }
    }
}
