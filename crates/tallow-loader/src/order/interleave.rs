//! tf.data's deterministic interleave, as arithmetic on the files' numbers of samples.

use std::ops::Range;

#[derive(Debug)]
pub(crate) struct Interleave {
    stretches: Vec<Stretch>,
}

/// Whole rounds in which the same files take turns.
#[derive(Debug)]
struct Stretch {
    positions: Range<u64>,
    /// Each file's number, and the index of its sample.
    first_round: Vec<(usize, u64)>,
}

impl Interleave {
    /// How many files are read by turns.
    pub(crate) const CYCLE: usize = 16;

    /// `files` gives each one's number and its samples, in the order in which they are opened.
    ///
    /// A file is found to be finished only at its turn. That turn yields nothing, and the next
    /// file takes the slot, to be first read a round later.
    pub(crate) fn new(files: impl IntoIterator<Item = (usize, Range<u64>)>, cycle: usize) -> Self {
        let mut waiting = files.into_iter();
        let mut slots: Vec<_> = waiting.by_ref().take(cycle).collect();
        let mut stretches = Vec::new();
        let mut position = 0;
        while let Some(least) = slots.iter().map(|(_, left)| left.end - left.start).min() {
            let rounds = least.max(1);
            let mut first_round = Vec::new();
            slots.retain_mut(|slot| {
                if slot.1.is_empty() {
                    return waiting.next().map(|next| *slot = next).is_some();
                }
                first_round.push((slot.0, slot.1.start));
                slot.1.start += rounds;
                true
            });
            let positions = position..position + rounds * first_round.len() as u64;
            position = positions.end;
            stretches.extend((!positions.is_empty()).then_some(Stretch { positions, first_round }));
        }
        Self { stretches }
    }

    /// The file and the sample at a position, which is below the total.
    pub(crate) fn at(&self, position: u64) -> (usize, u64) {
        let Stretch { positions, first_round } = &self.stretches[self.stretch_of(position)];
        let offset = position - positions.start;
        let turns = first_round.len() as u64;
        let (file, index) = first_round[(offset % turns) as usize];
        (file, index + offset / turns)
    }

    /// A file's first sample from `position` on. `None` if it has ended, or has not been opened.
    pub(super) fn next_of(&self, file: usize, position: u64) -> Option<u64> {
        let Stretch { positions, first_round } = self.stretches.get(self.stretch_of(position))?;
        let turn = first_round.iter().position(|&(open, _)| open == file)?;
        let rounds = (position - positions.start)
            .saturating_sub(turn as u64)
            .div_ceil(first_round.len() as u64);
        Some(first_round[turn].1 + rounds)
    }

    /// For each of `files`, a position by which it has ended.
    pub(super) fn ends(&self, files: usize) -> Vec<u64> {
        let mut ends = vec![0; files];
        for Stretch { positions, first_round } in &self.stretches {
            first_round.iter().for_each(|&(file, _)| ends[file] = positions.end);
        }
        ends
    }

    fn stretch_of(&self, position: u64) -> usize {
        self.stretches.partition_point(|stretch| stretch.positions.end <= position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_the_order_that_tensorflow_gives() {
        let files = [0..1, 10..13, 20..22, 30..32, 40..40, 50..52];
        let order = Interleave::new(files.into_iter().enumerate(), 3);
        let found: Vec<_> = (0..10).map(|position| order.at(position).1).collect();
        assert_eq!(found, [0, 10, 20, 11, 21, 30, 12, 31, 50, 51]);
    }
}
