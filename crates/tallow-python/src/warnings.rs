//! Rust's log, passed on to the logger `tallow` of Python's `logging`.
//!
//! Messages wait in a queue until Python next calls in, or exits.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{LazyLock, Mutex};

use log::{Level, LevelFilter, Log, Metadata, Record};
use pyo3::prelude::*;

const MOST_WAITING: usize = 1024;

static QUEUE: LazyLock<Queue> = LazyLock::new(|| {
    let (sender, receiver) = sync_channel(MOST_WAITING);
    Queue { sender, receiver: receiver.into(), has_news: false.into(), dropped: 0.into() }
});

/// Whether this process is the `tallow` command, which prints its messages at once.
static IS_COMMAND: AtomicBool = AtomicBool::new(false);

struct Queue {
    sender: SyncSender<(Level, String)>,
    /// Locked only under the GIL, and so never at a fork.
    receiver: Mutex<Receiver<(Level, String)>>,
    has_news: AtomicBool,
    dropped: AtomicUsize,
}

impl Log for Queue {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= Level::Warn || metadata.target().starts_with("tallow")
    }

    fn log(&self, record: &Record<'_>) {
        if IS_COMMAND.load(SeqCst) {
            tallow::Warnings.log(record);
        } else if self.enabled(record.metadata()) {
            let is_full =
                self.sender.try_send((record.level(), record.args().to_string())).is_err();
            self.dropped.fetch_add(is_full.into(), SeqCst);
            self.has_news.store(true, SeqCst);
        }
    }

    fn flush(&self) {}
}

pub(crate) fn install(module: &Bound<'_, PyModule>) -> PyResult<()> {
    if log::set_logger(&*QUEUE).is_ok() {
        log::set_max_level(LevelFilter::Info);
    }
    module
        .py()
        .import("atexit")?
        .call_method1("register", (wrap_pyfunction!(pass_on, module)?,))?;
    Ok(())
}

pub(crate) fn print_as_the_command() {
    IS_COMMAND.store(true, SeqCst);
}

#[pyfunction]
pub(crate) fn pass_on(py: Python<'_>) -> PyResult<()> {
    if !QUEUE.has_news.swap(false, SeqCst) {
        return Ok(());
    }
    let mut messages: Vec<_> =
        QUEUE.receiver.lock().iter().flat_map(|queue| queue.try_iter()).collect();
    let dropped = QUEUE.dropped.swap(0, SeqCst);
    messages.extend((dropped > 0).then(|| (Level::Warn, format!("{dropped} more were left out"))));
    let logger = py.import("logging")?.call_method1("getLogger", ("tallow",))?;
    for (level, text) in messages {
        let method = match level {
            Level::Error => "error",
            Level::Warn => "warning",
            _ => "info",
        };
        logger.call_method1(method, (text,))?;
    }
    Ok(())
}
