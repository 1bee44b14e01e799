//! A run's logger.

use std::path::PathBuf;

use dbg_log::{LogConfig, Scope, Status};
use pyo3::exceptions::{PyException, PyKeyboardInterrupt, PySystemExit};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyMapping};
use tallow_mlflow::RunConfig;

use crate::arguments::{Others, json};
use crate::background::interruptible;
use crate::errors::{OrRaise, value_error};
use crate::image::image_of;
use crate::open::Open;
use crate::settings::{self, Settings};
use crate::torch;

/// Metrics in a journal on disk, which is mirrored to `MLFLOW_TRACKING_URI` if that is set.
///
/// `resume` is the `id` of a run to go on with, after `step`. By default only rank 0 is `enabled`,
/// and the others keep nothing. A run that is never ended counts as failed.
#[pyclass(module = "tallow", frozen)]
pub(crate) struct Run {
    run: Open<tallow_mlflow::Run>,
    /// For a checkpoint and for `tallow runs`. `None` unless the run is enabled.
    #[pyo3(get)]
    id: Option<String>,
}

#[pymethods]
impl Run {
    #[new]
    #[pyo3(signature = (experiment, name, *, resume = None, step = None, enabled = None, **settings))]
    fn new(
        py: Python<'_>,
        experiment: String,
        name: String,
        resume: Option<String>,
        step: Option<u64>,
        enabled: Option<bool>,
        settings: Option<&Settings<'_>>,
    ) -> PyResult<Self> {
        let config =
            RunConfig::from_env().with_log(settings::over(LogConfig::default(), settings)?);
        let no_step = || value_error("`resume` needs the `step` after which the run goes on");
        let resume =
            resume.map(|id| step.map(|step| (id, step)).ok_or_else(no_step)).transpose()?;
        let is_enabled = enabled.map_or_else(|| torch::is_rank_zero(py), Ok)?;
        let run = interruptible(py, move || {
            if !is_enabled {
                return Ok(tallow_mlflow::Run::disabled());
            }
            let saved = resume.as_ref().map(|(id, step)| (id.as_str(), *step));
            tallow_mlflow::Run::open(&experiment, &name, saved, config)
        })?;
        Ok(Self { id: run.id().map(String::from), run: Open::new("run", run) })
    }

    /// Logs a number, or a tensor of one. Those between two reports become one point by `reduce`.
    /// Anything else is a warning at the next `commit`, never an error.
    #[pyo3(signature = (key, value, reduce = "mean"))]
    fn add(&self, key: &str, value: &Bound<'_, PyAny>, reduce: &str) -> PyResult<()> {
        let py = value.py();
        let log: fn(&Scope, &str, Result<f64, String>) = match reduce {
            "mean" => Scope::add,
            "min" => Scope::min,
            "max" => Scope::max,
            "sum" => Scope::sum,
            "last" => Scope::last,
            other => {
                return Err(value_error(format!(
                    "reduce must be mean, min, max, sum or last, not {other}"
                )));
            }
        };
        if self.id.is_none() {
            return Ok(());
        }
        let number = number_or_cause(value)?;
        self.run.with(py, |run| log(run, key, number))
    }

