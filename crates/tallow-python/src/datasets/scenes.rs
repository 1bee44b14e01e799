use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use tallow_multiview::{PrepareConfig, SceneDataset};

use super::Opened;
use crate::arguments::{absolute, as_dict};
use crate::errors::value_error;
use crate::loader::Loader;
use crate::progress::with_progress;
use crate::settings::{self, Settings};
use crate::torch::{self, Ranks};

/// Posed photos: one scene, a folder of them, a file that lists them, or a store.
#[pyclass(module = "tallow", frozen)]
pub(crate) struct Scenes(Opened<SceneDataset>);

#[pymethods]
impl Scenes {
    #[new]
    #[pyo3(signature = (path, *, config = None, rank = None, world_size = None, **settings))]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        config: Option<PathBuf>,
        rank: Option<usize>,
        world_size: Option<usize>,
        settings: Option<&Settings<'_>>,
    ) -> PyResult<Self> {
        let ranks = Ranks::new(py, rank, world_size)?;
        let config = settings::of_scenes(config.as_deref(), settings)?.with_shard(ranks.shard);
        // Batches name scenes by the path as it is given, and the dataset itself keeps its place.
        Opened::new(py, ranks, None, move || SceneDataset::open(path, config)).map(Self)
    }

    /// Undistorts and scales every view once, into a store, as `tallow scenes prepare` does. `size` is
    /// `"HxW"`. Called again after an interruption, it goes on where it stopped.
    #[staticmethod]
    #[pyo3(signature = (
        path, out, *, size, pixels = "raw", quality = None, keep_depth = true, keep_masks = true,
        config = None, progress = None, **settings,
    ))]
    #[allow(clippy::too_many_arguments, reason = "they are Python's keyword arguments")]
    fn prepare<'py>(
        py: Python<'py>,
        path: PathBuf,
        out: PathBuf,
        size: &str,
        pixels: &str,
        quality: Option<u8>,
        keep_depth: bool,
        keep_masks: bool,
        config: Option<PathBuf>,
        progress: Option<&Bound<'py, PyAny>>,
        settings: Option<&Settings<'_>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let config = settings::of_scenes(config.as_deref(), settings)?;
        let mut wanted = PrepareConfig::new(size.parse().map_err(value_error)?)
            .with_pixels(pixels.parse().map_err(value_error)?)
            .with_depth(keep_depth)
            .with_masks(keep_masks);
        wanted.quality = quality.unwrap_or(wanted.quality);
        let out = absolute(&out)?;
        let prepare = move |report| tallow_multiview::prepare(path, out, &config, &wanted, report);
        as_dict(py, &with_progress(py, "preparing", progress, prepare)?)
    }

    /// The scenes that are not held out.
    fn train(&self, py: Python<'_>) -> PyResult<Loader> {
        self.0.split(py, SceneDataset::train)
    }

    /// The scenes that are held out for validation, each with the same views every time.
    fn validation(&self, py: Python<'_>) -> PyResult<Loader> {
        self.0.split(py, SceneDataset::validation)
    }

    /// The scenes that are held out for the final test, each with the same views every time.
    fn test(&self, py: Python<'_>) -> PyResult<Loader> {
        self.0.split(py, SceneDataset::test)
    }

    /// Every scene, held out or not: each once, unshuffled and unaugmented.
    fn all(&self, py: Python<'_>) -> PyResult<Loader> {
        self.0.split(py, SceneDataset::all)
    }

    /// The held-out scenes, or all if there is no split: each once, unshuffled and unaugmented.
    fn evaluation(&self, py: Python<'_>) -> PyResult<Loader> {
        self.0.split(py, SceneDataset::evaluation)
    }

    /// The scenes that have failed to load so far, each with its cause.
    fn failures(&self) -> BTreeMap<String, String> {
        self.0
            .dataset
            .failures()
            .into_iter()
            .map(|failure| (failure.scene, failure.cause))
            .collect()
    }

    fn __reduce__(&self) -> PyResult<()> {
        Err(torch::not_a_dataset("pickled"))
    }
}
