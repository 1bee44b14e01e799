use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

/// Workers are never further apart than this many epochs or passes, unless those are tiny.
const KEPT: usize = 4;

/// The last few results of a pure function, so that workers compute each once.
#[derive(Debug)]
pub(crate) struct Recent<T: ?Sized>(Mutex<VecDeque<(u64, Arc<T>)>>);

impl<T: ?Sized> Recent<T> {
    pub(crate) fn new() -> Self {
        Self(Mutex::default())
    }

    pub(crate) fn get(&self, key: u64, compute: impl FnOnce() -> Arc<T>) -> Arc<T> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, value)) = kept.iter().find(|(known, _)| *known == key) {
            return Arc::clone(value);
        }
        let value = compute();
        kept.push_front((key, Arc::clone(&value)));
        kept.truncate(KEPT);
        value
    }
}
