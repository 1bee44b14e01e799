//! Where a loader's own iterators are, and what the next `for` over it gives.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tallow_loader::Cursor;

/// Shared by a loader and its iterators.
pub(crate) struct Position(Mutex<Mark>);

#[derive(Clone, Copy)]
pub(crate) struct Mark {
    pub(crate) cursor: Cursor,
    pub(crate) next: NextFor,
}

/// What the next `for` over the loader gives.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NextFor {
    /// A whole epoch. As with a `DataLoader`, an epoch that was left early is not continued.
    Epoch,
    /// The rest of the epoch of a state that was just loaded.
    Rest,
    /// Nothing: `set_epoch` has named the epoch whose last batch that state comes after.
    Nothing,
}

impl Position {
    pub(crate) fn new(cursor: Cursor) -> Self {
        Self(Mutex::new(Mark { cursor, next: NextFor::Epoch }))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Mark> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn advance(&self, cursor: Cursor) {
        *self.lock() = Mark { cursor, next: NextFor::Epoch };
    }

    pub(crate) fn load(&self, cursor: Cursor) {
        *self.lock() = Mark { cursor, next: NextFor::Rest };
    }
}
