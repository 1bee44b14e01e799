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

/// Waking the caller costs about as much as a batch of tokens. So one that must wait anyway waits
/// for most of the jobs, if they are done within this time.
const GATHERING: Duration = Duration::from_micros(500);

/// Runs jobs on its own threads, and gives their results in the order of submission.
pub(crate) struct Prefetch<T> {
    pool: Option<ThreadPool>,
    workers: Vec<JoinHandle<()>>,
    pending: VecDeque<Pending<T>>,
    stopped: Arc<AtomicBool>,
    /// The process that the threads are in.
    process: u32,
}

struct Pending<T> {
    receiver: Receiver<thread::Result<T>>,
    /// The result, if it has been waited for but not taken.
    arrived: Option<thread::Result<T>>,
}

impl<T> Pending<T> {
    /// Whether the job has ended.
    fn wait(&mut self, timeout: Duration) -> bool {
        if self.arrived.is_none() {
            match self.receiver.recv_timeout(timeout) {
                Ok(outcome) => self.arrived = Some(outcome),
                Err(error) => return error == RecvTimeoutError::Disconnected,
            }
        }
        true
    }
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
        self.pending.push_back(Pending { receiver, arrived: None });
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
        self.pending.front_mut().is_none_or(|oldest| oldest.wait(timeout))
    }

    /// Waits for the oldest job. An `Err` is its panic's message.
    pub(crate) fn take(&mut self) -> Option<Result<T, String>> {
        if !self.wait(Duration::ZERO) {
            let later = self.pending.len() * 3 / 4;
            self.pending[later].wait(GATHERING);
        }
        let Pending { receiver, arrived } = self.pending.pop_front()?;
        Some(match arrived.map_or_else(|| receiver.recv(), Ok) {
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
