//! Scattered ranges of an array's rows that are wanted together, as a batch's cells are.

use std::ops::Range;

use tallow_files::{Reads, Upcoming};

use super::Array;
use crate::Error;

/// The most that is decoded at once for the sake of later ranges in the same chunks.
const MOST_SHARED_BYTES: usize = 1 << 26;

/// How rows that are not encoded are reached.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    /// By read calls, which leave no trace in the process's memory.
    Read,
    /// Through the array's memory maps, if it [has any](Array::map).
    Mapped,
}

/// Ranges of rows that have been planned, and are read one at a time.
pub(crate) struct Fetch<'a> {
    array: &'a Array,
    wanted: Vec<Wanted>,
    pieces: Pieces<'a>,
    /// The bytes of the last range that lay in several chunks.
    assembled: Vec<u8>,
    /// The rows that were decoded last, and their bytes.
    decoded_rows: Range<usize>,
    decoded: Vec<u8>,
}

/// How one range of rows is read.
enum Wanted {
    /// From these of the pieces, one for each chunk that the rows lie in.
    InPlace(Range<usize>),
    /// By decoding the chunks of these rows.
    Decoded(Range<usize>),
}

/// The parts of chunks that can be used as they lie in their files.
enum Pieces<'a> {
    Mapped(Vec<&'a [u8]>),
    Read(Reads<'a>),
}

impl Array {
    /// Plans to read some ranges of rows, which must exist. Nothing is read yet.
    pub(crate) fn fetch(
        &self,
        ranges: impl Iterator<Item = Range<usize>>,
        access: Access,
    ) -> Fetch<'_> {
        if let Some(maps) = &self.maps
            && access == Access::Mapped
        {
            let (wanted, slices) = self.plan(ranges, |chunk, bytes| maps.get(chunk, bytes));
            Upcoming::find_pages(slices.iter().copied().map(Upcoming));
            return Fetch::new(self, wanted, Pieces::Mapped(slices));
        }
        let (wanted, requests) = self.plan(ranges, |chunk, bytes| self.in_file(chunk, bytes));
        Fetch::new(self, wanted, Pieces::Read(Reads::new(&requests)))
    }

    /// Decides how each range is read. `find` gives some bytes of a chunk, if they need no decoding.
    fn plan<P>(
        &self,
        ranges: impl Iterator<Item = Range<usize>>,
        find: impl Fn(usize, Range<usize>) -> Option<P>,
    ) -> (Vec<Wanted>, Vec<P>) {
        let mut wanted = Vec::with_capacity(ranges.size_hint().0);
        let mut pieces = Vec::new();
        'ranges: for rows in ranges {
            let first_piece = pieces.len();
            for (chunk, bytes) in self.pieces(rows.clone()) {
                let Some(piece) = find(chunk, bytes) else {
                    pieces.truncate(first_piece);
                    wanted.push(Wanted::Decoded(rows));
                    continue 'ranges;
                };
                pieces.push(piece);
            }
            wanted.push(Wanted::InPlace(first_piece..pieces.len()));
        }
        (wanted, pieces)
    }
}

impl<'a> Fetch<'a> {
    fn new(array: &'a Array, wanted: Vec<Wanted>, pieces: Pieces<'a>) -> Self {
        Self {
            array,
            wanted,
            pieces,
            assembled: Vec::new(),
            decoded_rows: 0..0,
            decoded: Vec::new(),
        }
    }

    /// The bytes of the range at a position among those that were asked for.
    pub(crate) fn get(&mut self, position: usize) -> Result<&[u8], Error> {
        let array = self.array;
        match &self.wanted[position] {
            Wanted::InPlace(pieces) if pieces.len() == 1 => {
                self.pieces.get(pieces.start).map_err(|cause| array.unreadable(cause))
            }
            Wanted::InPlace(pieces) => {
                self.assembled.clear();
                for piece in pieces.clone() {
                    let bytes = self.pieces.get(piece).map_err(|cause| array.unreadable(cause))?;
                    self.assembled.extend_from_slice(bytes);
                }
                Ok(&self.assembled)
            }
            Wanted::Decoded(rows) => self.decode(position, rows.clone()),
        }
    }

    /// The bytes of the range at `position`, which are decoded unless they came with an earlier range.
    fn decode(&mut self, position: usize, rows: Range<usize>) -> Result<&[u8], Error> {
        if rows.start < self.decoded_rows.start || rows.end > self.decoded_rows.end {
            let shared = rows.start..self.shared_end(position, &rows);
            // The old bytes are freed first, so that the two are never held together.
            self.decoded_rows = 0..0;
            self.decoded = Vec::new();
            self.decoded = self.array.decoded(shared.clone())?;
            self.decoded_rows = shared;
        }
        let row_bytes = self.array.row_bytes();
        let first_byte = (rows.start - self.decoded_rows.start) * row_bytes;
        Ok(&self.decoded[first_byte..][..rows.len() * row_bytes])
    }

    /// The row up to which to decode, so as to also cover the next ranges that lie in the same
    /// chunks as `rows`.
    fn shared_end(&self, position: usize, rows: &Range<usize>) -> usize {
        let chunk_rows = self.array.least_rows();
        let chunk_end = rows.end.div_ceil(chunk_rows).saturating_mul(chunk_rows);
        let limit = chunk_end.min(rows.start + MOST_SHARED_BYTES / self.array.row_bytes().max(1));
        let mut end = rows.end;
        for wanted in &self.wanted[position + 1..] {
            match wanted {
                Wanted::Decoded(later) if later.start >= rows.start && later.end <= limit => {
                    end = end.max(later.end);
                }
                _ => break,
            }
        }
        end
    }

    /// The first mapped piece of the range at a position, to prefetch. It is empty if there is none.
    pub(crate) fn mapped(&self, position: usize) -> &'a [u8] {
        match (self.wanted.get(position), &self.pieces) {
            (Some(Wanted::InPlace(pieces)), Pieces::Mapped(all)) if !pieces.is_empty() => {
                all[pieces.start]
            }
            _ => &[],
        }
    }
}

impl Pieces<'_> {
    fn get(&mut self, piece: usize) -> std::io::Result<&[u8]> {
        match self {
            Self::Mapped(all) => Ok(all[piece]),
            Self::Read(reads) => reads.get(piece),
        }
    }
}