    /// Logs each value as one point at `step`, at once and with no averaging. It suits what is
    /// measured once an epoch.
    fn write(&self, step: u64, values: &Bound<'_, PyMapping>) -> PyResult<()> {
        if self.id.is_none() {
            return Ok(());
        }
        let mut numbers = Vec::new();
        for item in values.items()? {
            let (key, value): (String, Bound<'_, PyAny>) = item.extract()?;
            numbers.push((key, number_or_cause(&value)?));
        }
        self.run.with(values.py(), |run| {
            let mut points = Vec::new();
            for (key, number) in &numbers {
                match number {
                    Ok(number) => points.push((key.as_str(), *number)),
                    // This is how a value gets its one warning.
                    Err(cause) => run.add(key, Err::<f64, _>(cause)),
                }
            }
            run.write(step, points);
        })
    }

    /// Keeps an image for this key and step: an array or a tensor of the shape (H, W, 3), (3, H, W)
    /// or (H, W), of uint8 or of floats from 0 to 1. It is copied at once, and written by another
    /// thread. Anything else is a warning at the next `commit`, never an error.
    fn image(&self, key: &str, step: u64, image: &Bound<'_, PyAny>) -> PyResult<()> {
        let py = image.py();
        if self.id.is_none() {
            return Ok(());
        }
        match or_cause(py, image_of(image))? {
            Ok(image) => self.run.without_gil(py, |run| run.image(key, step, image)),
            // This is how a value gets its one warning.
            Err(cause) => self.run.with(py, |run| run.add(key, Err::<f64, _>(cause))),
        }
    }

    /// Ends a step: the values since the last commit belong to it.
    fn commit(&self, py: Python<'_>, step: u64) -> PyResult<()> {
        self.run.with(py, |run| run.commit_or_warn(step))
    }

    /// Waits until everything is in the journal. Call it before a checkpoint.
    fn flush(&self, py: Python<'_>) -> PyResult<()> {
        self.run.without_gil(py, |run| run.flush_or_warn())
    }

    /// Logs a dict as the run's params, nested names joined by `.`.
    fn params(&self, params: &Bound<'_, PyMapping>) -> PyResult<()> {
        let values = json(params, Others::AsText)?;
        self.run.with(params.py(), |run| run.params(&values).or_raise())?
    }

    /// Labels the run.
    fn tag(&self, py: Python<'_>, key: &str, value: &str) -> PyResult<()> {
        self.run.with(py, |run| run.tag(key, value))
    }

    /// Copies a file into the run, from where it is uploaded.
    fn artifact(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.run.without_gil(py, |run| run.artifact(path).or_raise())?
    }

    /// Reports what is left, and waits up to 10 s for the server. A dead server is only a warning.
    #[pyo3(signature = (status = "finished"))]
    fn end(&self, py: Python<'_>, status: &str) -> PyResult<()> {
        let status = match status {
            "finished" => Status::Finished,
            "failed" => Status::Failed,
            "killed" => Status::Killed,
            other => {
                return Err(value_error(format!(
                    "status must be finished, failed or killed, not {other}"
                )));
            }
        };
        self.run.close(py, move |run| {
            // A bad value since the last commit is a warning, as it is at a commit.
            run.flush_or_warn();
            run.end_as(status).map(drop)
        })
    }

    fn __enter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    /// Ends the run: as killed after Ctrl-C, and as failed after another exception.
    #[pyo3(signature = (_kind, error, _traceback, /))]
    fn __exit__(
        &self,
        _kind: Py<PyAny>,
        error: &Bound<'_, PyAny>,
        _traceback: Py<PyAny>,
    ) -> PyResult<()> {
        let is_clean_exit =
            error.is_instance_of::<PySystemExit>() && !error.getattr("code")?.is_truthy()?;
        let status = match error.is_instance_of::<PyKeyboardInterrupt>() {
            true => "killed",
            false if error.is_none() || is_clean_exit => "finished",
            false => "failed",
        };
        self.end(error.py(), status)
    }
}

fn number_or_cause(value: &Bound<'_, PyAny>) -> PyResult<Result<f64, String>> {
    or_cause(value.py(), number(value))
}

/// A value that cannot be logged is not the caller's error. Ctrl-C is.
fn or_cause<T>(py: Python<'_>, converted: PyResult<T>) -> PyResult<Result<T, String>> {
    match converted {
        Err(error) if !error.is_instance_of::<PyException>(py) => Err(error),
        converted => Ok(converted.map_err(|error| error.to_string())),
    }
}

/// `item` takes a tensor that has a gradient without a warning, which `float` does not.
fn number(value: &Bound<'_, PyAny>) -> PyResult<f64> {
    let item = intern!(value.py(), "item");
    if !value.is_instance_of::<PyFloat>() && value.hasattr(item)? {
        value.call_method0(item)?.extract()
    } else {
        value.extract()
    }
}
