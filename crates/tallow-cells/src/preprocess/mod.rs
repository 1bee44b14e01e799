//! scanpy's `normalize_total`, `log1p` and `highly_variable_genes`, applied as cells are read.

mod logarithms;
mod scale;
mod settings;
mod statistics;
mod transform;
mod variable;

pub(crate) use self::scale::ScaleSample;
pub(crate) use self::settings::check;
pub use self::settings::{HighlyVariable, Total};
pub(crate) use self::statistics::{Statistics, Tally};
pub(crate) use self::transform::Transform;
