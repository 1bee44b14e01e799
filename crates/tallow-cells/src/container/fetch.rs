//! Scattered ranges of an array's rows that are wanted together, as a batch's cells are.

use std::ops::Range;

use tallow_files::{Bytes, Reads, StoredFile};

use super::Array;
use crate::Error;

/// A process may have only so many maps.
const MOST_MAPS: usize = 256;
/// The most that is decoded at once for the sake of later ranges in the same chunks.
const MOST_SHARED_BYTES: usize = 1 << 26;

/// How plain rows are reached.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    /// By read calls, which leave no trace in the process's memory.
    Read,
    /// Through the array's memory maps, if it [has any](Array::map).
    Mapped,
}

#[derive(Default)]
pub(super) struct Maps {
    files: Vec<Bytes>,
    /// Each chunk's file, and its first byte there.
    chunks: Vec<(usize, usize)>,
}

pub(crate) struct Fetch<'a> {
    array: &'a Array,
    wanted: Vec<Wanted>,
    pieces: Pieces<'a>,
    assembled: Vec<u8>,
    /// The rows that were decoded last, and their bytes.
    decoded: (Range<usize>, Vec<u8>),
}

enum Wanted {
    /// These of the pieces, one in each chunk.
    InPlace(Range<usize>),
    /// By decoding the chunks of these rows.
    Decoded(Range<usize>),
}

enum Pieces<'a> {
    Mapped(Vec<&'a [u8]>),
    Read(Reads<'a>),
}

impl Array {
    /// Maps a plain array's files, if that can be done.
    pub(crate) fn map(&mut self) {
        self.maps = self.is_plain.then(|| self.maps_of_chunks()).flatten();
    }

    fn maps_of_chunks(&self) -> Option<Maps> {
        let mut maps = Maps::default();
        let mut last = None::<&StoredFile>;
        for number in 0..self.rows().div_ceil(self.chunk_rows) {
            let (file, first_byte) = self.storage.plain_chunk(number)?;
            if !last.replace(file).is_some_and(|last| std::ptr::eq(last, file)) {
                maps.files
                    .push(file.lend(0..file.size()).ok().filter(|_| maps.files.len() < MOST_MAPS)?);
            }
            maps.chunks.push((maps.files.len() - 1, first_byte as usize));
        }
        Some(maps)
    }

    /// Reads nothing yet. The rows must exist.
    pub(crate) fn fetch(
        &self,
        ranges: impl Iterator<Item = Range<usize>>,
        access: Access,
    ) -> Fetch<'_> {
        let (wanted, pieces) = match self.maps.as_ref().filter(|_| access == Access::Mapped) {
            Some(maps) => {
                let (wanted, pieces) = self.plan(ranges, |chunk, bytes| {
                    let (file, first) = maps.chunks[chunk];
                    maps.files[file].get(first + bytes.start..first + bytes.end)
                });
                (wanted, Pieces::Mapped(pieces))
            }
            None => {
                let (wanted, requests) = self.plan(ranges, |chunk, bytes| {
                    let (file, first) =
                        self.is_plain.then(|| self.storage.plain_chunk(chunk))??;
                    Some((file, first + bytes.start as u64..first + bytes.end as u64))
                });
                (wanted, Pieces::Read(Reads::new(&requests)))
            }
        };
        Fetch { array: self, wanted, pieces, assembled: Vec::new(), decoded: Default::default() }
    }

    /// `piece` finds some bytes of a chunk, if they lie in a file as they are.
    fn plan<P>(
        &self,
        ranges: impl Iterator<Item = Range<usize>>,
        piece: impl Fn(usize, Range<usize>) -> Option<P>,
    ) -> (Vec<Wanted>, Vec<P>) {
        let row_bytes = self.row_bytes();
        let mut pieces = Vec::new();
        let plan = |rows: Range<usize>| {
            let before = pieces.len();
            let mut next = rows.start;
            while next < rows.end {
                let skipped = next % self.chunk_rows;
                let count = (rows.end - next).min(self.chunk_rows - skipped);
                let Some(piece) = piece(
                    next / self.chunk_rows,
                    skipped * row_bytes..(skipped + count) * row_bytes,
                ) else {
                    pieces.truncate(before);
                    return Wanted::Decoded(rows);
                };
                pieces.push(piece);
                next += count;
            }
            Wanted::InPlace(before..pieces.len())
        };
        (ranges.map(plan).collect(), pieces)
    }
}

impl<'a> Fetch<'a> {
    /// The bytes of the range at a position among those that were asked for.
    pub(crate) fn get(&mut self, position: usize) -> Result<&[u8], Error> {
        let unreadable = |cause| self.array.invalid(format!("cannot read: {cause}"));
        match &self.wanted[position] {
            Wanted::InPlace(pieces) if pieces.len() == 1 => {
                return self.pieces.get(pieces.start).map_err(unreadable);
            }
            Wanted::InPlace(pieces) => {
                self.assembled.clear();
                for piece in pieces.clone() {
                    self.assembled.extend_from_slice(self.pieces.get(piece).map_err(unreadable)?);
                }
            }
            Wanted::Decoded(rows) => return self.decode(position, rows.clone()),
        }
        Ok(&self.assembled)
    }

    fn decode(&mut self, position: usize, rows: Range<usize>) -> Result<&[u8], Error> {
        let row_bytes = self.array.row_bytes();
        if rows.start < self.decoded.0.start || rows.end > self.decoded.0.end {
            let shared = rows.start..self.shared_end(position, &rows);
            self.decoded = Default::default();
            self.decoded = (shared.clone(), self.array.decoded(shared)?);
        }
        let (held, bytes) = &self.decoded;
        Ok(&bytes[(rows.start - held.start) * row_bytes..][..rows.len() * row_bytes])
    }

    /// Where the ranges end that follow one, and need no chunk that it does not.
    fn shared_end(&self, position: usize, rows: &Range<usize>) -> usize {
        let of_chunk =
            rows.end.div_ceil(self.array.least_rows()).saturating_mul(self.array.least_rows());
        let last = of_chunk.min(rows.start + MOST_SHARED_BYTES / self.array.row_bytes().max(1));
        let ends = self.wanted[position + 1..].iter().map_while(|wanted| match wanted {
            Wanted::Decoded(later) if later.start >= rows.start && later.end <= last => {
                Some(later.end)
            }
            _ => None,
        });
        ends.fold(rows.end, usize::max)
    }

    /// The mapped memory that a range begins with, if there is such a range and any.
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
