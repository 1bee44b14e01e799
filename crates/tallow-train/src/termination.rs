use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGTERM, SIGUSR1};
use signal_hook::flag;

use crate::sigterm::HAS_HAD_SIGTERM;
use crate::{Error, Group};

/// Turns SIGTERM, and the SIGUSR1 of Slurm's `--signal`, into a request that the loop answers by
/// saving and leaving. Once every `Termination` has been dropped without a request, those signals end
/// the process again.
///
/// After SIGTERM, rank 0 fails rather than wait long for a rank that it met without MPI.
#[derive(Debug)]
pub struct Termination {
    is_requested: Arc<AtomicBool>,
}

static WATCHERS: AtomicUsize = AtomicUsize::new(0);
static IS_UNWATCHED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

impl Termination {
    /// Starts watching.
    pub fn watch() -> Result<Self, Error> {
        if WATCHERS.fetch_add(1, Ordering::SeqCst) == 0 {
            HAS_HAD_SIGTERM.store(false, Ordering::SeqCst);
        }
        IS_UNWATCHED.store(false, Ordering::SeqCst);
        let watcher = Self { is_requested: Arc::default() };
        flag::register(SIGTERM, Arc::clone(&HAS_HAD_SIGTERM))
            .map_err(|cause| Error::Signal { cause })?;
        for signal in [SIGTERM, SIGUSR1] {
            flag::register(signal, Arc::clone(&watcher.is_requested))
                .and_then(|_| flag::register_conditional_default(signal, Arc::clone(&IS_UNWATCHED)))
                .map_err(|cause| Error::Signal { cause })?;
        }
        Ok(watcher)
    }

    /// Whether any rank has had a signal. Every rank must ask at the same steps, and all get the
    /// same answer.
    pub fn is_requested(&self, group: &Group) -> Result<bool, Error> {
        group.any(self.is_requested.load(Ordering::SeqCst))
    }
}

impl Drop for Termination {
    fn drop(&mut self) {
        // After a request the process is on its way out: a second signal must not cut that short.
        let is_last = WATCHERS.fetch_sub(1, Ordering::SeqCst) == 1;
        IS_UNWATCHED.store(is_last && !self.is_requested.load(Ordering::SeqCst), Ordering::SeqCst);
    }
}
