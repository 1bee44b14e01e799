//! tf.data's deterministic interleave, as arithmetic on the shards' numbers of records.

use std::collections::BTreeMap;
use std::ops::Range;

/// How many shards are read by turns.
pub(crate) const CYCLE: usize = 16;

/// A record of a shard.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Address {
    pub(crate) shard: usize,
    pub(crate) record: u64,
}

#[derive(Debug)]
pub(crate) struct Interleave {
    stretches: Vec<Stretch>,
}

/// Whole rounds in which the same shards take turns.
#[derive(Debug)]
struct Stretch {
    positions: Range<u64>,
    first_round: Vec<Address>,
}

impl Interleave {
    /// `shards` gives each one's number and its count of records, in the order they are opened.
    ///
    /// A shard is found to be finished only at its turn. That turn yields nothing, and the next
    /// shard takes the slot, to be first read a round later.
    pub(crate) fn new(shards: impl IntoIterator<Item = (usize, u64)>, cycle: usize) -> Self {
        let mut waiting = shards.into_iter().map(|(shard, records)| (shard, 0..records));
        let mut slots: Vec<_> = waiting.by_ref().take(cycle).collect();
        let (mut stretches, mut position) = (Vec::new(), 0);
        while let Some(least) = slots.iter().map(|(_, left)| left.end - left.start).min() {
            let (rounds, mut first_round) = (least.max(1), Vec::new());
            slots.retain_mut(|slot| {
                if slot.1.is_empty() {
                    return waiting.next().map(|next| *slot = next).is_some();
                }
                first_round.push(Address { shard: slot.0, record: slot.1.start });
                slot.1.start += rounds;
                true
            });
            let positions = position..position + rounds * first_round.len() as u64;
            position = positions.end;
            stretches.extend((!positions.is_empty()).then_some(Stretch { positions, first_round }));
        }
        Self { stretches }
    }

    /// The record at a position, which is below the total.
    pub(crate) fn at(&self, position: u64) -> Address {
        let Stretch { positions, first_round } = &self.stretches[self.stretch_of(position)];
        let (offset, turns) = (position - positions.start, first_round.len() as u64);
        let Address { shard, record } = first_round[(offset % turns) as usize];
        Address { shard, record: record + offset / turns }
    }

    /// The run of records that each shard gives to a range of positions.
    pub(crate) fn runs(&self, wanted: Range<u64>) -> BTreeMap<usize, Range<u64>> {
        let mut runs = BTreeMap::<usize, Range<u64>>::new();
        let from_first = self.stretches[self.stretch_of(wanted.start)..].iter();
        for Stretch { positions, first_round } in
            from_first.take_while(|s| s.positions.start < wanted.end)
        {
            for (turn, &Address { shard, record }) in (0..).zip(first_round) {
                let next_at = |position: u64| {
                    let offset = position.clamp(positions.start, positions.end) - positions.start;
                    record + offset.saturating_sub(turn).div_ceil(first_round.len() as u64)
                };
                let run = next_at(wanted.start)..next_at(wanted.end);
                if !run.is_empty() {
                    runs.entry(shard).or_insert(run.clone()).end = run.end;
                }
            }
        }
        runs
    }

    fn stretch_of(&self, position: u64) -> usize {
        self.stretches.partition_point(|stretch| stretch.positions.end <= position)
    }
}

#[cfg(test)]
mod tests {
    use tallow_loader::Rng;

    use super::*;

    #[test]
    fn gives_the_order_that_tensorflow_gives() {
        let order = Interleave::new([1, 3, 2, 2, 0, 2].into_iter().enumerate(), 3);
        let found =
            (0..10).map(|position| order.at(position)).map(|a| a.shard as u64 * 10 + a.record);
        assert_eq!(found.collect::<Vec<_>>(), [0, 10, 20, 11, 21, 30, 12, 31, 50, 51]);
    }

    #[test]
    fn runs_hold_exactly_the_records_of_their_positions() {
        let mut rng = Rng::new(&[1]);
        for _ in 0..500 {
            let counts: Vec<u64> = (0..=rng.below(12)).map(|_| rng.below(9) as u64).collect();
            let total = counts.iter().sum::<u64>() as usize;
            let order = Interleave::new(counts.into_iter().enumerate(), 1 + rng.below(5));
            let start = rng.below(total);
            let wanted = start as u64..(start + rng.below(total - start + 1)) as u64;
            let mut one_by_one: Vec<_> =
                wanted.clone().map(|p| order.at(p)).map(|a| (a.shard, a.record)).collect();
            one_by_one.sort_unstable();
            let runs = order.runs(wanted).into_iter();
            assert!(
                runs.flat_map(|(shard, run)| run.map(move |record| (shard, record))).eq(one_by_one)
            );
        }
    }
}
