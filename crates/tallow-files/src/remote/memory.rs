//! The pieces of objects that are on their way, or arrived last.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::Fault;

/// The most that one request fetches, so that a long read is several at once.
const LONGEST_PIECE_BYTES: u64 = 4 << 20;

/// Bytes of one object, which any number of readers wait for.
pub(super) struct Piece {
    pub(super) bytes: Range<u64>,
    pub(super) outcome: OnceLock<Result<Bytes, Fault>>,
}

/// An object's identity, and a piece's first byte.
type Place = (u128, u64);

pub(super) struct Memory {
    /// No two overlap.
    pieces: BTreeMap<Place, Arc<Piece>>,
    /// The oldest first, with their lengths.
    arrivals: VecDeque<(Place, u64)>,
    held_bytes: u64,
    limit_bytes: u64,
}

impl Memory {
    pub(super) fn new(limit_bytes: u64) -> Self {
        Self { pieces: BTreeMap::new(), arrivals: VecDeque::new(), held_bytes: 0, limit_bytes }
    }

    /// The pieces that cover some bytes, in order. `load` is given each that is new.
    pub(super) fn cover(
        &mut self,
        object: u128,
        bytes: Range<u64>,
        mut load: impl FnMut(&Arc<Piece>),
    ) -> Vec<Arc<Piece>> {
        let mut pieces = Vec::new();
        let mut next = bytes.start;
        while next < bytes.end {
            let piece = self.holding(object, next).unwrap_or_else(|| {
                let piece = self.add(object, next..bytes.end);
                load(&piece);
                piece
            });
            next = piece.bytes.end;
            pieces.push(piece);
        }
        pieces
    }

    /// One that has failed is dropped, so that a later read tries again.
    pub(super) fn holding(&mut self, object: u128, byte: u64) -> Option<Arc<Piece>> {
        let (&place, piece) = self.pieces.range((object, 0)..=(object, byte)).next_back()?;
        if let Some(Err(_)) = piece.outcome.get() {
            self.pieces.remove(&place);
            return None;
        }
        piece.bytes.contains(&byte).then(|| Arc::clone(piece))
    }

    /// From the start of `bytes`, as far as no other piece is in the way.
    fn add(&mut self, object: u128, bytes: Range<u64>) -> Arc<Piece> {
        let place = (object, bytes.start);
        let following = self.pieces.range(place..(object, bytes.end)).next();
        let end = following.map_or(bytes.end, |(&(_, start), _)| start);
        let length = LONGEST_PIECE_BYTES.min(end - bytes.start);
        let piece =
            Arc::new(Piece { bytes: bytes.start..bytes.start + length, outcome: OnceLock::new() });
        self.pieces.insert(place, Arc::clone(&piece));
        self.arrivals.push_back((place, length));
        self.held_bytes += length;
        while self.held_bytes > self.limit_bytes
            && let Some((oldest, length)) = self.arrivals.pop_front()
        {
            self.pieces.remove(&oldest);
            self.held_bytes -= length;
        }
        piece
    }
}
