//! What the suites `go` and `tokens` share: every check that needs only rows of ids.

mod data;
mod excerpt;
mod model;
mod opened;
mod survey;

use anyhow::{Result, ensure};
use ndarray::{Array2, s};
use tallow_loader::{Dataset, Loader};

pub(crate) use self::data::judge;
pub(crate) use self::model::NextToken;
pub(crate) use self::opened::Opened;
use crate::session::Session;
use crate::{coverage, loading};

pub(crate) const CHECKS: &[&str] = &["shards", "labels", "data", "ranks", "loading"];

/// Bounds on what the check of ranks loads.
const MOST_ROWS: u64 = 300_000;
const MOST_TOKENS: u64 = 1 << 28;

/// A dataset of next-token batches.
pub(crate) trait Rows:
    Dataset<Batch: PartialEq, Error: std::error::Error + Send + Sync>
{
    /// What its users call a row.
    const NOUN: &str;
    /// Whether a copy of the data would make the same rows. Otherwise it may begin anywhere in one.
    const IS_ALIGNED: bool;

    fn seq_len(&self) -> usize;
    fn view(batch: &Self::Batch) -> View<'_>;
    /// Where a row is stored.
    fn place_of(&self, row: u64) -> Option<String>;
}

pub(crate) struct View<'a> {
    pub(crate) inputs: &'a Array2<u32>,
    pub(crate) labels: &'a Array2<u32>,
    pub(crate) mask: Option<&'a Array2<u8>>,
    /// Each row's number, filler included.
    pub(crate) numbers: &'a [u64],
    pub(crate) real_rows: usize,
}

impl View<'_> {
    pub(crate) fn real_numbers(&self) -> &[u64] {
        &self.numbers[..self.real_rows]
    }

    /// Holds a row against its ids as they are stored. `name` is the row's.
    pub(crate) fn verify_ids(&self, row: usize, ids: &[i64], name: &str) -> Result<()> {
        let length = ids.len().saturating_sub(1).min(self.inputs.ncols());
        for (kind, array, shift) in [("inputs", self.inputs, 0), ("labels", self.labels, 1)] {
            let found = array.slice(s![row, ..length]).into_iter().map(|&id| i64::from(id));
            let stored = ids.iter().copied().skip(shift).take(length);
            ensure!(found.eq(stored), "the {kind} of {name} are not its stored ids");
        }
        Ok(())
    }

    /// A label counts if it is stored and is not padding. With no mask, all count.
    pub(crate) fn verify_mask(
        &self,
        row: usize,
        ids: &[i64],
        pad_id: Option<u32>,
        may_hide_more: bool,
        name: &str,
    ) -> Result<()> {
        for position in 0..self.labels.ncols() {
            let is_real =
                ids.get(position + 1).is_some_and(|&id| Some(id) != pad_id.map(i64::from));
            let counts = self.mask.is_none_or(|mask| mask[(row, position)] == 1);
            ensure!(
                counts == is_real || (is_real && may_hide_more),
                "the mask of {name} {} at position {position}",
                if counts { "counts padding" } else { "hides a real label" }
            );
        }
        Ok(())
    }
}

pub(crate) fn cover_an_epoch<D: Rows>(
    session: &mut Session<'_>,
    train: &Loader<D>,
) -> Result<String> {
    let ranks = coverage::ranks(train)?;
    let steps = ranks[0].steps_per_epoch();
    let rows = MOST_ROWS.min(MOST_TOKENS / train.dataset().seq_len() as u64);
    let most_steps = rows.div_ceil((coverage::RANKS * train.config().batch_size) as u64);
    let real = |batch: Result<D::Batch, D::Error>| Ok((0, D::view(&batch?).real_numbers().into()));
    let batches = ranks.iter().map(|rank| rank.epoch(0).map(real)).collect();
    coverage::verify(session, batches, train.dataset().samples(), steps, most_steps)
}

pub(crate) fn load_as_the_job<D: Rows>(
    session: &mut Session<'_>,
    train: &Loader<D>,
    batch_size: usize,
) -> Result<String> {
    let config = train.config().clone().with_batch_size(batch_size);
    let batch = format!("{batch_size} × {} tokens", train.dataset().seq_len());
    loading::measure(session, train, config, &batch)
}
