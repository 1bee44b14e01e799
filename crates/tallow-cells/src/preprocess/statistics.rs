//! All that preprocessing needs to know of a screen, from one pass.
//!
//! The median total is known only at the pass's end. So the pass takes each value as a share of its
//! cell's total, and means and variances are scaled afterwards.

use tallow_anndata::internal::Line;

#[derive(Clone, Debug)]
pub(crate) struct Statistics {
    /// The median of the cells' totals that are above 0, or 0 if there is none.
    pub(super) median_total: f64,
    pub(super) is_counts: bool,
    pub(super) of_values: Moments,
    pub(super) of_shares: Moments,
    /// Of the values with their logarithm undone. All zero unless they were asked for.
    pub(super) of_exponentials: Moments,
}

/// For each gene, the sum of its values and of their squares.
#[derive(Clone, Debug)]
pub(super) struct Moments(Vec<[f64; 2]>);

pub(super) struct Spread {
    pub(super) mean: f64,
    pub(super) variance: f64,
}

/// Takes the cells in order, so that no sum depends on the layout or the threads.
pub(crate) struct Tally {
    statistics: Statistics,
    totals: Vec<f32>,
    /// The logarithm of the base, if exponentials are asked for.
    log_of_base: Option<f64>,
}

impl Tally {
    /// With a `base`, it also sums the values with a logarithm of that base undone.
    pub(crate) fn new(genes: usize, base: Option<f64>) -> Self {
        let zeros = || Moments(vec![[0.0; 2]; genes]);
        let statistics = Statistics {
            median_total: 0.0,
            is_counts: true,
            of_values: zeros(),
            of_shares: zeros(),
            of_exponentials: zeros(),
        };
        Self { statistics, totals: Vec::new(), log_of_base: base.map(f64::ln) }
    }

    pub(crate) fn add(&mut self, cell: Line<'_>) {
        let Statistics { is_counts, of_values, of_shares, of_exponentials, .. } =
            &mut self.statistics;
        *is_counts &= cell.is_counts();
        of_values.add(cell, |value| value);
        let total = cell.total();
        // A cell that cannot be scaled is an error if it is drawn. Here it counts as empty.
        if total.is_finite() && total != 0.0 {
            let share_of_one = f64::from(total).recip();
            of_shares.add(cell, |value| value * share_of_one);
            if total > 0.0 {
                self.totals.push(total);
            }
        }
        if let Some(log_of_base) = self.log_of_base {
            of_exponentials.add(cell, |value| (value * log_of_base).exp_m1());
        }
    }

    pub(crate) fn finish(mut self) -> Statistics {
        let count = self.totals.len();
        if count > 0 {
            self.totals.sort_unstable_by(f32::total_cmp);
            let lower = f64::from(self.totals[(count - 1) / 2]);
            let upper = f64::from(self.totals[count / 2]);
            self.statistics.median_total = (lower + upper) / 2.0;
        }
        self.statistics
    }
}

impl Statistics {
    /// The statistics as one list, as a store keeps them.
    pub(crate) fn to_numbers(&self) -> Vec<f64> {
        let moments = [&self.of_values, &self.of_shares, &self.of_exponentials];
        let of_genes = moments.into_iter().flat_map(|moments| moments.0.as_flattened());
        [self.median_total, self.is_counts.into()].into_iter().chain(of_genes.copied()).collect()
    }

    /// Reads what [`to_numbers`](Self::to_numbers) gave. `None` if the list is too short.
    pub(crate) fn of_numbers(numbers: &[f64], genes: usize) -> Option<Self> {
        let (&[median_total, is_counts], rest) = numbers.split_first_chunk()?;
        let moments = |number: usize| {
            Some(Moments(rest.as_chunks().0.get(number * genes..)?.get(..genes)?.into()))
        };
        Some(Self {
            median_total,
            is_counts: is_counts != 0.0,
            of_values: moments(0)?,
            of_shares: moments(1)?,
            of_exponentials: moments(2)?,
        })
    }
}

impl Moments {
    fn add(&mut self, cell: Line<'_>, change: impl Fn(f64) -> f64) {
        for (gene, value) in cell.entries() {
            let value = change(value.into());
            let [sum, squares] = &mut self.0[gene as usize];
            *sum += value;
            *squares += value * value;
        }
    }

    /// The mean and variance of a gene's values times `scale`. The variance is divided by n − 1.
    pub(super) fn of_gene(&self, gene: usize, cells: usize, scale: f64) -> Spread {
        let cells = cells as f64;
        let [mean, mean_square] = self.0[gene].map(|sum| sum / cells);
        let excess = mean_square - mean * mean;
        // Rounding leaves a constant gene some variance, of either sign.
        let excess = if excess <= mean_square * cells * f64::EPSILON { 0.0 } else { excess };
        Spread { mean: mean * scale, variance: excess * cells / (cells - 1.0) * scale * scale }
    }
}
