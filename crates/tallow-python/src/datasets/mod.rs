//! The datasets. Their keyword arguments are the keys of their config tables.

mod cells;
mod go;
mod scenes;
mod tokens;

use std::sync::Arc;

use pyo3::prelude::*;

pub(crate) use self::cells::Cells;
pub(crate) use self::go::Go;
pub(crate) use self::scenes::Scenes;
pub(crate) use self::tokens::Tokens;
use crate::background::interruptible;
use crate::errors::Failure;
use crate::loader::Loader;
use crate::source::Source;
use crate::torch::Ranks;

/// An open dataset, with what its loaders need to know.
struct Opened<D> {
    dataset: Arc<D>,
    ranks: Ranks,
    batch_size: Option<usize>,
}

impl<D: Send + Sync + 'static> Opened<D> {
    fn new<E: Failure>(
        py: Python<'_>,
        ranks: Ranks,
        batch_size: Option<usize>,
        open: impl FnOnce() -> Result<D, E> + Send + 'static,
    ) -> PyResult<Self> {
        Ok(Self { dataset: interruptible(py, open)?.into(), ranks, batch_size })
    }

    fn split<S: Source + 'static, E: Failure + 'static>(
        &self,
        py: Python<'_>,
        which: fn(&D) -> Result<S, E>,
    ) -> PyResult<Loader> {
        let dataset = Arc::clone(&self.dataset);
        let source = interruptible(py, move || which(&dataset))?;
        Ok(Loader::new(source, self.ranks.follows_group, self.batch_size))
    }
}
