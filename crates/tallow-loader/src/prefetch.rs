use std::any::Any;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::{self, JoinHandle};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::Error;

/// Runs jobs on its own threads, and gives their results in the order of submission.
pub(crate) struct Prefetch<T> {
    pool: Option<ThreadPool>,
    workers: Vec<JoinHandle<()>>,
    pending: VecDeque<Receiver<thread::Result<T>>>,
    stopped: Arc<AtomicBool>,
}

impl<T: Send + 'static> Prefetch<T> {
    pub(crate) fn start(threads: usize) -> Result<Self, Error> {
        keep_freed_batches_mapped();
        let mut workers = Vec::new();
        let pool = ThreadPoolBuilder::new()
            .num_threads(threads)
            .spawn_handler(|worker| {
                let builder =
                    thread::Builder::new().name(format!("tallow-load-{}", worker.index()));
                workers.push(builder.spawn(|| worker.run())?);
                Ok(())
            })
            .build()
            .map_err(|cause| Error::Threads { cause: cause.to_string() })?;
        Ok(Self { pool: Some(pool), workers, pending: VecDeque::new(), stopped: Arc::default() })
    }

    pub(crate) fn pending(&self) -> usize {
        self.pending.len()
    }

    pub(crate) fn submit(&mut self, job: impl FnOnce() -> T + Send + 'static) {
        let (sender, receiver) = sync_channel(1);
        let stopped = Arc::clone(&self.stopped);
        self.pending.push_back(receiver);
        if let Some(pool) = &self.pool {
            pool.spawn_fifo(move || {
                if !stopped.load(Ordering::Relaxed) {
                    let _ = sender.send(catch_unwind(AssertUnwindSafe(job)));
                }
            });
        }
    }

    /// Waits for the oldest job. An `Err` is its panic's message.
    pub(crate) fn take(&mut self) -> Option<Result<T, String>> {
        Some(match self.pending.pop_front()?.recv() {
            Ok(outcome) => outcome.map_err(|panic| message_of(&*panic)),
            Err(_) => Err("the worker ended without a result".into()),
        })
    }
}

impl<T> Drop for Prefetch<T> {
    /// Skips the jobs that have not begun, and waits for those that have.
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::Relaxed);
        self.pool = None;
        for worker in self.workers.drain(..) {
            let _ = worker.join();
        }
    }
}

/// glibc gives a freed block back to the system, so that the next batch faults every page in anew,
/// which makes token batches three times slower. It stops doing so for blocks up to the largest
/// that it has seen freed (32 MiB at most), so it is shown one. The block is never touched.
fn keep_freed_batches_mapped() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(31 << 20)));
}

fn message_of(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<&str>().copied();
    text.or(panic.downcast_ref::<String>().map(String::as_str)).unwrap_or("no message").to_owned()
}
