//! Ctrl-C and SIGTERM: the process ends by that signal, and leaves no temporary file.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::{emulate_default_handler, signal_name};

/// What to do on a signal before the process ends. It is given the signal's name.
type LastAct = Box<dyn FnOnce(&str) + Send>;

/// The thread that handles a signal holds this until the process has ended.
static LAST_ACT: Mutex<Option<LastAct>> = Mutex::new(None);

pub fn watch() -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    std::thread::Builder::new().name("tallow-signals".into()).spawn(move || {
        let Some(signal) = signals.forever().next() else { return };
        let mut last_act = hold_off();
        if let Some(act) = last_act.take() {
            act(signal_name(signal).unwrap_or("a signal"));
        }
        tallow_files::remove_temporaries();
        let _ = emulate_default_handler(signal);
    })?;
    Ok(())
}

/// Signals wait for as long as the guard is held, and the caller may set the last act through it.
/// If a signal is already being handled, this never returns.
pub fn hold_off() -> MutexGuard<'static, Option<LastAct>> {
    LAST_ACT.lock().unwrap_or_else(PoisonError::into_inner)
}
