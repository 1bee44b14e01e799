//! The block order. `docs/reference/formats.md` states it, since cursors depend on it.
//!
//! Each epoch lays the blocks end to end in a new order. A *slot* is a block's number in that
//! sequence, and a *position* is a sample's. The sequence is cut into equal streams, which take
//! turns, and each stream is permuted within windows of a few blocks.

use std::ops::Range;
use std::sync::Arc;

use super::epoch::{Arrangement, EpochOrder, Span};
use crate::layout::{Stored, partition_point};
use crate::{Error, Fingerprint, LoaderConfig, Permutation, Rng};

const WINDOW_BLOCKS: usize = 4;
const MAX_STREAMS: usize = 1 << 20;
const MAX_BLOCKS: usize = 1 << 26;

#[derive(Debug)]
pub(super) struct Blocks {
    streams: u64,
    /// Each block's first sample, and last the number of samples.
    starts: Vec<u64>,
    /// The first block of each unit that is shuffled, and last the number of blocks. A unit is one
    /// block, or all those of an unseekable file.
    units: Vec<u32>,
    unseekable: Vec<Range<u64>>,
}

impl Blocks {
    pub(super) fn new(
        samples: u64,
        stored: &Stored<'_>,
        config: &LoaderConfig,
    ) -> Result<Self, Error> {
        let &LoaderConfig { streams, window_bytes, .. } = config;
        if !(1..=MAX_STREAMS).contains(&streams) {
            return Err(Error::setting(
                "streams",
                format!("must be 1 to {MAX_STREAMS}, not {streams}"),
            ));
        }
        if window_bytes == 0 {
            return Err(Error::setting("window_bytes", "must be at least 1"));
        }
        // Half the room is for the next windows. Small data still gives each stream a window of blocks.
        let total_bytes = (stored.bytes_before)(samples);
        let block_bytes = total_bytes.min(window_bytes / 2) / (streams * WINDOW_BLOCKS) as u64;
        if total_bytes.checked_div(block_bytes).unwrap_or(samples).min(samples) > MAX_BLOCKS as u64
        {
            let problem =
                format!("is too small for this data: it would make over {MAX_BLOCKS} blocks");
            return Err(Error::setting("window_bytes", problem));
        }
        let unseekable = stored.unseekable.clone();
        let mut blocks =
            Self { streams: streams as u64, starts: Vec::new(), units: Vec::new(), unseekable };
        blocks.cut(samples, block_bytes, &stored.bytes_before);
        Ok(blocks)
    }

    fn cut(&mut self, samples: u64, block_bytes: u64, bytes_before: &dyn Fn(u64) -> u64) {
        let mut start = 0;
        while start < samples {
            let (limit, goes_on) = match self.next_unseekable(start) {
                Some(file) if file.start <= start => (file.end.min(samples), file.start < start),
                Some(file) => (file.start.min(samples), false),
                None => (samples, false),
            };
            self.units.extend((!goes_on).then_some(self.starts.len() as u32));
            self.starts.push(start);
            let full = bytes_before(start).saturating_add(block_bytes);
            let fits = |last: u64| block_bytes > 0 && bytes_before(last + 1) <= full;
            start = partition_point(start + 1..limit, fits);
        }
        self.units.push(self.starts.len() as u32);
        self.starts.push(samples);
    }

    /// The first that ends after `index`.
    fn next_unseekable(&self, index: u64) -> Option<&Range<u64>> {
        self.unseekable.get(self.unseekable.partition_point(|file| file.end <= index))
    }

    fn samples_of(&self, block: u32) -> Range<u64> {
        self.starts[block as usize]..self.starts[block as usize + 1]
    }

    /// The first streams are longer by one, as their places require.
    fn first_position(&self, stream: u64) -> u64 {
        let samples = self.starts[self.starts.len() - 1];
        stream * (samples / self.streams) + stream.min(samples % self.streams)
    }
}

impl Arrangement for Blocks {
    fn epoch(self: Arc<Self>, rng: Option<Rng>) -> Arc<dyn EpochOrder> {
        let mut units: Vec<_> = self.units.windows(2).map(|pair| pair[0]..pair[1]).collect();
        if let Some(rng) = &rng {
            rng.named("blocks").shuffle(&mut units);
        }
        let slots: Vec<_> = units.into_iter().flatten().collect();
        let mut positions = vec![0];
        for (slot, &block) in slots.iter().enumerate() {
            let Range { start, end } = self.samples_of(block);
            positions.push(positions[slot] + end - start);
        }
        Arc::new(Laid { blocks: self, slots, positions, rng: rng.map(|rng| rng.named("windows")) })
    }

    fn fingerprint(&self) -> Option<u64> {
        let units = self.units.iter().copied().map(u64::from);
        Some(
            Fingerprint::new()
                .number(self.streams)
                .numbers(self.starts.iter().copied())
                .numbers(units)
                .finish(),
        )
    }

    fn stream_of(&self, place: u64) -> Option<u64> {
        Some(place % self.streams)
    }
}

