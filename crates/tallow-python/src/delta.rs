//! The cache of each cell's attention.

use std::path::PathBuf;
use std::sync::Arc;

use ndarray::{Array3, ArrayView2, Ix1, Ix2, Ix3};
use numpy::{IntoPyArray, PyArray};
use pyo3::prelude::*;
use pyo3::types::PyList;
use tallow_delta::{Error, Precision, WriterConfig};
use tallow_loader::fork_safe;

use crate::arguments::{self, array};
use crate::background::interruptible;
use crate::errors::{OrRaise, value_error};
use crate::names::Names;
use crate::open::Open;

/// Writes a cache of genes × genes matrices that appears whole on `close`, or not at all.
///
/// `genes` is their number, or their names, by which a screen finds its own among them. With `top_k`,
/// each row keeps only so many entries, the largest by magnitude.
#[pyclass(module = "tallow", frozen)]
pub(crate) struct DeltaWriter(Open<tallow_delta::DeltaWriter>);

#[pymethods]
impl DeltaWriter {
    #[new]
    #[pyo3(signature = (path, genes, *, top_k = None, precision = "f16"))]
    fn new(
        path: PathBuf,
        genes: &Bound<'_, PyAny>,
        top_k: Option<usize>,
        precision: &str,
    ) -> PyResult<Self> {
        let mut config = WriterConfig::default();
        config.top_k = top_k;
        config.precision = match precision {
            "f16" => Precision::F16,
            "f32" => Precision::F32,
            other => return Err(value_error(format!("precision must be f16 or f32, not {other}"))),
        };
        config.gene_names = genes.len().is_ok().then(|| genes.extract()).transpose()?;
        let count =
            config.gene_names.as_ref().map_or_else(|| genes.extract(), |names| Ok(names.len()))?;
        let writer = tallow_delta::DeltaWriter::create(path, count, config).or_raise()?;
        Ok(Self(Open::new("writer", writer)))
    }

    /// Adds a cell from its whole matrix. A cell that is refused is left out, and others can follow.
    fn add(&self, py: Python<'_>, cell: &str, matrix: &Bound<'_, PyAny>) -> PyResult<()> {
        let matrix = array::<f32, Ix2>("matrix", matrix)?;
        let matrix = matrix.as_array();
        self.0.without_gil(py, |writer| fork_safe(|| writer.add_dense(cell, matrix)).or_raise())?
    }

    /// Adds a cell from each row's values and their columns, both (genes, k), as `torch.topk` gives them.
    fn add_top_k(
        &self,
        py: Python<'_>,
        cell: &str,
        values: &Bound<'_, PyAny>,
        indices: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let values = array::<f32, Ix2>("values", values)?;
        let indices = arguments::indices::<Ix2>("indices", indices)?;
        let values = values.as_array();
        let indices = indices.as_array();
        if values.dim() != indices.dim() {
            return Err(value_error(format!(
                "values has the shape {:?}, but indices {:?}",
                values.dim(),
                indices.dim()
            )));
        }
        self.0.without_gil(py, |writer| add_rows(writer, cell, values, indices).or_raise())?
    }

    /// Puts the cache in place.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.0.close(py, |writer| writer.finish())
    }

    fn __enter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    /// After an exception, nothing is written.
    #[pyo3(signature = (kind, _error, _traceback, /))]
    fn __exit__(
        &self,
        kind: &Bound<'_, PyAny>,
        _error: Py<PyAny>,
        _traceback: Py<PyAny>,
    ) -> PyResult<()> {
        if kind.is_none() { self.close(kind.py()) } else { self.0.abandon(kind.py()) }
    }
}

fn add_rows(
    writer: &mut tallow_delta::DeltaWriter,
    cell: &str,
    values: ArrayView2<'_, f32>,
    indices: ArrayView2<'_, i64>,
) -> Result<(), Error> {
    let mut rows = writer.cell(cell)?;
    for (values, indices) in values.outer_iter().zip(indices.outer_iter()) {
        rows.sparse_row(indices.iter().copied().zip(values.iter().copied()))?;
    }
    rows.finish()
}

/// An open cache: for each named cell, a sparse genes × genes matrix.
#[pyclass(module = "tallow", frozen)]
pub(crate) struct DeltaCache {
    cache: Arc<tallow_delta::DeltaCache>,
    cell_names: Names,
    gene_names: Names,
}

type Query =
    fn(&tallow_delta::DeltaCache, &[String], &[String], &[u32]) -> Result<Array3<f32>, Error>;
type Answer<'py> = PyResult<Bound<'py, PyArray<f32, Ix3>>>;

impl DeltaCache {
    fn ask<'py>(
        &self,
        query: Query,
        sources: Vec<String>,
        targets: Vec<String>,
        genes: &Bound<'py, PyAny>,
    ) -> Answer<'py> {
        let py = genes.py();
        let column = |&gene: &i64| {
            gene.try_into().map_err(|_| value_error(format!("there is no gene {gene}")))
        };
        let genes: Vec<u32> = arguments::indices::<Ix1>("genes", genes)?
            .as_slice()?
            .iter()
            .map(column)
            .collect::<PyResult<_>>()?;
        let cache = Arc::clone(&self.cache);
        let answer =
            interruptible(py, move || fork_safe(|| query(&cache, &sources, &targets, &genes)))?;
        Ok(answer.into_pyarray(py))
    }
}

#[pymethods]
impl DeltaCache {
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        let cache = interruptible(py, || tallow_delta::DeltaCache::open(path))?.into();
        Ok(Self { cache, cell_names: Names::default(), gene_names: Names::default() })
    }

    /// Mean, standard deviation, max and min over each row of `lookup_delta`, which is never built:
    /// (pairs, genes, 4).
    fn row_stats<'py>(
        &self,
        sources: Vec<String>,
        targets: Vec<String>,
        genes: &Bound<'py, PyAny>,
    ) -> Answer<'py> {
        self.ask(tallow_delta::DeltaCache::row_stats, sources, targets, genes)
    }

    /// Target minus source for each pair of cells, on these of the cache's genes: (pairs, genes, genes).
    fn lookup_delta<'py>(
        &self,
        sources: Vec<String>,
        targets: Vec<String>,
        genes: &Bound<'py, PyAny>,
    ) -> Answer<'py> {
        self.ask(tallow_delta::DeltaCache::lookup_delta, sources, targets, genes)
    }

    /// In the order in which they were written.
    #[getter]
    fn cell_names(&self, py: Python<'_>) -> PyResult<Py<PyList>> {
        self.cell_names.get(py, || self.cache.cell_names())
    }

    /// `None` unless the writer was given them.
    #[getter]
    fn gene_names(&self, py: Python<'_>) -> PyResult<Option<Py<PyList>>> {
        self.cache.gene_names().map(|names| self.gene_names.get(py, || names)).transpose()
    }

    /// The side of each matrix.
    #[getter]
    fn genes(&self) -> usize {
        self.cache.genes()
    }
}
