//! What a logger and all its scopes share: each key's values since the last report.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::accumulator::Accumulator;
use crate::guard::{self, Entered};
use crate::keys::{KeyId, Keys, ROOT};
use crate::value::{Closure, Sample};
use crate::{Error, Failure, Reduce};

/// The most failures kept for one error, so that a logger that is never committed stays small.
const MAX_FAILURES: usize = 100;

/// Ignores poisoning: the only user code that runs under these locks is a sink's, and a panic there
/// leaves the state whole.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct Shared {
    pub(crate) id: u64,
    state: Mutex<State>,
}

impl Shared {
    pub(crate) fn new(max_keys: usize, last_step: Option<u64>) -> Self {
        Self { id: guard::unique_id(), state: State::new(max_keys, last_step).into() }
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

pub(crate) struct State {
    pub(crate) keys: Keys,
    /// Each key's values, indexed by key. A scope that is never logged to has no slot.
    slots: Vec<Option<Slot>>,
    /// The keys that have values, each once.
    in_window: Vec<KeyId>,
    /// The keys that got a value since the last commit, each once.
    in_step: Vec<KeyId>,
    pub(crate) deferred: Vec<Deferred>,
    failures: Vec<Failure>,
    pub(crate) last_step: Option<u64>,
    pub(crate) ended: bool,
}

struct Slot {
    values: Accumulator,
    in_step: bool,
    /// The last committed step that fed it.
    step: u64,
    reported_step: Option<u64>,
    /// How many values the key was ever given. A value's position in that count is its *turn*.
    given: u64,
    /// The latest turn whose value is known. It keeps a closure that runs late from replacing a
    /// later `last`.
    settled: u64,
}

pub(crate) struct Deferred {
    pub(crate) key: KeyId,
    pub(crate) turn: u64,
    pub(crate) guards: Vec<Entered>,
    pub(crate) closure: Closure,
}

impl State {
    fn new(max_keys: usize, last_step: Option<u64>) -> Self {
        Self {
            keys: Keys::new(max_keys),
            slots: Vec::new(),
            in_window: Vec::new(),
            in_step: Vec::new(),
            deferred: Vec::new(),
            failures: Vec::new(),
            last_step,
            ended: false,
        }
    }

    /// The common case, kept small enough to inline: a number for a key that is in use.
    #[inline]
    pub(crate) fn try_add(&mut self, key: KeyId, reduce: Reduce, value: f64) -> bool {
        let Some(Some(slot)) = self.slots.get_mut(key) else { return false };
        if slot.values.reduce != reduce {
            return false;
        }
        slot.given += 1;
        slot.settled = slot.given;
        Self::mark_fed(slot, key, &mut self.in_window, &mut self.in_step);
        slot.values.add(value);
        true
    }

    pub(crate) fn add(&mut self, key: KeyId, reduce: Reduce, sample: Sample) {
        if key == ROOT {
            return self.fail_key(key, "a key needs a name".into());
        }
        if self.slots.len() <= key {
            self.slots.resize_with(key + 1, || None);
        }
        let new = || Slot {
            values: Accumulator::new(reduce),
            in_step: false,
            step: 0,
            reported_step: None,
            given: 0,
            settled: 0,
        };
        let slot = self.slots[key].get_or_insert_with(new);
        if slot.values.reduce != reduce {
            let cause =
                format!("it is logged as {:?}, and cannot also be {reduce:?}", slot.values.reduce);
            return self.fail_key(key, cause);
        }
        slot.given += 1;
        let turn = slot.given;
        self.settle(key, turn, sample);
    }

    /// Takes in the value that was given to `key` in this turn.
    pub(crate) fn settle(&mut self, key: KeyId, turn: u64, sample: Sample) {
        let Some(slot) = &mut self.slots[key] else { return };
        let overtaken = slot.values.reduce == Reduce::Last && turn < slot.settled;
        if !matches!(sample, Sample::Failed(_) | Sample::Deferred(_)) {
            slot.settled = slot.settled.max(turn);
        }
        match sample {
            Sample::Failed(cause) => self.fail_key(key, cause),
            Sample::Deferred(closure) => {
                self.deferred.push(Deferred { key, turn, guards: guard::snapshot(), closure })
            }
            _ if overtaken => {}
            Sample::Number(value) => {
                Self::mark_fed(slot, key, &mut self.in_window, &mut self.in_step);
                slot.values.add(value);
            }
            #[cfg(feature = "candle")]
            Sample::Tensor(value) => {
                // A first tensor is only stored, so a key is never marked and then left empty.
                Self::mark_fed(slot, key, &mut self.in_window, &mut self.in_step);
                if let Err(error) = slot.values.add_tensor(value) {
                    self.fail_key(key, error.to_string());
                }
            }
        }
    }

    #[inline]
    fn mark_fed(slot: &mut Slot, key: KeyId, in_window: &mut Vec<KeyId>, in_step: &mut Vec<KeyId>) {
        if !slot.in_step {
            slot.in_step = true;
            in_step.push(key);
            if slot.values.is_empty() {
                in_window.push(key);
            }
        }
    }

    /// Gives the values since the last commit their step. Without a `step`, as at a flush, they go
    /// to the last committed step, or to the next one if their key has been reported at that step.
    pub(crate) fn close_step(&mut self, step: Option<u64>) {
        let last = self.last_step.unwrap_or(0);
        for key in self.in_step.drain(..) {
            if let Some(slot) = &mut self.slots[key] {
                slot.in_step = false;
                slot.step = match step {
                    Some(step) => step,
                    None if slot.reported_step == Some(last) => last.saturating_add(1),
                    None => last,
                };
            }
        }
        self.last_step = step.or(self.last_step);
    }

    /// Calls `each` with every key's path, step and values, and empties the window. The step must
    /// have been [closed](Self::close_step).
    pub(crate) fn drain_window(&mut self, mut each: impl FnMut(&Arc<str>, u64, &mut Accumulator)) {
        for key in self.in_window.drain(..) {
            if let Some(slot) = &mut self.slots[key] {
                slot.reported_step = Some(slot.step);
                each(self.keys.path(key), slot.step, &mut slot.values);
                slot.values = Accumulator::new(slot.values.reduce);
            }
        }
    }

    fn fail_key(&mut self, key: KeyId, cause: String) {
        self.fail(Failure { key: self.keys.path(key).to_string(), cause });
    }

    pub(crate) fn fail(&mut self, failure: Failure) {
        if self.failures.len() < MAX_FAILURES
            && self.failures.iter().all(|known| known.key != failure.key)
        {
            self.failures.push(failure);
        }
    }

    pub(crate) fn take_failures(&mut self) -> Result<(), Error> {
        if self.failures.is_empty() {
            Ok(())
        } else {
            Err(Error::Values(std::mem::take(&mut self.failures)))
        }
    }
}
