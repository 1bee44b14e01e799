use std::path::PathBuf;

use pyo3::prelude::*;
use tallow_go::{GoDataset, PackConfig};

use super::Opened;
use super::tokens::with_absolute_paths;
use crate::arguments::{absolute, as_dict, paths};
use crate::loader::Loader;
use crate::progress::with_progress;
use crate::settings::{self, Settings};
use crate::torch::{self, Ranks};

/// Go games in token shards, a record a row. `path` is the folder that holds train, val and test.
#[pyclass(module = "tallow", frozen)]
pub(crate) struct Go(Opened<GoDataset>);

#[pymethods]
impl Go {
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
        let config = settings::of_table(config.as_deref(), "go", settings)?;
        let config = with_absolute_paths(config)?.with_shard(ranks.shard);
        let folder = absolute(&path)?;
        let batch_size = Some(config.batch_size);
        Opened::new(py, ranks, batch_size, move || GoDataset::open(folder, config)).map(Self)
    }

    /// Turns SGF files, archives or folders of them into shards, as `tallow go pack` does.
    #[staticmethod]
    #[pyo3(signature = (inputs, out, *, progress = None, **settings))]
    fn pack<'py>(
        inputs: &Bound<'py, PyAny>,
        out: PathBuf,
        progress: Option<&Bound<'py, PyAny>>,
        settings: Option<&Settings<'_>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = inputs.py();
        let config = settings::over(PackConfig::default(), settings)?;
        let inputs = paths(inputs)?;
        let out = absolute(&out)?;
        let pack = move |report| tallow_go::pack(&inputs, out, &config, report);
        as_dict(py, &with_progress(py, "packing", progress, pack)?)
    }

    /// The games for training, turned and mirrored if `symmetries` is set.
    fn train(&self, py: Python<'_>) -> PyResult<Loader> {
        self.0.split(py, |games| games.train())
    }

    /// Each record of the validation split, once.
    fn validation(&self, py: Python<'_>) -> PyResult<Loader> {
        self.0.split(py, |games| games.validation())
    }

    /// Each record of the test split, once.
    fn test(&self, py: Python<'_>) -> PyResult<Loader> {
        self.0.split(py, |games| games.test())
    }

    /// The number of token ids. `None` unless the shards are from `pack`.
    #[getter]
    fn vocab_size(&self) -> Option<u32> {
        self.0.dataset.vocabulary().map(|vocabulary| vocabulary.size())
    }

    fn __reduce__(&self) -> PyResult<()> {
        Err(torch::not_a_dataset("pickled"))
    }
}
