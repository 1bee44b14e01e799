//! Which source of a mix each place draws from.
//!
//! A place goes to the source whose next draw is due first, among those that are not ahead of
//! their share. That is Balinski and Young's quota method, which keeps every source within one
//! draw of its share at every place.
//!
//! It can start anywhere. Any state within those bounds that has done the most urgent draws is one
//! that the rule can go on from, and it meets the true state once every draw on which the two differ
//! has come due. That takes at most one period of the rarest source.

use std::cmp::Ordering;
use std::sync::Arc;

use super::recent::Recent;

/// The least places that are worked out at once.
const SEGMENT: u64 = 1 << 14;

#[derive(Debug)]
pub(super) struct Schedule {
    /// None is zero.
    weights: Vec<u64>,
    total: u64,
    places: u64,
    /// How many places a start from anywhere takes to become the true state.
    run_up: u64,
    segments: Recent<[(usize, u64)]>,
}

impl Schedule {
    pub(super) fn new(weights: Vec<u64>, places: u64) -> Self {
        let total: u64 = weights.iter().sum();
        let run_up = total / weights.iter().min().unwrap_or(&1) + 2;
        Self { weights, total, places, run_up, segments: Recent::new() }
    }

    /// The source, and how often it was drawn before.
    pub(super) fn at(&self, place: u64) -> (usize, u64) {
        let length = self.run_up.max(SEGMENT);
        let start = place - place % length;
        self.segments.get(start, || self.work_out(start, self.places.min(start + length)))
            [(place - start) as usize]
    }

    /// A place before which a source has had this many draws.
    pub(super) fn place_after(&self, source: usize, draws: u64) -> u64 {
        let place =
            (u128::from(draws) * u128::from(self.total)).div_ceil(self.weights[source].into());
        place.try_into().unwrap_or(u64::MAX)
    }

    fn work_out(&self, start: u64, end: u64) -> Arc<[(usize, u64)]> {
        let first = start.saturating_sub(self.run_up);
        let mut draws = self.most_urgent_state(first);
        let mut next = |place: u64| {
            let open =
                (0..draws.len()).filter(|&source| self.is_below_share(source, &draws, place + 1));
            let source = open.min_by(|&a, &b| self.by_urgency(a, b, &draws)).unwrap_or(0);
            draws[source] += 1;
            (source, draws[source] - 1)
        };
        (first..start).for_each(|place| _ = next(place));
        (start..end).map(next).collect()
    }

    /// Each source's share of `places`, rounded down, or up for those whose next draw is due first.
    fn most_urgent_state(&self, places: u64) -> Vec<u64> {
        let share = |&weight: &u64| {
            (u128::from(places) * u128::from(weight) / u128::from(self.total)) as u64
        };
        let mut draws: Vec<_> = self.weights.iter().map(share).collect();
        let mut open: Vec<_> = (0..draws.len())
            .filter(|&source| self.is_below_share(source, &draws, places))
            .collect();
        open.sort_by(|&a, &b| self.by_urgency(a, b, &draws));
        open.truncate((places - draws.iter().sum::<u64>()) as usize);
        open.into_iter().for_each(|source| draws[source] += 1);
        draws
    }

    fn is_below_share(&self, source: usize, draws: &[u64], places: u64) -> bool {
        u128::from(draws[source]) * u128::from(self.total)
            < u128::from(places) * u128::from(self.weights[source])
    }

    /// Of two that are due together, the first source comes first.
    fn by_urgency(&self, a: usize, b: usize, draws: &[u64]) -> Ordering {
        let due =
            |own: usize, other: usize| u128::from(draws[own] + 1) * u128::from(self.weights[other]);
        due(a, b).cmp(&due(b, a)).then(a.cmp(&b))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rng;

    #[test]
    fn a_start_from_anywhere_is_the_schedule_from_the_first_place() {
        let mut rng = Rng::new(&[1]);
        for _ in 0..300 {
            let weights = (0..2 + rng.below(9)).map(|_| 1 + rng.below(12).pow(2) as u64).collect();
            let schedule = Schedule::new(weights, 1500);
            let whole = schedule.work_out(0, 1500);
            for start in [(); 5].map(|()| rng.below(1450)) {
                assert_eq!(
                    *schedule.work_out(start as u64, start as u64 + 50),
                    whole[start..start + 50]
                );
            }
        }
    }
}
