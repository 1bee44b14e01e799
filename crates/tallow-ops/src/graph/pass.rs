//! A backward pass that Tallow starts itself, and so can save work in.

use std::cell::RefCell;

use candle_core::backprop::GradStore;
use candle_core::{Result, Tensor};

thread_local! {
    /// The gradients of variables, while [`backward`] runs on this thread.
    static INTERCEPTED: RefCell<Option<GradStore>> = const { RefCell::new(None) };
}

/// The gradients that `loss.backward()` gives, in less time and memory.
///
/// candle adds each variable's gradient to a tensor of zeros; this hands it over as it is. It also
/// frees each operation's activations as soon as it has used them, as PyTorch does, so it must be
/// the last pass through them.
pub fn backward(loss: &Tensor) -> Result<GradStore> {
    /// Restores the outer pass's gradients, since a recomputation runs one pass within another.
    struct Outer(Option<GradStore>);

    impl Drop for Outer {
        fn drop(&mut self) {
            INTERCEPTED.set(self.0.take());
        }
    }

    let _outer = Outer(INTERCEPTED.replace(Some(GradStore::default())));
    let mut gradients = loss.backward()?;
    gradients.extend(INTERCEPTED.take().unwrap_or_default())?;
    Ok(gradients)
}

pub(super) fn is_running() -> bool {
    INTERCEPTED.with_borrow(Option::is_some)
}

/// Keeps a variable's gradient if [`backward`] is running. Any other is given back, for candle.
pub(super) fn intercept(input: &Tensor, gradient: Tensor) -> Result<Option<Tensor>> {
    if !input.is_variable() {
        return Ok(Some(gradient));
    }
    INTERCEPTED.with_borrow_mut(|intercepted| {
        let Some(intercepted) = intercepted.as_mut() else {
            return Ok(Some(gradient));
        };
        let sum = match intercepted.remove(input) {
            Some(earlier) => (earlier + gradient)?,
            None => gradient,
        };
        intercepted.insert(input, sum);
        Ok(None)
    })
}