/// The blocks as one epoch lays them.
#[derive(Debug)]
struct Laid {
    blocks: Arc<Blocks>,
    /// Each slot's block.
    slots: Vec<u32>,
    /// Each slot's first position, and last the number of samples.
    positions: Vec<u64>,
    rng: Option<Rng>,
}

struct Stream {
    number: u64,
    positions: Range<u64>,
    first_slot: usize,
}

struct Window {
    number: usize,
    slots: Range<usize>,
    positions: Range<u64>,
}

impl Laid {
    /// The stream, the position before the window's permutation, and the window.
    fn locate(&self, place: u64) -> (Stream, u64, Window) {
        let number = place % self.blocks.streams;
        let positions = self.blocks.first_position(number)..self.blocks.first_position(number + 1);
        let position = positions.start + place / self.blocks.streams;
        let stream = Stream { number, first_slot: self.slot_of(positions.start), positions };
        let window = self.window_of(&stream, self.slot_of(position));
        (stream, position, window)
    }

    fn slot_of(&self, position: u64) -> usize {
        self.positions.partition_point(|&first| first <= position) - 1
    }

    fn window_of(&self, stream: &Stream, slot: usize) -> Window {
        let number = (slot - stream.first_slot) / WINDOW_BLOCKS;
        let first = stream.first_slot + number * WINDOW_BLOCKS;
        let slots = first..self.slots.len().min(first + WINDOW_BLOCKS);
        Window { number, positions: self.positions_of(stream, &slots), slots }
    }

    /// A block at either end of a stream is shared with the stream beside it.
    fn positions_of(&self, stream: &Stream, slots: &Range<usize>) -> Range<u64> {
        let within =
            |slot: usize| self.positions[slot].clamp(stream.positions.start, stream.positions.end);
        within(slots.start)..within(slots.end)
    }

    fn index_at(&self, slot: usize, position: u64) -> u64 {
        self.blocks.samples_of(self.slots[slot]).start + position - self.positions[slot]
    }

    /// The stream's first place after a window.
    fn place_after(&self, stream: &Stream, window: &Window) -> u64 {
        (window.positions.end - stream.positions.start) * self.blocks.streams + stream.number
    }

    /// A slot's samples, with those of the window's slots that are its neighbours in storage.
    fn span(&self, stream: &Stream, window: &Window, slot: usize) -> Option<Span> {
        let file_of = |slot: usize| {
            let first = self.blocks.samples_of(self.slots[slot]).start;
            self.blocks.next_unseekable(first).filter(|file| file.start <= first)
        };
        let file = file_of(slot);
        let is_joined = |other: &usize| {
            self.slots[*other] as usize + slot == self.slots[slot] as usize + other
                && file_of(*other) == file
        };
        let first = (window.slots.start..slot).rev().take_while(is_joined).last().unwrap_or(slot);
        let last = (slot..window.slots.end).take_while(is_joined).last().unwrap_or(slot);
        let positions = self.positions_of(stream, &(first..last + 1));
        // Blocks of one sample may be of any size, so those are not held.
        if file.is_none() && positions.end - positions.start <= (last + 1 - first) as u64 {
            return None;
        }
        let start = self.index_at(first, positions.start);
        let until = self.place_after(stream, window);
        let lane_until = file.map_or(until, |file| {
            let end = (positions.start + file.end - start).min(stream.positions.end);
            self.place_after(stream, &self.window_of(stream, self.slot_of(end - 1)))
        });
        let lane = Fingerprint::new()
            .numbers([stream.number, file.map_or(start, |file| file.start)])
            .finish();
        let samples = start..start + positions.end - positions.start;
        Some(Span { samples, lane, until, lane_until, is_seekable: file.is_none() })
    }
}

impl EpochOrder for Laid {
    fn at(&self, place: u64) -> (u64, Option<Span>) {
        let (stream, mut position, window) = self.locate(place);
        let Range { start, end } = window.positions;
        if let Some(rng) = &self.rng {
            let rng = rng.fork(stream.number).fork(window.number as u64);
            position = start + Permutation::new(end - start, rng).at(position - start);
        }
        let slot = window.slots.clone().rfind(|&slot| self.positions[slot] <= position);
        let slot = slot.unwrap_or(window.slots.start);
        (self.index_at(slot, position), self.span(&stream, &window, slot))
    }

    /// The next window's blocks, one at a time through the first half of this one.
    fn ahead(&self, place: u64) -> Option<Span> {
        let (stream, position, window) = self.locate(place);
        let Range { start, end } = window.positions;
        let stride = ((end - start) / (2 * WINDOW_BLOCKS as u64)).max(1);
        let taken = position + 1 - start;
        let turn = taken.is_multiple_of(stride).then(|| taken / stride - 1)?;
        let slot = window.slots.end + Some(turn as usize).filter(|&turn| turn < WINDOW_BLOCKS)?;
        let is_in_stream =
            self.positions.get(slot).is_some_and(|&first| first < stream.positions.end);
        is_in_stream.then(|| self.span(&stream, &self.window_of(&stream, slot), slot))?
    }
}
