//! scanpy's `normalize_total`, `log1p` and `highly_variable_genes`, applied as cells are read.

mod statistics;
mod variable;

use serde::{Deserialize, Serialize};
use tallow_loader::Fingerprint;

pub(crate) use self::statistics::{Statistics, Tally};
use crate::layer::Layer;
use crate::{AnnData, Error, GrnConfig};

/// What a cell's values sum to once they are scaled. In a config file it is a number or `"median"`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", expecting = "expected a number, or \"median\"")]
#[non_exhaustive]
pub enum Total {
    /// The median of the cells' sums that are above 0, which takes a pass over the screen.
    Median,
    /// scanpy's `target_sum`.
    #[serde(untagged)]
    Sum(f64),
}

/// Which genes are highly variable, by scanpy's flavour `seurat`. In a config file it is a number
/// or `"cutoffs"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", expecting = "expected a number of genes, or \"cutoffs\"")]
#[non_exhaustive]
pub enum HighlyVariable {
    /// Those within scanpy's default cutoffs.
    Cutoffs,
    /// scanpy's `n_top_genes`. Genes that tie with the last are kept too.
    #[serde(untagged)]
    Top(usize),
}

pub(crate) fn check(config: &GrnConfig) -> Result<(), Error> {
    if let Some(Total::Sum(sum)) = config.normalize_total
        && !(sum > 0.0 && (sum as f32).is_normal())
    {
        return Err(Error::setting(
            "normalize_total",
            format!("must be above 0 and fit f32, not {sum:?}"),
        ));
    }
    match config.highly_variable {
        Some(HighlyVariable::Top(0)) => {
            Err(Error::setting("highly_variable", "must be at least 1"))
        }
        Some(_) if config.normalize_total.is_some() && !config.log1p => Err(Error::setting(
            "highly_variable",
            "needs logarithms: set log1p beside normalize_total",
        )),
        _ => Ok(()),
    }
}

/// What is done to each cell's values.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Transform {
    total: Option<f32>,
    log1p: bool,
}

impl Transform {
    pub(crate) fn new(layer: &Layer, config: &GrnConfig) -> Result<Self, Error> {
        let data = &layer.data;
        let is_asked = config.log1p || config.normalize_total.is_some();
        if is_asked
            && config.layer.is_none()
            && data.parts().any(|(file, _)| file.logarithm_base().is_some())
        {
            log::warn!(
                "{}: uns/log1p says that X is logarithms already; look at `layer`",
                data.path().display()
            );
        }
        let total = match config.normalize_total {
            None => None,
            Some(Total::Sum(sum)) => Some(sum as f32),
            Some(Total::Median) => Some(median_total(layer.statistics(false)?, data)?),
        };
        Ok(Self { total, log1p: config.log1p })
    }

    /// Whether a value depends on the cell's other genes.
    pub(crate) fn uses_all_genes(self) -> bool {
        self.total.is_some()
    }

    /// `values` are some of a cell's, whose total is `sum`. An `Err` is the place and the stored
    /// value of one that comes out not finite.
    pub(crate) fn apply(self, sum: f32, values: &mut [f32]) -> Result<(), (usize, f32)> {
        let divisor = self.total.filter(|_| sum != 0.0).map_or(1.0, |total| sum / total);
        let least = if self.log1p { -1.0 } else { f32::NEG_INFINITY };
        let is_fit = |value: f32| (value > least) & (value < f32::INFINITY);
        if self.total.is_some() {
            values.iter_mut().for_each(|value| *value /= divisor);
        }
        if !values.iter().fold(true, |all, &value| all & is_fit(value)) {
            let place = values.iter().position(|&value| !is_fit(value)).unwrap_or_default();
            return Err((place, values[place] * divisor));
        }
        if self.log1p {
            values
                .iter_mut()
                .filter(|value| **value != 0.0)
                .for_each(|value| *value = value.ln_1p());
        }
        Ok(())
    }

    pub(crate) fn fingerprint(self) -> Fingerprint {
        Fingerprint::new().numbers([self.total.map_or(0, f32::to_bits).into(), self.log1p.into()])
    }

    /// Those of `columns` that are highly variable.
    pub(crate) fn variable_genes(
        self,
        layer: &Layer,
        columns: Vec<usize>,
        which: HighlyVariable,
    ) -> Result<Vec<usize>, Error> {
        let statistics = layer.statistics(!self.log1p)?;
        let (moments, scale) = match (self.log1p, self.total) {
            (true, Some(total)) => (&statistics.of_shares, total.into()),
            (true, None) => (&statistics.of_values, 1.0),
            (false, _) if !statistics.is_counts => (&statistics.of_exponentials, 1.0),
            (false, _) => {
                let cause = "highly_variable needs logarithms, but the values are counts; set normalize_total and log1p";
                return Err(Error::invalid(layer.data.path(), cause));
            }
        };
        let genes =
            columns.iter().map(|&column| moments.of_gene(column, layer.data.cells(), scale));
        let is_variable = variable::select(&genes.collect::<Vec<_>>(), which);
        let chosen: Vec<_> = columns
            .into_iter()
            .zip(is_variable)
            .filter_map(|(column, is_kept)| is_kept.then_some(column))
            .collect();
        if chosen.is_empty() {
            return Err(Error::invalid(
                layer.data.path(),
                "none of the selected genes is highly variable",
            ));
        }
        Ok(chosen)
    }
}

fn median_total(statistics: &Statistics, data: &AnnData) -> Result<f32, Error> {
    let none = || {
        Error::invalid(data.path(), "no cell has a sum above 0, so there is no median to scale to")
    };
    Some(statistics.median_total as f32).filter(|&median| median > 0.0).ok_or_else(none)
}
