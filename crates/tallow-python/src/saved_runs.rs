//! Runs, read back from their journals.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tallow_runs::{Error, RunInfo, Summary};

use crate::arguments::absolute;
use crate::background::interruptible;

/// A folder of runs: by default `TALLOW_RUNS`, or else `tallow-runs`.
#[pyclass(module = "tallow", frozen)]
pub(crate) struct Runs(tallow_runs::Runs);

#[pymethods]
impl Runs {
    #[new]
    #[pyo3(signature = (folder = None))]
    fn new(folder: Option<PathBuf>) -> PyResult<Self> {
        let folder = folder.unwrap_or_else(|| tallow_runs::Runs::default().folder().into());
        Ok(Self(tallow_runs::Runs::in_folder(absolute(&folder)?)))
    }

    /// The runs, oldest first. One that cannot be read is a warning.
    #[pyo3(signature = (experiment = None))]
    fn list(&self, py: Python<'_>, experiment: Option<&str>) -> PyResult<Vec<SavedRun>> {
        let folder = self.0.clone();
        let mut runs = Vec::new();
        for run in interruptible(py, move || folder.list())? {
            match run {
                Ok(run) if experiment.is_some_and(|wanted| wanted != run.experiment) => {}
                Ok(run) => runs.push(SavedRun(run)),
                Err(error) => log::warn!("{error}"),
            }
        }
        Ok(runs)
    }

    /// The one run that has this id, this name, or an id that begins or ends so.
    fn find(&self, py: Python<'_>, run: String) -> PyResult<SavedRun> {
        let folder = self.0.clone();
        interruptible(py, move || folder.find(&run)).map(SavedRun)
    }
}

/// A run on disk. Each method reads its journal as it is then.
#[pyclass(module = "tallow", frozen)]
pub(crate) struct SavedRun(RunInfo);

/// One key's points.
#[derive(Default)]
struct Columns {
    steps: Vec<i64>,
    values: Vec<f64>,
    times: Vec<f64>,
}

#[pymethods]
impl SavedRun {
    #[getter]
    fn id(&self) -> &str {
        &self.0.id
    }

    #[getter]
    fn experiment(&self) -> &str {
        &self.0.experiment
    }

    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    /// `running`, `finished`, `failed` or `killed`, as it was when the run was found.
    #[getter]
    fn status(&self) -> String {
        self.0.status.to_string()
    }

    /// For each key, the arrays `step`, `value` and `time`, which is in seconds since 1970. A step that
    /// was run again after a resume stands once, as last run.
    fn metrics<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let run = self.0.clone();
        let metrics = PyDict::new(py);
        for (key, columns) in interruptible(py, move || read_columns(&run))? {
            let arrays = PyDict::new(py);
            arrays.set_item("step", columns.steps.into_pyarray(py))?;
            arrays.set_item("value", columns.values.into_pyarray(py))?;
            arrays.set_item("time", columns.times.into_pyarray(py))?;
            metrics.set_item(&*key, arrays)?;
        }
        Ok(metrics)
    }

    /// Each param's last value, as text.
    fn params(&self, py: Python<'_>) -> PyResult<BTreeMap<String, String>> {
        let run = self.0.clone();
        interruptible(py, move || run.params())
    }

    fn tags(&self, py: Python<'_>) -> PyResult<BTreeMap<String, String>> {
        let run = self.0.clone();
        Ok(interruptible(py, move || Summary::read(&run))?.tags)
    }

    fn __repr__(&self) -> String {
        let RunInfo { id, experiment, name, status, .. } = &self.0;
        format!("<SavedRun {id}: {experiment}/{name}, {status}>")
    }
}

/// A damaged part of the journal is a warning.
fn read_columns(run: &RunInfo) -> Result<BTreeMap<Arc<str>, Columns>, Error> {
    let mut metrics = BTreeMap::<_, Columns>::new();
    for point in run.latest_points()? {
        match point {
            Ok(point) => {
                let columns = metrics.entry(point.key).or_default();
                columns.steps.push(point.step.cast_signed());
                columns.values.push(point.value);
                columns.times.push(point.timestamp_ms as f64 / 1000.0);
            }
            Err(damage @ Error::Damaged { .. }) => log::warn!("{damage}"),
            Err(error) => return Err(error),
        }
    }
    Ok(metrics)
}
