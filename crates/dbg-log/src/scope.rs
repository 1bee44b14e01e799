use std::fmt;
use std::sync::Arc;

use crate::guard::{self, Guard};
use crate::keys::{self, KeyId};
use crate::state::{Shared, State};
use crate::value::Sample;
use crate::{Failure, Reduce, Value};

/// A prefix to log under. It is cheap to clone and to keep in a model's layers, and works from any
/// thread. The default is disabled, as is any scope once its logger has ended.
///
/// In names, `.` and `/` both separate scopes. Logging never fails on the spot: a value that
/// cannot be used is a warning of the next [`commit_or_warn`](crate::Logger::commit_or_warn).
#[derive(Clone, Default)]
pub struct Scope {
    pub(crate) shared: Option<Arc<Shared>>,
    path: Arc<str>,
    /// The key of `path` where no scope is entered, unless it was refused.
    key: Option<KeyId>,
}

impl Scope {
    pub(crate) fn root(shared: Arc<Shared>) -> Self {
        Self { shared: Some(shared), path: "".into(), key: Some(keys::ROOT) }
    }

    /// A scope inside this one.
    pub fn scope(&self, name: &str) -> Self {
        let Some(shared) = &self.shared else { return Self::default() };
        let keys = &mut shared.lock().keys;
        let key = self.key.and_then(|parent| keys.below(parent, name).ok());
        let path = match key {
            Some(key) => Arc::clone(keys.path(key)),
            None => keys::join(&self.path, name).into(),
        };
        Self { shared: Some(Arc::clone(shared)), path, key }
    }

    /// Puts this scope before everything that the thread logs to this logger, through kept scopes
    /// and metrics too, until the guard is dropped. Other threads are not affected.
    pub fn enter(&self) -> Guard {
        let Some(shared) = &self.shared else { return Guard::new(0, &self.path, None) };
        let state = &mut *shared.lock();
        let key = match self.resolve(shared, state) {
            Ok(key) => Some(key),
            Err(failure) => {
                state.fail(*failure);
                None
            }
        };
        Guard::new(shared.id, &self.path, key)
    }

    /// A handle on one key, which saves looking its name up for each value.
    pub fn metric(&self, name: &str, reduce: Reduce) -> Metric {
        Metric { scope: self.scope(name), reduce }
    }

    /// [`add`](Self::add) as a closure, for a source of values that does not know this crate.
    pub fn recorder(&self) -> impl Fn(&str, f64) + Send + Sync + use<> {
        let scope = self.clone();
        move |name, value| scope.add(name, value)
    }

    /// Logs a value, to be reported as the window's mean.
    #[inline]
    pub fn add(&self, name: &str, value: impl Value) {
        self.log(Some(name), Reduce::Mean, value);
    }

    /// Logs a value, to be reported as the window's least.
    #[inline]
    pub fn min(&self, name: &str, value: impl Value) {
        self.log(Some(name), Reduce::Min, value);
    }

    /// Logs a value, to be reported as the window's greatest.
    #[inline]
    pub fn max(&self, name: &str, value: impl Value) {
        self.log(Some(name), Reduce::Max, value);
    }

    /// Logs a value, to be reported as the window's sum.
    #[inline]
    pub fn sum(&self, name: &str, value: impl Value) {
        self.log(Some(name), Reduce::Sum, value);
    }

    /// Logs a value that replaces the window's earlier ones.
    #[inline]
    pub fn last(&self, name: &str, value: impl Value) {
        self.log(Some(name), Reduce::Last, value);
    }

    #[inline]
    fn log(&self, name: Option<&str>, reduce: Reduce, value: impl Value) {
        let Some(shared) = &self.shared else { return };
        // The sample is made before the lock is taken, so that an unused closure in it is dropped
        // after the lock is released.
        let sample = value.into_sample();
        let state = &mut *shared.lock();
        if state.ended {
            return;
        }
        let key = match (self.resolve(shared, state), name) {
            (Ok(scope), Some(name)) => state.keys.below(scope, name),
            (resolved, _) => resolved,
        };
        match (key, &sample) {
            (Ok(key), &Sample::Number(number)) if state.try_add(key, reduce, number) => {}
            (Ok(key), _) => state.add(key, reduce, sample),
            (Err(failure), _) => state.fail(*failure),
        }
    }

    #[inline]
    fn resolve(&self, shared: &Shared, state: &mut State) -> Result<KeyId, Box<Failure>> {
        match self.key {
            Some(key) if !guard::any_entered() => Ok(key),
            _ => guard::resolve(shared.id, &self.path, &mut state.keys),
        }
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Scope").field(&self.path).finish()
    }
}

/// A kept handle on one key: see [`Scope::metric`].
#[derive(Clone, Debug, Default)]
pub struct Metric {
    scope: Scope,
    reduce: Reduce,
}

impl Metric {
    /// Logs a value.
    #[inline]
    pub fn add(&self, value: impl Value) {
        self.scope.log(None, self.reduce, value);
    }
}
