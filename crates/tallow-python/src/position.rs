//! Where a loader's own loops are, and what the next `for` over it gives.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use tallow_loader::Cursor;

/// So many looks in a row do not count. A program that makes more is using them to draw batches.
const MOST_LOOKS: u32 = 3;

/// Shared by a loader and its iterators.
///
/// A *look* is a loop that is left after its first batch, as `next(iter(loader))` is. It does not
/// count as an epoch, since one rank alone may make it.
pub(crate) struct Position(Mutex<State>);

struct State {
    /// What `state_dict` gives.
    cursor: Cursor,
    next: NextFor,
    looks: Option<Looks>,
    /// The loop that moved the cursor last, until it ends or is dropped.
    running: Weak<Loop>,
}

#[derive(Clone, Copy)]
struct Looks {
    count: u32,
    /// What the first of them was given.
    before: NextFor,
}

/// What the next `for` over the loader gives.
#[derive(Clone, Copy)]
pub(crate) enum NextFor {
    /// A whole epoch.
    Epoch(u64),
    /// A whole epoch, since the one before it was left early. As with a `DataLoader`, that one is over.
    AfterEarlyExit(u64),
    /// The rest of the epoch of a state that was just loaded.
    Rest(Cursor),
    /// Nothing: `set_epoch` has named the epoch whose last batch that state comes after.
    Nothing(Cursor),
}

/// One `for` over a loader.
pub(crate) struct Loop {
    pub(crate) began_with: NextFor,
}

impl Position {
    pub(crate) fn new(cursor: Cursor) -> Self {
        Self(Mutex::new(State::at(cursor, NextFor::Epoch(cursor.epoch()))))
    }

    pub(crate) fn cursor(&self) -> Cursor {
        self.lock().cursor
    }

    pub(crate) fn next_for(&self) -> NextFor {
        self.lock().next_for()
    }

    pub(crate) fn load(&self, cursor: Cursor) {
        *self.lock() = State::at(cursor, NextFor::Rest(cursor));
    }

    /// `start` is the cursor at which the wanted epoch begins.
    pub(crate) fn set_epoch(&self, start: Cursor) {
        let epoch = start.epoch();
        let mut state = self.lock();
        let loaded = match state.next_for() {
            NextFor::Rest(cursor) | NextFor::Nothing(cursor) => Some(cursor),
            NextFor::Epoch(_) | NextFor::AfterEarlyExit(_) => None,
        };
        *state = match loaded {
            Some(cursor) if cursor.epoch() == epoch => State::at(cursor, NextFor::Rest(cursor)),
            Some(cursor) if cursor.place() == 0 && cursor.epoch().checked_sub(1) == Some(epoch) => {
                State::at(cursor, NextFor::Nothing(cursor))
            }
            _ => State::at(start, NextFor::Epoch(epoch)),
        };
    }

    /// A loop has handed out its first batch, and may yet turn out to be a look.
    pub(crate) fn note_first_batch(&self, of: &Arc<Loop>, cursor: Cursor) {
        let mut state = self.lock();
        if state.running.strong_count() > 0 {
            // A look from within another loop must not move that loop's state.
            return;
        }
        let count = state.looks.map_or(0, |looks| looks.count).saturating_add(1);
        *state = State::after(cursor, Arc::downgrade(of));
        state.looks = Some(Looks { count, before: of.began_with });
    }

    pub(crate) fn note_later_batch(&self, of: &Arc<Loop>, cursor: Cursor) {
        *self.lock() = State::after(cursor, Arc::downgrade(of));
    }

    pub(crate) fn note_end(&self, cursor: Cursor) {
        *self.lock() = State::after(cursor, Weak::new());
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn at(cursor: Cursor, next: NextFor) -> Self {
        Self { cursor, next, looks: None, running: Weak::new() }
    }

    /// The state once a loop has come as far as `cursor`.
    fn after(cursor: Cursor, running: Weak<Loop>) -> Self {
        let next = match cursor.place() {
            0 => NextFor::Epoch(cursor.epoch()),
            _ => NextFor::AfterEarlyExit(cursor.epoch().saturating_add(1)),
        };
        Self { running, ..Self::at(cursor, next) }
    }

    fn next_for(&self) -> NextFor {
        match self.looks {
            Some(Looks { count: ..=MOST_LOOKS, before }) => before,
            _ => self.next,
        }
    }
}
