//! One call of attention, with its sizes checked.

use std::ops::Range;

use candle_core::{DType, Result, Tensor, bail};

use crate::Rotary;
use crate::operation::{check_same_device, flat_indices, is_fused};

#[derive(Clone, Debug, Default)]
pub(super) struct Settings {
    pub(super) heads: usize,
    pub(super) kv_heads: usize,
    pub(super) is_causal: bool,
    pub(super) scale: Option<f64>,
    pub(super) rotary: Option<Rotary>,
    /// Of the queries, and of the keys.
    pub(super) segments: Option<[Tensor; 2]>,
}

/// Indexes what queries, keys and values each have.
pub(super) const QUERIES: usize = 0;
pub(super) const KEYS: usize = 1;
pub(super) const VALUES: usize = 2;

/// Where the queries, the keys or the values are among the inputs.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) input: usize,
    pub(super) first_head: usize,
}

pub(super) struct Problem {
    pub(super) settings: Settings,
    pub(super) places: [Place; 3],
    /// How many heads each input's last axis holds.
    pub(super) input_heads: Vec<usize>,
    pub(super) batch: usize,
    pub(super) queries: usize,
    pub(super) keys: usize,
    pub(super) head_width: usize,
    /// For the fused path, flat.
    pub(super) segments_on_host: Option<[Vec<i64>; 2]>,
}

impl Problem {
    pub(super) fn new(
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
        if let Some(rotary) = &settings.rotary {
            rotary.check_fit(head_width, queries.max(keys), inputs[0])?;
        }
        let input_heads = inputs.iter().map(|input| input.dims()[2] / head_width).collect();
        let mut problem = Self {
            settings,
            places,
            input_heads,
            batch,
            queries,
            keys,
            head_width,
            segments_on_host: None,
        };
        problem.take_segments(inputs[0])?;
        Ok(problem)
    }

    /// Leaves them as `i64`, so that those of queries and keys compare.
    fn take_segments(&mut self, input: &Tensor) -> Result<()> {
        let Some(segments) = &mut self.settings.segments else { return Ok(()) };
        for (ids, length) in segments.iter_mut().zip([self.queries, self.keys]) {
            let shape = [self.batch, length];
            if ids.dims() != shape {
                bail!("attention: segment ids must have shape {shape:?}, not {:?}", ids.shape());
            }
            check_same_device("attention", input, ids)?;
            *ids = flat_indices("attention", "segment ids", ids)?
                .to_dtype(DType::I64)?
                .reshape(&shape)?;
        }
        if is_fused(input) {
            let [of_queries, of_keys] = segments.each_ref().map(|ids| ids.flatten_all()?.to_vec1());
            self.segments_on_host = Some([of_queries?, of_keys?]);
        }
        Ok(())
    }

    pub(super) fn scale(&self) -> f64 {
        self.settings.scale.unwrap_or((self.head_width as f64).sqrt().recip())
    }

    /// Query heads for each key head.
    pub(super) fn group(&self) -> usize {
        self.settings.heads / self.settings.kv_heads
    }

    pub(super) fn length(&self, role: usize) -> usize {
        if role == QUERIES { self.queries } else { self.keys }
    }

    /// The last query and the last key have the same position.
    pub(super) fn first_position(&self, role: usize) -> usize {
        self.queries.max(self.keys) - self.length(role)
    }

    /// How many keys a query sees, before segments.
    pub(super) fn keys_seen_by(&self, query: usize) -> usize {
        if self.settings.is_causal {
            (query + 1 + self.keys).saturating_sub(self.queries)
        } else {
            self.keys
        }
    }

    pub(super) fn query_blocks(&self, size: usize) -> impl Iterator<Item = Range<usize>> {
        (0..self.queries).step_by(size).map(move |start| start..self.queries.min(start + size))
    }
}
