//! Applies the preprocessing that a config asks for.

use tallow_loader::Fingerprint;

use super::logarithms::take_logarithms;
use super::{HighlyVariable, ScaleSample, Statistics, Total, variable};
use crate::layer::Layer;
use crate::{AnnData, Error, GrnConfig};

/// What is done to each cell's values.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Transform {
    total: Option<f32>,
    log1p: bool,
}

impl Transform {
    pub(crate) fn new(layer: &Layer, config: &GrnConfig) -> Result<Self, Error> {
        let data = &layer.data;
        check_scale(layer, config)?;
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

    /// Changes some values of a cell whose total over all genes is `sum`. An `Err` is the index and
    /// the stored value of one that would come out not finite.
    pub(crate) fn apply(self, sum: f32, values: &mut [f32]) -> Result<(), (usize, f32)> {
        let divisor = match self.total {
            Some(total) if sum != 0.0 => sum / total,
            _ => 1.0,
        };
        if self.log1p {
            return take_logarithms(values, divisor);
        }
        if divisor != 1.0 {
            for value in values.iter_mut() {
                *value /= divisor;
            }
        }
        // With no early exit, this scan vectorises.
        if !values.iter().fold(true, |all, value| all & (value.abs() < f32::INFINITY)) {
            let index = values.iter().position(|value| !value.is_finite()).unwrap_or_default();
            return Err((index, values[index] * divisor));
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
        // scanpy undoes the logarithm first. These are the moments of what that would give.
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

/// Fails if the files are not on one scale, or not on the one that the preprocessing takes.
fn check_scale(layer: &Layer, config: &GrnConfig) -> Result<(), Error> {
    let data = &layer.data;
    let needs_counts = config.log1p || config.normalize_total.is_some();
    let needs_logarithms = config.highly_variable.is_some() && !config.log1p;
    let known = match config.logarithms {
        Some(are_logarithms) => Some((data.path(), are_logarithms)),
        None if needs_counts || needs_logarithms || data.files().len() > 1 => {
            let sample = ScaleSample::read(data, &layer.matrix)?;
            sample.check_one_scale(data, config)?;
            sample.first_known(data, config)
        }
        None => None,
    };
    let Some((path, are_logarithms)) = known else { return Ok(()) };
    let problem = if are_logarithms && needs_counts {
        "the values are logarithms already, and `normalize_total` and `log1p` are for counts; leave \
         those out, choose a `layer` of counts, or if the values are no logarithms, set \
         `logarithms = false`"
    } else if !are_logarithms && needs_logarithms {
        "`highly_variable` needs logarithms, but the values are counts, scaled or not; set `log1p`, \
         and `normalize_total` unless they are scaled"
    } else {
        return Ok(());
    };
    Err(Error::invalid(path, format!("{}: {problem}", data.layer_name(config.layer.as_deref()))))
}

fn median_total(statistics: &Statistics, data: &AnnData) -> Result<f32, Error> {
    let median = statistics.median_total as f32;
    if median > 0.0 {
        return Ok(median);
    }
    Err(Error::invalid(data.path(), "no cell has a sum above 0, so there is no median to scale to"))
}
