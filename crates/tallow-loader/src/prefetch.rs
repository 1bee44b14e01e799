use std::any::Any;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::Error;

/// Runs jobs on its own threads, and gives their results in the order of submission.
pub(crate) struct Prefetch<T> {
    pool: Option<ThreadPool>,
    workers: Vec<JoinHandle<()>>,
    pending: VecDeque<Receiver<thread::Result<T>>>,
    /// The oldest job's result, if it has been waited for but not taken.
    arrived: Option<thread::Result<T>>,
    stopped: Arc<AtomicBool>,
    /// The process that the threads are in.
    process: u32,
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
        Ok(Self {
            pool: Some(pool),
            workers,
            pending: VecDeque::new(),
            arrived: None,
            stopped: Arc::default(),
            process: std::process::id(),
        })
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

    /// Whether [`take`](Self::take) would return at once.
    pub(crate) fn wait(&mut self, timeout: Duration) -> bool {
        if let Some(oldest) = self.pending.front().filter(|_| self.arrived.is_none()) {
            match oldest.recv_timeout(timeout) {
                Ok(outcome) => self.arrived = Some(outcome),
                Err(error) => return error == RecvTimeoutError::Disconnected,
            }
        }
        true
    }

    /// Waits for the oldest job. An `Err` is its panic's message.
    pub(crate) fn take(&mut self) -> Option<Result<T, String>> {
        let oldest = self.pending.pop_front()?;
        Some(match self.arrived.take().map_or_else(|| oldest.recv(), Ok) {
            Ok(outcome) => outcome.map_err(|panic| message_of(&*panic)),
            Err(_) => Err("the worker ended without a result".into()),
        })
    }
}

impl<T> Prefetch<T> {
    /// A forked process has this, but none of its threads.
    pub(crate) fn is_forked(&self) -> bool {
        self.process != std::process::id()
    }
}

impl<T> Drop for Prefetch<T> {
    /// Skips the jobs that have not begun, and waits for those that have.
    fn drop(&mut self) {
        let parts = (
            self.pool.take(),
            std::mem::take(&mut self.workers),
            std::mem::take(&mut self.pending),
        );
        if self.is_forked() {
            // Their locks may be held by threads that are not here.
            return std::mem::forget(parts);
        }
        let (pool, workers, _pending) = parts;
        self.stopped.store(true, Ordering::Relaxed);
        drop(pool);
        for worker in workers {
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
