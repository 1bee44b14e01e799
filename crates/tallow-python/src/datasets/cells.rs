use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::PyList;
use tallow_cells::{AnnData, GeneVocabulary, GrnConfig, GrnDataset};

use super::Opened;
use crate::arguments::{absolute, as_dict, paths};
use crate::errors::value_error;
use crate::loader::Loader;
use crate::names::Names;
use crate::progress::with_progress;
use crate::scorer::ChangeScorer;
use crate::settings::{self, Settings};
use crate::torch::{self, Ranks};

/// A perturbation screen: an `.h5ad` file, a Zarr folder or a prepared store, or a list of those.
#[pyclass(module = "tallow", frozen)]
pub(crate) struct Cells {
    opened: Opened<GrnDataset>,
    /// For each column that the setting `obs` names.
    labels: BTreeMap<String, Names>,
    conditions: Names,
    gene_names: Names,
    selected_genes: Names,
    held_out: Names,
}

#[pymethods]
impl Cells {
    #[new]
    #[pyo3(signature = (path, *, config = None, rank = None, world_size = None, **settings))]
    fn new(
        py: Python<'_>,
        path: &Bound<'_, PyAny>,
        config: Option<PathBuf>,
        rank: Option<usize>,
        world_size: Option<usize>,
        settings: Option<&Settings<'_>>,
    ) -> PyResult<Self> {
        let ranks = Ranks::new(py, rank, world_size)?;
        let config: GrnConfig = settings::of_table(config.as_deref(), "cells", settings)?;
        let mut config = config.with_shard(ranks.shard);
        if let Some(file) = &mut config.delta {
            *file = absolute(file)?;
        }
        if let Some(GeneVocabulary::File(file)) = &mut config.vocabulary {
            *file = absolute(file)?;
        }
        let files = paths(path)?;
        let batch_size = Some(config.batch_size);
        Ok(Self {
            labels: config.obs.iter().map(|column| (column.clone(), Names::default())).collect(),
            opened: Opened::new(py, ranks, batch_size, move || {
                GrnDataset::open_all(&files, config)
            })?,
            conditions: Names::default(),
            gene_names: Names::default(),
            selected_genes: Names::default(),
            held_out: Names::default(),
        })
    }

    /// Writes a store that gives the same batches faster, as `tallow cells prepare` does. It keeps the
    /// entries of obsm that `keep_obsm` names, and by default all.
    #[staticmethod]
    #[pyo3(signature = (path, out, *, keep_obsm = None, config = None, progress = None, **settings))]
    fn prepare<'py>(
        path: &Bound<'py, PyAny>,
        out: PathBuf,
        keep_obsm: Option<Vec<String>>,
        config: Option<PathBuf>,
        progress: Option<&Bound<'py, PyAny>>,
        settings: Option<&Settings<'_>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = path.py();
        let mut config: GrnConfig = settings::of_table(config.as_deref(), "cells", settings)?;
        let files = paths(path)?;
        let out = absolute(&out)?;
        let prepare = move |report| {
            let data = AnnData::open_all(&files)?;
            config.obsm = keep_obsm.map_or_else(|| data.embeddings(), Ok)?;
            tallow_cells::prepare(&data, out, &config, report)
        };
        as_dict(py, &with_progress(py, "preparing", progress, prepare)?)
    }

    /// Pairs of a control and a perturbed cell that is not held out.
    fn train(&self, py: Python<'_>) -> PyResult<Loader> {
        self.opened.split(py, GrnDataset::train)
    }

    /// Each cell that is held out for validation, once, with a control, on a fixed list of genes.
    fn validation(&self, py: Python<'_>) -> PyResult<Loader> {
        self.opened.split(py, GrnDataset::validation)
    }

    /// As `validation`, of the conditions that the setting `test` holds out.
    fn test(&self, py: Python<'_>) -> PyResult<Loader> {
        self.opened.split(py, GrnDataset::test)
    }

    /// The same as `validation`.
    fn evaluation(&self, py: Python<'_>) -> PyResult<Loader> {
        self.opened.split(py, GrnDataset::evaluation)
    }

    /// Each cell that is not held out, once an epoch and without pairs.
    fn unpaired(&self, py: Python<'_>) -> PyResult<Loader> {
        self.opened.split(py, GrnDataset::unpaired)
    }

    /// Each control once, in order, on the genes of `validation`.
    fn controls(&self, py: Python<'_>) -> PyResult<Loader> {
        self.opened.split(py, GrnDataset::controls)
    }

    /// Each cell once, in order, on all selected genes: those that a cache of attention must have.
    /// The held-out cells are among them, so don't train on it.
    fn all(&self, py: Python<'_>) -> PyResult<Loader> {
        self.opened.split(py, GrnDataset::all)
    }

    /// A scorer of predictions for the conditions of `val` or `test`. It takes a pass over the screen.
    #[pyo3(signature = (split = "val"))]
    fn scorer(&self, py: Python<'_>, split: &str) -> PyResult<ChangeScorer> {
        ChangeScorer::new(py, &self.opened.dataset, split.parse().map_err(value_error)?)
    }

    /// A condition's row of `condition_id`.
    fn condition_id(&self, condition: &str) -> PyResult<Vec<u32>> {
        let missing = || PyKeyError::new_err(format!("the screen has no condition {condition}"));
        self.opened.dataset.conditions().ids(condition).ok_or_else(missing)
    }

    /// The columns of `obs` in which a control agrees with its target.
    #[getter]
    fn matched_columns(&self) -> &[String] {
        self.opened.dataset.matched_columns()
    }

    /// The labels behind the `codes` of a column that the setting `obs` names.
    fn labels(&self, py: Python<'_>, column: &str) -> PyResult<Py<PyList>> {
        match (self.labels.get(column), self.opened.dataset.carried_labels(column)) {
            (Some(list), Some(labels)) => list.get(py, || labels),
            _ => Err(PyKeyError::new_err(format!("the setting `obs` does not name {column}"))),
        }
    }

    /// The names behind `condition_id`.
    #[getter]
    fn conditions(&self, py: Python<'_>) -> PyResult<Py<PyList>> {
        self.conditions.get(py, || self.opened.dataset.conditions().parts())
    }

    /// The control's id, which also pads `condition_id`.
    #[getter]
    fn control_id(&self) -> u32 {
        self.opened.dataset.conditions().control()
    }

    /// The names behind `input_gene_ids`.
    #[getter]
    fn gene_names(&self, py: Python<'_>) -> PyResult<Py<PyList>> {
        self.gene_names.get(py, || self.opened.dataset.data().gene_names())
    }

    /// The names of the genes that batches are drawn from, in the file's order.
    #[getter]
    fn selected_genes(&self, py: Python<'_>) -> PyResult<Py<PyList>> {
        let screen = &self.opened.dataset;
        let names = screen.data().gene_names();
        self.selected_genes.get(py, || screen.selected_genes().map(|gene| &names[gene as usize]))
    }

    /// The conditions of which any cell is held out.
    #[getter]
    fn held_out(&self, py: Python<'_>) -> PyResult<Py<PyList>> {
        self.held_out.get(py, || self.opened.dataset.held_out())
    }

    fn __reduce__(&self) -> PyResult<()> {
        Err(torch::not_a_dataset("pickled"))
    }
}
