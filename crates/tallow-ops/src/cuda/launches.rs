//! The kernels that a trial has launched, which its error names.

use std::cell::RefCell;

thread_local! {
    /// During a trial, the kernels that it has launched.
    pub(super) static LAUNCHED: RefCell<Option<Vec<&'static str>>> = const { RefCell::new(None) };
}

pub(super) fn note_launch(kernel: &'static str) {
    LAUNCHED.with_borrow_mut(|launched| {
        if let Some(launched) = launched
            && !launched.contains(&kernel)
        {
            launched.push(kernel);
        }
    });
}
