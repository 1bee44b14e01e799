//! The slow steps, which report their progress and stop at Ctrl-C.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;

use crate::background::Background;
use crate::errors::{Failure, OrRaise};

/// What a library's slow step calls with `(done, total)`.
pub(crate) type Report = Box<dyn FnMut(u64, u64) + Send>;

#[derive(Default)]
struct Shared {
    /// The last report, until Python's callback has been given it.
    unseen: Mutex<Option<(u64, u64)>>,
    is_cancelled: AtomicBool,
}

/// Runs `work` on a thread, and calls `callback` on this one a few times a second. With no callback,
/// a terminal gets the command's bar.
///
/// If the callback or a signal raises, the work stops at its next report, as it would at an error.
pub(crate) fn with_progress<T: Send + 'static, E: Failure>(
    py: Python<'_>,
    label: &'static str,
    callback: Option<&Bound<'_, PyAny>>,
    work: impl FnOnce(Report) -> Result<T, E> + Send + 'static,
) -> PyResult<T> {
    let shared = Arc::new(Shared::default());
    let report = report_to(Arc::clone(&shared), callback.is_none().then_some(label));
    let mut background = Background::start(|| work(report).or_raise())?;
    let pass_on = || {
        let unseen = shared.unseen.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let (Some(callback), Some(done_and_total)) = (callback, unseen) {
            callback.call1(done_and_total)?;
        }
        Ok(())
    };
    match background.wait_and(py, pass_on) {
        Ok(outcome) => {
            pass_on()?;
            outcome
        }
        Err(interruption) => {
            shared.is_cancelled.store(true, Ordering::Relaxed);
            // The output's lock is free once this returns. A second Ctrl-C ends the wait.
            let _ = background.wait(py);
            Err(interruption)
        }
    }
}

fn report_to(shared: Arc<Shared>, bar_label: Option<&'static str>) -> Report {
    let mut bar = bar_label.map(tallow::progress);
    Box::new(move |done, total| {
        if shared.is_cancelled.load(Ordering::Relaxed) {
            // This prints nothing, and drops the unfinished output on its way.
            std::panic::resume_unwind(Box::new("cancelled"));
        }
        *shared.unseen.lock().unwrap_or_else(PoisonError::into_inner) = Some((done, total));
        if let Some(bar) = &mut bar {
            bar(done, total);
        }
    })
}
