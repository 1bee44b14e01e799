//! Scattered ranges of an array's rows that are wanted together, as a batch's cells are.

use std::ops::Range;

use tallow_files::{Reads, StoredFile};

use super::Array;
use crate::Error;

pub(crate) struct Fetch<'a> {
    array: &'a Array,
    wanted: Vec<Wanted>,
    reads: Reads<'a>,
    assembled: Vec<u8>,
}

enum Wanted {
    /// By these of the reads, one for each chunk.
    InPlace(Range<usize>),
    /// By decoding the chunks of these rows.
    Decoded(Range<usize>),
}

impl Array {
    /// Reads nothing yet. The rows must exist.
    pub(crate) fn fetch(&self, ranges: impl Iterator<Item = Range<usize>>) -> Fetch<'_> {
        let mut requests = Vec::new();
        let plan = |rows: Range<usize>| {
            let before = requests.len();
            if self.is_plain && self.locate(rows.clone(), &mut requests).is_some() {
                return Wanted::InPlace(before..requests.len());
            }
            requests.truncate(before);
            Wanted::Decoded(rows)
        };
        let wanted = ranges.map(plan).collect();
        Fetch { array: self, wanted, reads: Reads::new(&requests), assembled: Vec::new() }
    }

    fn locate<'a>(
        &'a self,
        mut rows: Range<usize>,
        requests: &mut Vec<(&'a StoredFile, Range<u64>)>,
    ) -> Option<()> {
        while !rows.is_empty() {
            let (file, first_byte) = self.storage.plain_chunk(rows.start / self.chunk_rows)?;
            let skipped = rows.start % self.chunk_rows;
            let count = rows.len().min(self.chunk_rows - skipped);
            let byte_of = |row: usize| first_byte + (row * self.row_bytes()) as u64;
            requests.push((file, byte_of(skipped)..byte_of(skipped + count)));
            rows.start += count;
        }
        Some(())
    }
}

impl Fetch<'_> {
    /// The bytes of the range at a position among those that were asked for.
    pub(crate) fn get(&mut self, position: usize) -> Result<&[u8], Error> {
        let unreadable = |cause| self.array.invalid(format!("cannot read: {cause}"));
        match &self.wanted[position] {
            Wanted::InPlace(reads) if reads.len() == 1 => {
                return self.reads.get(reads.start).map_err(unreadable);
            }
            Wanted::InPlace(reads) => {
                self.assembled.clear();
                for read in reads.clone() {
                    self.assembled.extend_from_slice(self.reads.get(read).map_err(unreadable)?);
                }
            }
            Wanted::Decoded(rows) => self.assembled = self.array.bytes(rows.clone())?,
        }
        Ok(&self.assembled)
    }
}
