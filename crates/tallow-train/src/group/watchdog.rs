//! Gives up on a sum that does not end. A GPU would wait in it for ever, and so would the host.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle, sleep};
use std::time::{Duration, Instant};

use candle_core::{Error, Result};
use tallow_loader::Shard;

pub(super) const PATIENCE_VARIABLE: &str = "TALLOW_SUM_SECONDS";

const BETWEEN_LOOKS: Duration = Duration::from_millis(20);

/// How far a GPU has come with a sum.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Progress {
    /// It is still at the work that was queued before.
    NotReached,
    Running,
    Ended,
}

/// Looks at one sum, without waiting.
type Look = Box<dyn Fn() -> Result<Progress> + Send>;

/// What the watchdog does about a sum that it has given up on.
pub(super) trait Sums: Send + Sync + 'static {
    /// Makes every sum that has not ended yet give NaN.
    fn spoil(&self);
    /// Makes them end.
    fn abort(&self);
}

/// Dropping it waits for nothing. Its thread then still sees to the sums that are under way.
pub(super) struct Watchdog {
    sums_to_watch: Sender<Look>,
    failure: Arc<OnceLock<String>>,
    thread: JoinHandle<()>,
}

impl Watchdog {
    /// Each sum has `patience`, from when it is queued or the one before it has ended.
    pub(super) fn start(shard: Shard, patience: Duration, sums: Arc<dyn Sums>) -> Result<Self> {
        let (sums_to_watch, queue) = channel();
        let failure = Arc::new(OnceLock::new());
        let watch = Watch { shard, patience, sums, failure: Arc::clone(&failure) };
        let builder = thread::Builder::new().name("tallow-watchdog".into());
        let thread = builder.spawn(move || watch.run(queue))?;
        Ok(Self { sums_to_watch, failure, thread })
    }

    /// Call it before the sum is queued, since even that can block.
    pub(super) fn watch(&self, look: impl Fn() -> Result<Progress> + Send + 'static) -> Result<()> {
        // The thread hangs up only after a failure.
        let _ = self.sums_to_watch.send(Box::new(look));
        self.verify()
    }

    /// Fails from the moment that a sum is given up on, which is before it is aborted.
    pub(super) fn verify(&self) -> Result<()> {
        match self.failure.get() {
            Some(failure) => Err(Error::Msg(failure.clone())),
            None => Ok(()),
        }
    }

    /// Waits until every sum has ended or is aborted.
    pub(super) fn stop(self) {
        drop(self.sums_to_watch);
        let _ = self.thread.join();
    }
}

struct Watch {
    shard: Shard,
    patience: Duration,
    sums: Arc<dyn Sums>,
    failure: Arc<OnceLock<String>>,
}

impl Watch {
    fn run(self, queue: Receiver<Look>) {
        for (number, look) in (1u64..).zip(queue) {
            if let Err(problem) = self.wait_for(&look) {
                return self
                    .give_up(format!("rank {}: NCCL's sum {number} {problem}", self.shard.rank()));
            }
        }
    }

    fn wait_for(&self, look: &Look) -> std::result::Result<(), String> {
        let start = Instant::now();
        loop {
            let progress = look().map_err(|cause| format!("failed on the GPU: {cause}"))?;
            if progress == Progress::Ended {
                return Ok(());
            }
            if start.elapsed() > self.patience {
                return Err(self.describe_lateness(progress));
            }
            sleep(BETWEEN_LOOKS);
        }
    }

    fn describe_lateness(&self, progress: Progress) -> String {
        let cause = match progress {
            Progress::NotReached => "this rank's GPU is stuck in the work before it",
            _ => {
                "this rank's GPU has reached it, so another rank or a link is stuck, and \
                 NCCL_DEBUG=WARN may say which"
            }
        };
        let seconds = self.patience.as_secs_f64();
        format!("did not end within {seconds} s ({PATIENCE_VARIABLE}); {cause}")
    }

    fn give_up(&self, failure: String) {
        // The training thread may be waiting for another rank, and never come to report this.
        log::error!("{failure}");
        self.sums.spoil();
        let _ = self.failure.set(failure);
        // An abort can end the other ranks' sums too, with wrong numbers. They queued theirs at about
        // the same time, so after this pause they have given up as well.
        sleep((self.patience / 10).clamp(Duration::from_secs(1), Duration::from_secs(10)));
        self.sums.abort();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    const PATIENCE: Duration = Duration::from_millis(300);

    #[derive(Default)]
    struct Calls(Mutex<Vec<&'static str>>);

    impl Sums for Calls {
        fn spoil(&self) {
            self.0.lock().unwrap().push("spoil");
        }

        fn abort(&self) {
            self.0.lock().unwrap().push("abort");
        }
    }

    fn on_rank_1() -> (Watchdog, Arc<Calls>) {
        let calls = Arc::new(Calls::default());
        (Watchdog::start(Shard::new(1, 2).unwrap(), PATIENCE, calls.clone()).unwrap(), calls)
    }

    #[test]
    fn each_sum_has_its_own_time() {
        let (watchdog, calls) = on_rank_1();
        let start = Instant::now();
        for number in 1..=4 {
            let end = start + PATIENCE * number / 2;
            let look =
                move || Ok(if Instant::now() < end { Progress::Running } else { Progress::Ended });
            watchdog.watch(look).unwrap();
        }
        watchdog.stop();
        assert!(calls.0.lock().unwrap().is_empty() && start.elapsed() >= 2 * PATIENCE);
    }

    #[test]
    fn a_sum_that_never_ends_is_spoilt_and_reported_before_it_is_aborted() {
        for (progress, cause) in [
            (Progress::Running, "another rank or a link"),
            (Progress::NotReached, "work before it"),
        ] {
            let (watchdog, calls) = on_rank_1();
            watchdog.watch(|| Ok(Progress::Ended)).unwrap();
            watchdog.watch(move || Ok(progress)).unwrap();
            while watchdog.verify().is_ok() {
                sleep(BETWEEN_LOOKS);
            }
            assert_eq!(*calls.0.lock().unwrap(), ["spoil"]);

            let error = watchdog.watch(|| Ok(Progress::Ended)).unwrap_err().to_string();
            assert!(error.starts_with("rank 1: NCCL's sum 2 did not end within 0.3 s"), "{error}");
            assert!(error.contains(cause), "{error}");
            watchdog.stop();
            assert_eq!(*calls.0.lock().unwrap(), ["spoil", "abort"]);
        }
    }
}
