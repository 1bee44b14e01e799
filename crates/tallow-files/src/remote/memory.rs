//! The pieces of objects that are in memory or on their way: those that a reader holds, and the
//! latest of the others.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, OnceLock, Weak};

use super::buffer::Buffer;
use super::disk::PAGE_BYTES;
use super::fault::Fault;

/// The most that one request fetches, so that a long read is several at once.
const LONGEST_PIECE_BYTES: u64 = 8 << 20;
const FIRST_SWEEP: usize = 1024;

/// Bytes of one object, which any number of readers wait for.
pub(crate) struct Piece {
    pub(super) object: u128,
    pub(super) bytes: Range<u64>,
    pub(super) outcome: OnceLock<Result<Buffer, Fault>>,
}

impl Piece {
    pub(super) fn arrived(&self, bytes: Range<u64>) -> Option<&[u8]> {
        let buffer = self.outcome.get()?.as_ref().ok()?;
        let start = bytes.start.checked_sub(self.bytes.start)?;
        buffer.get(start as usize..(start + bytes.end - bytes.start) as usize)
    }

    /// Whether this piece is a neighbouring block that shares at most one page with `bytes`. That
    /// page is not worth holding the whole piece for.
    pub(super) fn only_borders(&self, bytes: &Range<u64>) -> bool {
        let shared = self.bytes.end.min(bytes.end) - self.bytes.start.max(bytes.start);
        shared <= PAGE_BYTES && self.bytes.end - self.bytes.start > 8 * PAGE_BYTES
    }
}

/// An object's identity, and a piece's first byte.
type PieceKey = (u128, u64);

/// Whether the cache or the caller keeps a new piece alive.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keeper {
    /// The cache keeps it until newer pieces push it out.
    Memory,
    /// It lives until the caller drops it.
    Caller,
}

pub(super) struct Memory {
    /// No two live pieces overlap.
    pieces: BTreeMap<PieceKey, Weak<Piece>>,
    /// At this many entries, those of pieces that have been freed are removed.
    sweep_at: usize,
    /// The oldest first.
    kept: VecDeque<Arc<Piece>>,
    kept_bytes: u64,
    limit_bytes: u64,
}

impl Memory {
    pub(super) fn new(limit_bytes: u64) -> Self {
        Self {
            pieces: BTreeMap::new(),
            sweep_at: FIRST_SWEEP,
            kept: VecDeque::new(),
            kept_bytes: 0,
            limit_bytes,
        }
    }

    /// The pieces that cover some bytes, in order. `load` is given each that is new.
    pub(super) fn cover(
        &mut self,
        object: u128,
        bytes: Range<u64>,
        keeper: Keeper,
        mut load: impl FnMut(&Arc<Piece>),
    ) -> Vec<Arc<Piece>> {
        let mut pieces = Vec::new();
        let mut next = bytes.start;
        while next < bytes.end {
            let piece = self.holding(object, next).unwrap_or_else(|| {
                let piece = self.add(object, next..bytes.end);
                load(&piece);
                if keeper == Keeper::Memory {
                    self.keep(Arc::clone(&piece));
                }
                piece
            });
            next = piece.bytes.end;
            pieces.push(piece);
        }
        pieces
    }

    /// The piece that holds this byte. A failed piece is forgotten, so that a later read tries again.
    pub(super) fn holding(&mut self, object: u128, byte: u64) -> Option<Arc<Piece>> {
        let (&key, piece) = self.pieces.range((object, 0)..=(object, byte)).next_back()?;
        let piece = piece.upgrade().filter(|piece| !matches!(piece.outcome.get(), Some(Err(_))));
        if piece.is_none() {
            self.pieces.remove(&key);
        }
        piece.filter(|piece| piece.bytes.contains(&byte))
    }

    /// Adds a piece that begins at the start of `bytes`, and ends before any other piece begins.
    fn add(&mut self, object: u128, bytes: Range<u64>) -> Arc<Piece> {
        let key = (object, bytes.start);
        let limit = (object, bytes.end.min(bytes.start + LONGEST_PIECE_BYTES));
        // `holding` looks only at the nearest entry before a byte, so a freed piece's entry would
        // hide the rest of the new piece.
        self.pieces.extract_if(key..limit, |_, piece| piece.strong_count() == 0).for_each(drop);
        let (_, end) = self.pieces.range(key..limit).next().map_or(limit, |(&key, _)| key);
        let piece = Arc::new(Piece { object, bytes: bytes.start..end, outcome: OnceLock::new() });
        self.pieces.insert(key, Arc::downgrade(&piece));
        if self.pieces.len() >= self.sweep_at {
            self.pieces.retain(|_, piece| piece.strong_count() > 0);
            self.sweep_at = FIRST_SWEEP.max(2 * self.pieces.len());
        }
        piece
    }

    fn keep(&mut self, piece: Arc<Piece>) {
        self.kept_bytes += piece.bytes.end - piece.bytes.start;
        self.kept.push_back(piece);
        while self.kept_bytes > self.limit_bytes
            && let Some(oldest) = self.kept.pop_front()
        {
            self.kept_bytes -= oldest.bytes.end - oldest.bytes.start;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The pieces, and the bytes of those that had to be loaded.
    fn cover(
        memory: &mut Memory,
        bytes: Range<u64>,
        keeper: Keeper,
    ) -> (Vec<Arc<Piece>>, Vec<(u64, u64)>) {
        let mut loaded = Vec::new();
        let load = |piece: &Arc<Piece>| loaded.push((piece.bytes.start, piece.bytes.end));
        (memory.cover(1, bytes, keeper, load), loaded)
    }

    #[test]
    fn a_held_piece_outlasts_the_limit_and_goes_with_its_holder() {
        let mut memory = Memory::new(10);
        let (held, _) = cover(&mut memory, 100..200, Keeper::Caller);
        for start in [0, 10, 20] {
            cover(&mut memory, start..start + 10, Keeper::Memory);
        }
        assert_eq!(
            cover(&mut memory, 10..210, Keeper::Caller).1,
            [(10, 20), (30, 100), (200, 210)]
        );

        drop(held);
        let (_whole, loaded) = cover(&mut memory, 50..250, Keeper::Caller);
        assert_eq!(loaded, [(50, 250)]);
        assert_eq!(memory.holding(1, 240).unwrap().bytes, 50..250);
    }

    #[test]
    fn pieces_that_are_gone_leave_nothing_behind() {
        let mut memory = Memory::new(0);
        for start in (0..100_000).rev() {
            cover(&mut memory, start..start + 1, Keeper::Caller);
        }
        assert!(memory.pieces.len() <= FIRST_SWEEP);
    }
}
