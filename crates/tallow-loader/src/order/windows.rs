//! The sequential order: shuffled files, interleaved, and permuted within windows.

use std::ops::Range;
use std::sync::Arc;

use super::epoch::{EpochOrder, Span};
use super::interleave::Interleave;
use crate::{Permutation, Rng};

/// Without shuffling, a window only has to be large enough for efficient reads.
const UNSHUFFLED_WINDOW: u64 = 4096;

#[derive(Debug)]
pub(crate) struct Windows {
    /// Each file's samples.
    files: Arc<[Range<u64>]>,
    order: Interleave,
    /// For each file, a position by which it has ended.
    ends: Vec<u64>,
    window_places: u64,
    rng: Option<Rng>,
}

impl Windows {
    pub(crate) fn new(files: Arc<[Range<u64>]>, window_places: u64, rng: Option<Rng>) -> Self {
        let mut opened: Vec<_> = files.iter().cloned().enumerate().collect();
        if let Some(rng) = &rng {
            rng.named("shards").shuffle(&mut opened);
        }
        let order = Interleave::new(opened, Interleave::CYCLE);
        Self {
            ends: order.ends(files.len()),
            files,
            order,
            window_places: if rng.is_some() {
                window_places
            } else {
                window_places.min(UNSHUFFLED_WINDOW)
            },
            rng: rng.map(|rng| rng.named("windows")),
        }
    }

    fn samples(&self) -> u64 {
        self.files.last().map_or(0, |file| file.end)
    }

    fn window_of(&self, place: u64) -> Range<u64> {
        let start = place - place % self.window_places;
        start..start.saturating_add(self.window_places).min(self.samples())
    }

    /// What a file gives to a window in which it has a turn.
    fn span(&self, file: usize, window: &Range<u64>) -> Span {
        let start = self.order.next_of(file, window.start).unwrap_or(self.files[file].start);
        let end = self.order.next_of(file, window.end).unwrap_or(self.files[file].end);
        let lane_until = self.window_of(self.ends[file] - 1).end;
        Span {
            samples: start..end,
            lane: file as u64,
            until: window.end,
            lane_until,
            is_seekable: false,
        }
    }
}

impl EpochOrder for Windows {
    fn at(&self, place: u64) -> (u64, Option<Span>) {
        let window = self.window_of(place);
        let position = self.rng.as_ref().map_or(place, |rng| {
            let order =
                Permutation::new(window.end - window.start, rng.fork(place / self.window_places));
            window.start + order.at(place - window.start)
        });
        let (file, index) = self.order.at(position);
        (index, Some(self.span(file, &window)))
    }

    /// The next window's files, one at a time through the second half of this one.
    fn ahead(&self, place: u64) -> Option<Span> {
        const TURNS: u64 = 2 * Interleave::CYCLE as u64;

        let end = self.window_of(place).end;
        let stride = (self.window_places / (2 * TURNS)).max(1);
        let turn = (end - place).is_multiple_of(stride).then(|| (end - place) / stride - 1)?;
        if turn >= TURNS || end == self.samples() {
            return None;
        }
        // Those that are open at its start, and those at its end.
        let next = self.window_of(end);
        let offset = (turn / 2).min(next.end - next.start - 1);
        let position = if turn % 2 == 0 { next.start + offset } else { next.end - 1 - offset };
        Some(self.span(self.order.at(position).0, &next))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_window_s_spans_hold_exactly_its_samples() {
        let mut rng = Rng::new(&[1]);
        for _ in 0..200 {
            let mut end = 0;
            let mut file = |samples| {
                end += samples;
                end - samples..end
            };
            let files: Arc<[_]> = (0..=rng.below(40)).map(|_| file(rng.below(9) as u64)).collect();
            let order = Windows::new(files, 1 + rng.below(60) as u64, Some(rng.fork(0)));
            for start in (0..order.samples()).step_by(order.window_places as usize) {
                let (indices, spans): (BTreeSet<_>, Vec<_>) =
                    order.window_of(start).map(|place| order.at(place)).unzip();
                assert_eq!(
                    indices,
                    spans.into_iter().flat_map(|span| span.unwrap().samples).collect()
                );
            }
        }
    }
}
