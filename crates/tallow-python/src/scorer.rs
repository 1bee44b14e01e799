//! The score of predicted cells.

use ndarray::{Ix1, Ix2};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tallow_cells::{GrnDataset, Split};

use crate::arguments;
use crate::background::interruptible;
use crate::errors::{OrRaise, value_error};
use crate::open::Open;

/// Collects predictions for a screen's held-out conditions, and scores their mean changes.
#[pyclass(module = "tallow", frozen)]
pub(crate) struct ChangeScorer {
    scorer: Open<tallow_cells::ChangeScorer>,
    /// The conditions to predict.
    #[pyo3(get)]
    conditions: Vec<String>,
}

impl ChangeScorer {
    pub(crate) fn new(py: Python<'_>, screen: &GrnDataset, split: Split) -> PyResult<Self> {
        let conditions = screen.conditions_in(split).into_iter().map(String::from).collect();
        let screen = screen.clone();
        let scorer = interruptible(py, move || screen.scorer(split))?;
        Ok(Self { scorer: Open::new("scorer", scorer), conditions })
    }
}

#[pymethods]
impl ChangeScorer {
    /// Adds what a model predicts for some controls under a condition. `cells` are their rows in the
    /// file, without filler, and `predicted` has a row for each.
    fn add(
        &self,
        condition: &str,
        cells: &Bound<'_, PyAny>,
        predicted: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let py = cells.py();
        let mut rows = Vec::new();
        for &cell in arguments::indices::<Ix1>("cells", cells)?.as_slice()? {
            rows.push(
                cell.try_into().map_err(|_| value_error(format!("there is no cell {cell}")))?,
            );
        }
        let predicted = arguments::array::<f32, Ix2>("predicted", predicted)?;
        self.scorer
            .with(py, |scorer| scorer.add(condition, &rows, predicted.as_array()).or_raise())?
    }

    /// `pearson`, its `baseline`, and the correlation of each of the `conditions`.
    fn score<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let score = self.scorer.with(py, |scorer| scorer.score().or_raise())??;
        let dict = PyDict::new(py);
        dict.set_item("pearson", score.pearson)?;
        dict.set_item("baseline", score.baseline)?;
        dict.set_item("conditions", score.conditions)?;
        Ok(dict)
    }
}
