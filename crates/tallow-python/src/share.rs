//! This rank's share of a split.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::source::Source;
use crate::torch;

/// A dataset may be opened before `init_process_group`, so the rank is looked up again whenever the
/// split is used.
pub(crate) struct Share {
    source: Mutex<Arc<dyn Source>>,
    /// False if the program has given the rank itself.
    follows_group: bool,
}

impl Share {
    pub(crate) fn new(source: Arc<dyn Source>, follows_group: bool) -> Self {
        Self { source: source.into(), follows_group }
    }

    pub(crate) fn source(&self, py: Python<'_>) -> PyResult<Arc<dyn Source>> {
        let of_group = if self.follows_group { torch::shard_of_group(py)? } else { None };
        let mut source = self.lock();
        if let Some(shard) = of_group
            && shard != source.config().shard
        {
            *source = source.with_shard(shard).or_raise()?;
        }
        Ok(Arc::clone(&source))
    }

    fn lock(&self) -> MutexGuard<'_, Arc<dyn Source>> {
        self.source.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
