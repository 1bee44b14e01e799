//! The three datasets. Their keyword arguments are the keys of their config tables.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyMapping};
use tallow_cells::{GeneVocabulary, GrnConfig, GrnDataset};
use tallow_multiview::{SceneConfig, SceneDataset};
use tallow_tfrecord::IndexCache;
use tallow_tokens::{TokenConfig, TokenDataset, TokenSource};

use crate::arguments::{absolute, config, paths};
use crate::background::interruptible;
use crate::errors::Failure;
use crate::loader::Loader;
use crate::source::Source;
use crate::torch;

fn split<D: Send + Sync + 'static, S: Source + 'static, E: Failure + 'static>(
    py: Python<'_>,
    dataset: &Arc<D>,
    which: fn(&D) -> Result<S, E>,
) -> PyResult<Loader> {
    let dataset = Arc::clone(dataset);
    interruptible(py, move || which(&dataset).map(Loader::new))
}

fn token_sources(path: &Bound<'_, PyAny>) -> PyResult<Vec<TokenSource>> {
    let Ok(weights) = path.cast::<PyMapping>() else {
        return Ok(paths(path)?.into_iter().map(TokenSource::new).collect());
    };
    let weights: Vec<(PathBuf, f64)> = weights.items()?.extract()?;
    weights.iter().map(|(path, weight)| Ok((absolute(path)?, *weight).into())).collect()
}

/// Token files as rows for next-token prediction.
///
/// `path` is a file or a folder, a list of those, or a dict of those and their weights.
#[pyclass(module = "tallow", frozen)]
pub(crate) struct Tokens(Arc<TokenDataset>);

#[pymethods]
impl Tokens {
    #[new]
    #[pyo3(signature = (path, *, rank = None, world_size = None, **settings))]
    fn new(
        path: &Bound<'_, PyAny>,
        rank: Option<usize>,
        world_size: Option<usize>,
        settings: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let py = path.py();
        let mut config =
            config::<TokenConfig>(settings)?.with_shard(torch::shard(py, rank, world_size)?);
        let indexes =
            config.index_dir.take().map_or_else(IndexCache::default, IndexCache::in_folder);
        config.index_dir = Some(absolute(indexes.folder())?);
        let sources = token_sources(path)?;
        Ok(Self(interruptible(py, move || TokenDataset::mix(sources, config))?.into()))
    }

    /// The rows for training.
    fn train(&self, py: Python<'_>) -> PyResult<Loader> {
        split(py, &self.0, TokenDataset::train)
    }

    /// The held-out share and the files named for validation, each row once.
    fn validation(&self, py: Python<'_>) -> PyResult<Loader> {
        split(py, &self.0, TokenDataset::validation)
    }

    /// The files named for a test, each row once.
    fn test(&self, py: Python<'_>) -> PyResult<Loader> {
        split(py, &self.0, TokenDataset::test)
    }

    fn __reduce__(&self) -> PyResult<()> {
        Err(torch::not_a_dataset("pickled"))
    }
}

/// Posed photos: one scene, a folder of them, a file that lists them, or a store.
#[pyclass(module = "tallow", frozen)]
pub(crate) struct Scenes(Arc<SceneDataset>);

#[pymethods]
impl Scenes {
    #[new]
    #[pyo3(signature = (path, *, rank = None, world_size = None, **settings))]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        rank: Option<usize>,
        world_size: Option<usize>,
        settings: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let config =
            config::<SceneConfig>(settings)?.with_shard(torch::shard(py, rank, world_size)?);
        // Batches name scenes by the path as it is given, and the dataset itself keeps its place.
        Ok(Self(interruptible(py, move || SceneDataset::open(path, config))?.into()))
    }

    /// The scenes that are not held out.
    fn train(&self, py: Python<'_>) -> PyResult<Loader> {
        split(py, &self.0, SceneDataset::train)
    }

    /// The scenes that are held out for validation, each with the same views every time.
    fn validation(&self, py: Python<'_>) -> PyResult<Loader> {
        split(py, &self.0, SceneDataset::validation)
    }

    /// The scenes that are held out for the final test, each with the same views every time.
    fn test(&self, py: Python<'_>) -> PyResult<Loader> {
        split(py, &self.0, SceneDataset::test)
    }

    /// Every scene, held out or not: each once, unshuffled and unaugmented.
    fn all(&self, py: Python<'_>) -> PyResult<Loader> {
        split(py, &self.0, SceneDataset::all)
    }

    /// The held-out scenes, or all if there is no split: each once, unshuffled and unaugmented.
    fn evaluation(&self, py: Python<'_>) -> PyResult<Loader> {
        split(py, &self.0, SceneDataset::evaluation)
    }

    /// The scenes that have failed to load so far, each with its cause.
    fn failures(&self) -> BTreeMap<String, String> {
        self.0.failures().into_iter().map(|failure| (failure.scene, failure.cause)).collect()
    }

    fn __reduce__(&self) -> PyResult<()> {
        Err(torch::not_a_dataset("pickled"))
    }
}

