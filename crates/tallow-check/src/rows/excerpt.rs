//! The part of a batch that the small model trains on.

use candle_core::{Result, Tensor};
use ndarray::Array2;
use tallow_loader::{Rng, ToDevice, Upload};
use tallow_tokens::TokenBatch;

pub(super) const MOST_ROWS: usize = 16;

pub(crate) struct Excerpt {
    /// The batch that it is cut from, which stays on the host.
    whole: TokenBatch,
    inputs: Array2<u32>,
    labels: Array2<u32>,
    mask: Array2<u8>,
}

pub(crate) struct ExcerptTensors {
    pub(super) inputs: Tensor,
    pub(super) labels: Tensor,
    pub(super) mask: Tensor,
}

impl Excerpt {
    /// Up to `context` tokens from each of the first rows, with their ids folded into `classes`.
    pub(super) fn of(whole: TokenBatch, context: usize, classes: u32) -> Self {
        let batch = &whole;
        let rows = batch.inputs.nrows().min(MOST_ROWS);
        let length = batch.inputs.ncols().min(context);
        let starts: Vec<_> = (0..rows).map(|row| start_in(batch, row, length)).collect();
        let cut = |ids: &Array2<u32>| {
            Array2::from_shape_fn((rows, length), |(row, at)| {
                ids[(row, starts[row] + at)] % classes
            })
        };
        let inputs = cut(&batch.inputs);
        let labels = cut(&batch.labels);
        let mask = Array2::from_shape_fn((rows, length), |(row, at)| {
            batch.mask.as_ref().map_or(1, |mask| mask[(row, starts[row] + at)])
        });
        Self { whole, inputs, labels, mask }
    }

    pub(super) fn real_tokens(&self) -> u64 {
        self.mask.iter().map(|&counts| u64::from(counts)).sum()
    }
}

/// A random start for `length` tokens among a row's real ones, seeded by the record's number.
fn start_in(batch: &TokenBatch, row: usize, length: usize) -> usize {
    let real = match &batch.mask {
        Some(mask) => mask.row(row).iter().rposition(|&counts| counts == 1).map_or(0, |at| at + 1),
        None => batch.inputs.ncols(),
    };
    Rng::new(&[batch.rows[row]]).below(real.saturating_sub(length) + 1)
}

/// Only the whole batches are compared, since the other fields are computed from them.
impl PartialEq for Excerpt {
    fn eq(&self, other: &Self) -> bool {
        self.whole == other.whole
    }
}

impl ToDevice for Excerpt {
    type Tensors = ExcerptTensors;

    fn upload(&self, upload: &mut Upload) -> Result<ExcerptTensors> {
        Ok(ExcerptTensors {
            inputs: upload.array(&self.inputs)?,
            labels: upload.array(&self.labels)?,
            mask: upload.array(&self.mask)?,
        })
    }
}
