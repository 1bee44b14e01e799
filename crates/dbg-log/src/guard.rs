//! The scopes that the current thread has entered.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::Failure;
use crate::keys::{KeyId, Keys, ROOT};

thread_local! {
    static ENTERED: RefCell<Vec<Entered>> = const { RefCell::new(Vec::new()) };
    /// Needs no destructor, so the common case of no guard is a plain load.
    static ANY_ENTERED: Cell<bool> = const { Cell::new(false) };
}

/// A number that no other logger or guard of this process has.
pub(crate) fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

#[derive(Clone)]
pub(crate) struct Entered {
    guard: u64,
    logger: u64,
    /// The entered scope's own path.
    path: Arc<str>,
    /// The key of that path, once the enclosing guards have prefixed it.
    key: KeyId,
}

/// Keeps a scope entered on this thread until it is dropped: see [`Scope::enter`](crate::Scope::enter).
#[derive(Debug)]
#[must_use = "the scope is left at once unless the guard is bound to a name"]
pub struct Guard {
    id: u64,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl Guard {
    /// With no key, a guard that does nothing.
    pub(crate) fn new(logger: u64, path: &Arc<str>, key: Option<KeyId>) -> Self {
        let id = unique_id();
        if let Some(key) = key {
            change(|entered| {
                entered.push(Entered { guard: id, logger, path: Arc::clone(path), key })
            });
        }
        Self { id, stays_on_its_thread: PhantomData }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        change(|entered| entered.retain(|entry| entry.guard != self.id));
    }
}

fn change(change: impl FnOnce(&mut Vec<Entered>)) {
    let _ = ENTERED.try_with(|entered| {
        let mut entered = entered.borrow_mut();
        change(&mut entered);
        ANY_ENTERED.set(!entered.is_empty());
    });
}

#[inline]
pub(crate) fn any_entered() -> bool {
    ANY_ENTERED.get()
}

/// The key of `path` under this thread's guards. A path inside a scope that is itself entered
/// continues from that guard, so `train.add` under `train.enter()` is not `train/train`.
pub(crate) fn resolve(logger: u64, path: &str, keys: &mut Keys) -> Result<KeyId, Box<Failure>> {
    let split = ENTERED.try_with(|entered| split_at_guard(&entered.borrow(), logger, path));
    let (parent, rest) = split.unwrap_or((ROOT, path));
    keys.below(parent, rest)
}

/// The key of the guard that `path` continues from, and the part of `path` that goes below that key.
fn split_at_guard<'a>(entered: &[Entered], logger: u64, path: &'a str) -> (KeyId, &'a str) {
    let mut innermost = None;
    for entry in entered.iter().rev() {
        if entry.logger != logger || entry.path.is_empty() {
            continue;
        }
        if let Some(rest) = path.strip_prefix(&*entry.path)
            && (rest.is_empty() || rest.starts_with('/'))
        {
            return (entry.key, rest);
        }
        innermost = innermost.or(Some(entry.key));
    }
    (innermost.unwrap_or(ROOT), path)
}

pub(crate) fn snapshot() -> Vec<Entered> {
    ENTERED.try_with(|entered| entered.borrow().clone()).unwrap_or_default()
}

/// Runs `work`, which does not panic, with the guards of a snapshot in place of this thread's.
pub(crate) fn within<T>(mut snapshot: Vec<Entered>, work: impl FnOnce() -> T) -> T {
    change(|entered| std::mem::swap(entered, &mut snapshot));
    let result = work();
    change(|entered| *entered = snapshot);
    result
}