/// A perturbation screen: an `.h5ad` file, a Zarr folder or a prepared store, or a list of those.
#[pyclass(module = "tallow", frozen)]
pub(crate) struct Cells(Arc<GrnDataset>);

#[pymethods]
impl Cells {
    #[new]
    #[pyo3(signature = (path, *, rank = None, world_size = None, **settings))]
    fn new(
        path: &Bound<'_, PyAny>,
        rank: Option<usize>,
        world_size: Option<usize>,
        settings: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let py = path.py();
        let mut config =
            config::<GrnConfig>(settings)?.with_shard(torch::shard(py, rank, world_size)?);
        if let Some(file) = &mut config.delta {
            *file = absolute(file)?;
        }
        if let Some(GeneVocabulary::File(file)) = &mut config.vocabulary {
            *file = absolute(file)?;
        }
        let files = paths(path)?;
        Ok(Self(interruptible(py, move || GrnDataset::open_all(&files, config))?.into()))
    }

    /// Pairs of a control and a perturbed cell that is not held out.
    fn train(&self, py: Python<'_>) -> PyResult<Loader> {
        split(py, &self.0, GrnDataset::train)
    }

    /// Each cell that is held out for validation, once, with a control, on a fixed list of genes.
    fn validation(&self, py: Python<'_>) -> PyResult<Loader> {
        split(py, &self.0, GrnDataset::validation)
    }

    /// As `validation`, of the conditions that the setting `test` holds out.
    fn test(&self, py: Python<'_>) -> PyResult<Loader> {
        split(py, &self.0, GrnDataset::test)
    }

    /// The same as `validation`.
    fn evaluation(&self, py: Python<'_>) -> PyResult<Loader> {
        split(py, &self.0, GrnDataset::evaluation)
    }

    /// Each cell that is not held out, once an epoch and without pairs.
    fn unpaired(&self, py: Python<'_>) -> PyResult<Loader> {
        split(py, &self.0, GrnDataset::unpaired)
    }

    /// The labels behind the `codes` of a column that the setting `obs` names.
    fn labels(&self, column: &str) -> PyResult<&[String]> {
        let missing = || PyKeyError::new_err(format!("the setting `obs` does not name {column}"));
        self.0.carried_labels(column).ok_or_else(missing)
    }

    /// The names behind `condition_id`.
    #[getter]
    fn conditions(&self) -> &[String] {
        self.0.conditions().parts()
    }

    /// The control's id, which also pads `condition_id`.
    #[getter]
    fn control_id(&self) -> u32 {
        self.0.conditions().control()
    }

    /// The names behind `input_gene_ids`.
    #[getter]
    fn gene_names(&self) -> &[String] {
        self.0.data().gene_names()
    }

    /// The names of the genes that batches are drawn from, in the file's order.
    #[getter]
    fn selected_genes(&self) -> Vec<&str> {
        let names = self.0.data().gene_names();
        self.0.selected_genes().map(|column| names[column as usize].as_str()).collect()
    }

    /// The conditions of which any cell is held out.
    #[getter]
    fn held_out(&self) -> Vec<&str> {
        self.0.held_out()
    }

    fn __reduce__(&self) -> PyResult<()> {
        Err(torch::not_a_dataset("pickled"))
    }
}
