//! Which keys the queries of one row of the batch see.

use std::collections::HashMap;
use std::ops::Range;

use candle_core::Result;

use crate::attention::problem::Problem;

/// The segment ids of all the batch's queries, and of its keys.
pub(super) struct Segments([Vec<i64>; 2]);

impl Segments {
    pub(super) fn of(problem: &Problem) -> Result<Option<Self>> {
        let Some([query_ids, key_ids]) = &problem.settings.segments else { return Ok(None) };
        Ok(Some(Self([query_ids.flatten_all()?.to_vec1()?, key_ids.flatten_all()?.to_vec1()?])))
    }
}

pub(super) struct Mask<'a> {
    problem: &'a Problem,
    /// The segment ids of the queries, and those of the keys.
    segments: Option<[&'a [i64]; 2]>,
    /// For each segment, the range from its first key to its last.
    extents: HashMap<i64, Range<usize>>,
}

impl<'a> Mask<'a> {
    pub(super) fn new(problem: &'a Problem, segments: Option<&'a Segments>, row: usize) -> Self {
        let ids_in_row = |ids: &'a [i64], length| &ids[row * length..][..length];
        let segments = segments.map(|Segments([query_ids, key_ids])| {
            [ids_in_row(query_ids, problem.queries), ids_in_row(key_ids, problem.keys)]
        });
        let mut extents = HashMap::<_, Range<usize>>::new();
        let mut start = 0;
        for run in segments.iter().flat_map(|[_, key_ids]| key_ids.chunk_by(i64::eq)) {
            extents.entry(run[0]).or_insert(start..start).end = start + run.len();
            start += run.len();
        }
        Self { problem, segments, extents }
    }

    /// A range that holds every key that these queries see. The keys outside it cost nothing.
    pub(super) fn keys_of(&self, queries: &Range<usize>) -> Range<usize> {
        let seen = self.problem.keys_seen_by(queries);
        let Some([query_ids, _]) = self.segments else { return seen };
        let runs = query_ids[queries.clone()].chunk_by(i64::eq);
        let extents = runs.filter_map(|run| self.extents.get(&run[0]).cloned());
        let all = extents.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default();
        all.start.max(seen.start)..all.end.min(seen.end)
    }

    /// Sets to −∞ the scores of the keys, from `first_key` on, that a query does not see.
    #[inline(always)]
    pub(super) fn hide(&self, query: usize, first_key: usize, scores: &mut [f32]) {
        let seen = self.problem.keys_seen_by(&(query..query + 1));
        let [start, end] =
            [seen.start, seen.end].map(|key| key.saturating_sub(first_key).min(scores.len()));
        scores[..start].fill(f32::NEG_INFINITY);
        scores[end..].fill(f32::NEG_INFINITY);
        if let Some([query_ids, key_ids]) = self.segments {
            let own = query_ids[query];
            for (score, &id) in scores.iter_mut().zip(&key_ids[first_key..]) {
                *score = if id == own { *score } else { f32::NEG_INFINITY };
            }
        }
    }
}
