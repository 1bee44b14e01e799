use std::path::PathBuf;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyMapping;
use tallow_tfrecord::IndexCache;
use tallow_tokens::{ConvertConfig, TextConfig, TokenConfig, TokenDataset, TokenSource};

use super::Opened;
use crate::arguments::{absolute, as_dict, paths};
use crate::errors::value_error;
use crate::loader::Loader;
use crate::progress::with_progress;
use crate::settings::{self, Settings};
use crate::torch::{self, Ranks};

/// Token files as rows for next-token prediction.
///
/// `path` is a file or a folder, a list of those, or a dict of those and their weights.
#[pyclass(module = "tallow", frozen)]
pub(crate) struct Tokens(Opened<TokenDataset>);

#[pymethods]
impl Tokens {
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
        let config = settings::of_table(config.as_deref(), "tokens", settings)?;
        let config = with_absolute_paths(config)?.with_shard(ranks.shard);
        let sources = sources(path)?;
        let batch_size = Some(config.batch_size);
        Opened::new(py, ranks, batch_size, move || TokenDataset::mix(sources, config)).map(Self)
    }

    /// Writes `out.bin` and `out.idx`, as `tallow tokens convert` does: from ids in Parquet or Arrow
    /// or, with a `tokenizer`, from texts or chats.
    #[staticmethod]
    #[pyo3(signature = (
        inputs, out, *, tokenizer = None, column = None, loss_masks = true, document = None,
        eos = None, chat_template = None, threads = None, progress = None,
    ))]
    #[allow(clippy::too_many_arguments, reason = "they are Python's keyword arguments")]
    fn convert<'py>(
        inputs: &Bound<'py, PyAny>,
        out: PathBuf,
        tokenizer: Option<PathBuf>,
        column: Option<String>,
        loss_masks: bool,
        document: Option<&str>,
        eos: Option<u32>,
        chat_template: Option<PathBuf>,
        threads: Option<usize>,
        progress: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = inputs.py();
        let inputs = paths(inputs)?;
        let out = absolute(&out)?;
        let Some(tokenizer) = tokenizer else {
            if document.is_some() || eos.is_some() || chat_template.is_some() || threads.is_some() {
                let problem = "`document`, `eos`, `chat_template` and `threads` need a `tokenizer`";
                return Err(PyTypeError::new_err(problem));
            }
            let mut config = ConvertConfig::default().with_loss_masks(loss_masks);
            config.column = column.unwrap_or(config.column);
            let convert = move |report| tallow_tokens::convert(&inputs, out, &config, report);
            return as_dict(py, &with_progress(py, "converting", progress, convert)?);
        };
        let mut config = TextConfig::new(absolute(&tokenizer)?).with_loss_masks(loss_masks);
        config.column = column;
        if let Some(document) = document {
            config.document = document.parse().map_err(value_error)?;
        }
        config.eos = eos;
        config.chat_template = chat_template.as_deref().map(absolute).transpose()?;
        config.threads = threads.unwrap_or(config.threads);
        let convert = move |report| tallow_tokens::convert_text(&inputs, out, &config, report);
        as_dict(py, &with_progress(py, "tokenising", progress, convert)?)
    }

    /// The rows for training.
    fn train(&self, py: Python<'_>) -> PyResult<Loader> {
        self.0.split(py, TokenDataset::train)
    }

    /// The held-out share and the files named for validation, each row once.
    fn validation(&self, py: Python<'_>) -> PyResult<Loader> {
        self.0.split(py, TokenDataset::validation)
    }

    /// The files named for a test, each row once.
    fn test(&self, py: Python<'_>) -> PyResult<Loader> {
        self.0.split(py, TokenDataset::test)
    }

    fn __reduce__(&self) -> PyResult<()> {
        Err(torch::not_a_dataset("pickled"))
    }
}

pub(super) fn with_absolute_paths(mut config: TokenConfig) -> PyResult<TokenConfig> {
    let indexes = config.index_dir.take().map_or_else(IndexCache::default, IndexCache::in_folder);
    config.index_dir = Some(absolute(indexes.folder())?);
    Ok(config)
}

fn sources(path: &Bound<'_, PyAny>) -> PyResult<Vec<TokenSource>> {
    let Ok(weights) = path.cast::<PyMapping>() else {
        return Ok(paths(path)?.into_iter().map(TokenSource::new).collect());
    };
    let weights: Vec<(PathBuf, f64)> = weights.items()?.extract()?;
    weights.iter().map(|(path, weight)| Ok((absolute(path)?, *weight).into())).collect()
}
