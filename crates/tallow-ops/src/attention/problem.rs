//! One call of attention, with its sizes checked.

use std::ops::Range;

use candle_core::{Result, Tensor, bail};

use crate::Rotary;
use crate::indices::segment_ids;

#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub(crate) heads: usize,
    pub(crate) kv_heads: usize,
    pub(crate) is_causal: bool,
    /// The most keys that a causal query sees.
    pub(crate) window: Option<usize>,
    pub(crate) scale: Option<f64>,
    pub(crate) rotary: Option<Rotary>,
    /// The segment ids of the queries, and those of the keys.
    pub(crate) segments: Option<[Tensor; 2]>,
}

/// The three *roles*. They index arrays that have an entry each for the queries, keys and values.
pub(crate) const QUERIES: usize = 0;
pub(crate) const KEYS: usize = 1;
pub(crate) const VALUES: usize = 2;

/// Where the queries, the keys or the values are among the inputs.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) input: usize,
    pub(crate) first_head: usize,
}

pub(crate) struct Problem {
    pub(crate) settings: Settings,
    pub(crate) places: [Place; 3],
    /// How many heads each input's last axis holds.
    pub(crate) input_heads: Vec<usize>,
    pub(crate) batch: usize,
    pub(crate) queries: usize,
    pub(crate) keys: usize,
    pub(crate) head_width: usize,
}

impl Problem {
    pub(crate) fn new(
        settings: Settings,
        inputs: &[&Tensor],
        places: [Place; 3],
        head_width: usize,
    ) -> Result<Self> {
        let (batch, queries, _) = inputs[0].dims3()?;
        let keys = inputs[places[KEYS].input].dim(1)?;
        if queries == 0 || keys == 0 {
            bail!("attention: there are {queries} queries and {keys} keys in a row");
        }
        match settings.window {
            Some(0) => bail!("attention: a window of 0 tokens leaves a query nothing to see"),
            Some(_) if !settings.is_causal => {
                bail!("attention: a window looks back from each query, so it needs `causal()`")
            }
            _ => {}
        }
        if let Some(rotary) = &settings.rotary {
            rotary.check_fit(head_width, queries.max(keys), inputs[0])?;
        }
        let input_heads = inputs.iter().map(|input| input.dims()[2] / head_width).collect();
        let mut problem = Self { settings, places, input_heads, batch, queries, keys, head_width };
        problem.prepare_segments(inputs[0])?;
        Ok(problem)
    }

    /// Checks the segment ids and converts them to `i64`, so that those of queries and keys
    /// compare.
    fn prepare_segments(&mut self, input: &Tensor) -> Result<()> {
        let Some(segments) = &mut self.settings.segments else { return Ok(()) };
        for (ids, length) in segments.iter_mut().zip([self.queries, self.keys]) {
            let shape = [self.batch, length];
            if ids.dims() != shape {
                bail!("attention: segment ids must have shape {shape:?}, not {:?}", ids.shape());
            }
            *ids = segment_ids(ids, input)?;
        }
        Ok(())
    }

    pub(crate) fn scale(&self) -> f64 {
        self.settings.scale.unwrap_or((self.head_width as f64).sqrt().recip())
    }

    /// Query heads for each key head.
    pub(crate) fn group(&self) -> usize {
        self.settings.heads / self.settings.kv_heads
    }

    /// How many heads the queries, the keys or the values have.
    pub(crate) fn heads(&self, role: usize) -> usize {
        if role == QUERIES { self.settings.heads } else { self.settings.kv_heads }
    }

    /// The queries, the keys or the values, as a view of the inputs or of tensors that are like them.
    pub(crate) fn view(&self, role: usize, inputs: &[Tensor]) -> Result<Tensor> {
        let Place { input, first_head } = self.places[role];
        inputs[input].narrow(2, first_head * self.head_width, self.heads(role) * self.head_width)
    }

    pub(crate) fn length(&self, role: usize) -> usize {
        if role == QUERIES { self.queries } else { self.keys }
    }

    /// The last query and the last key have the same position.
    pub(crate) fn first_position(&self, role: usize) -> usize {
        self.queries.max(self.keys) - self.length(role)
    }

    /// The most keys that a query sees.
    pub(crate) fn window(&self) -> usize {
        self.settings.window.map_or(self.keys, |window| window.min(self.keys))
    }

    /// The keys that any of these queries sees, if segments are ignored.
    pub(crate) fn keys_seen_by(&self, queries: &Range<usize>) -> Range<usize> {
        if !self.settings.is_causal {
            return 0..self.keys;
        }
        let end_for = |query: usize| (query + 1 + self.keys).saturating_sub(self.queries);
        end_for(queries.start).saturating_sub(self.window())..end_for(queries.end - 1)
    }

    pub(crate) fn query_blocks(&self, size: usize) -> impl Iterator<Item = Range<usize>> {
        (0..self.queries).step_by(size).map(move |start| start..self.queries.min(start + size))
    }
}
