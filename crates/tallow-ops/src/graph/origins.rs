//! Which recorded operation a tensor belongs to.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use candle_core::{Tensor, TensorId};

use super::lock::lock;
use super::node::Node;

/// The operation that a result or a handle belongs to.
#[derive(Clone)]
pub(super) enum Origin {
    Result { node: Arc<Node>, handle: Tensor, output: usize },
    Handle(Arc<Node>),
}

/// The origin of each result and handle that is alive.
pub(super) static ORIGINS: LazyLock<Mutex<HashMap<TensorId, Origin>>> =
    LazyLock::new(Mutex::default);

/// A tensor's entry in [`ORIGINS`]. The tensor's custom operation owns it, so they end together.
#[derive(Default)]
pub(super) struct Entry(OnceLock<TensorId>);

impl Entry {
    pub(super) fn fill(&self, tensor: &Tensor, origin: Origin) {
        lock(&ORIGINS).insert(*self.0.get_or_init(|| tensor.id()), origin);
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let Some(id) = self.0.get() else { return };
        let origin = lock(&ORIGINS).remove(id);
        // The origin is dropped only after the lock is released, since it may drop further entries.
        drop(origin);
    }
}
