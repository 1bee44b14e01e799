//! The settings for preprocessing.

use serde::{Deserialize, Serialize};

use crate::Error;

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

/// Fails if the settings for preprocessing are out of range, or contradict each other.
pub(crate) fn check(
    total: Option<Total>,
    log1p: bool,
    variable: Option<HighlyVariable>,
) -> Result<(), Error> {
    if let Some(Total::Sum(sum)) = total
        && !(sum > 0.0 && (sum as f32).is_normal())
    {
        return Err(Error::setting(
            "normalize_total",
            format!("must be above 0 and fit f32, not {sum:?}"),
        ));
    }
    match variable {
        Some(HighlyVariable::Top(0)) => {
            Err(Error::setting("highly_variable", "must be at least 1"))
        }
        Some(_) if total.is_some() && !log1p => Err(Error::setting(
            "highly_variable",
            "needs logarithms: set log1p beside normalize_total",
        )),
        _ => Ok(()),
    }
}
