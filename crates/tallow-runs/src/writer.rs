//! The thread that takes entries from the training thread to the disk.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use tallow_files::UnsharedFile;

use crate::Error;

/// The pause after a write, during which reports gather without waking the thread.
const GATHER: Duration = Duration::from_millis(10);
/// How often written data is synced, and how often a failing disk is tried again.
const SYNC_EVERY: Duration = Duration::from_secs(1);
/// How often an idle journal's time is set. Without file locks, that is what shows a run to be alive.
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(20);
/// With this much waiting, a slow disk makes the logger wait, and a failing one costs points.
const MAX_WAITING_BYTES: usize = 16 << 20;

/// A file, or in tests one that fills up.
pub(crate) trait Disk: Write + Send + 'static {
    fn sync(&mut self) -> io::Result<()>;

    fn touch(&mut self) {}
}

/// The file with the run's lock, which stays with this process.
pub(crate) struct JournalFile(pub(crate) UnsharedFile);

impl Write for JournalFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Disk for JournalFile {
    fn sync(&mut self) -> io::Result<()> {
        self.0.sync_data()
    }

    fn touch(&mut self) {
        let _ = self.0.set_modified(SystemTime::now());
    }
}

#[derive(Debug)]
pub(crate) struct Writer {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Debug)]
struct Shared {
    path: PathBuf,
    queue: Mutex<Queue>,
    /// Wakes the thread.
    work: Condvar,
    /// Wakes the callers that wait for the thread.
    done: Condvar,
}

#[derive(Debug, Default)]
struct Queue {
    waiting: Vec<u8>,
    /// Bytes that the thread has taken, but the disk has refused.
    refused_bytes: usize,
    is_idle: bool,
    flushes_asked: u64,
    flushes_done: u64,
    closed: bool,
    failure: Option<String>,
    dropped_points: u64,
    /// How many of the dropped points a flush has reported.
    reported_dropped_points: u64,
}

impl Writer {
    pub(crate) fn start(disk: impl Disk, path: PathBuf) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            path,
            queue: Mutex::new(Queue { waiting: resident_buffer(), ..Queue::default() }),
            work: Condvar::new(),
            done: Condvar::new(),
        });
        let theirs = Arc::clone(&shared);
        let thread =
            thread::Builder::new().name("tallow-journal".into()).spawn(move || theirs.run(disk))?;
        Ok(Self { shared, thread: Mutex::new(Some(thread)) })
    }

    /// Queues what `encode` appends, which holds `points` points. A full queue drops only entries
    /// that hold points.
    pub(crate) fn push(&self, points: usize, encode: impl FnOnce(&mut Vec<u8>)) {
        let is_full = |queue: &Queue| queue.waiting.len() >= MAX_WAITING_BYTES;
        let mut queue = self.shared.wait_while(self.shared.lock(), |queue| {
            is_full(queue) && queue.failure.is_none() && !queue.closed
        });
        if queue.closed || (points > 0 && is_full(&queue)) {
            queue.dropped_points += points as u64;
            return;
        }
        encode(&mut queue.waiting);
        if std::mem::take(&mut queue.is_idle) {
            self.shared.work.notify_one();
        }
    }

    /// Waits for one attempt to write and sync everything so far. An error says what is missing.
    pub(crate) fn flush(&self) -> Result<(), Error> {
        let mut queue = self.shared.lock();
        queue.flushes_asked += 1;
        let this_flush = queue.flushes_asked;
        self.shared.work.notify_one();
        let mut queue =
            self.shared.wait_while(queue, |queue| queue.flushes_done < this_flush && !queue.closed);
        let newly_dropped = queue.dropped_points - queue.reported_dropped_points;
        queue.reported_dropped_points = queue.dropped_points;
        self.missing(&queue, newly_dropped)
    }

    /// Makes a last attempt, and releases the file. An error says what is missing from it.
    pub(crate) fn close(&self) -> Result<(), Error> {
        self.shared.lock().closed = true;
        self.shared.work.notify_one();
        if let Some(thread) = self.thread.lock().unwrap_or_else(PoisonError::into_inner).take() {
            let _ = thread.join();
        }
        let queue = self.shared.lock();
        self.missing(&queue, queue.dropped_points)
    }

    fn missing(&self, queue: &Queue, dropped_points: u64) -> Result<(), Error> {
        if queue.failure.is_none() && dropped_points == 0 {
            return Ok(());
        }
        Err(Error::Unwritten {
            path: self.shared.path.clone(),
            cause: queue.failure.clone().unwrap_or("the disk failed for a while".into()),
            unwritten_bytes: queue.refused_bytes + queue.waiting.len(),
            dropped_points,
        })
    }
}

/// Empty, with its pages mapped already, so that the training thread does not wait for them.
fn resident_buffer() -> Vec<u8> {
    let mut buffer = std::hint::black_box(vec![1; 512 << 10]);
    buffer.clear();
    buffer
}

impl Drop for Writer {
    fn drop(&mut self) {
        let _ = self.close();
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_while<'a>(
        &self,
        queue: MutexGuard<'a, Queue>,
        condition: impl FnMut(&mut Queue) -> bool,
    ) -> MutexGuard<'a, Queue> {
        self.done.wait_while(queue, condition).unwrap_or_else(PoisonError::into_inner)
    }

    fn run(&self, mut disk: impl Disk) {
        let mut taken = resident_buffer();
        let mut unsynced_since = None;
        loop {
            let queue = self.wait_for_work(unsynced_since);
            let flushes_asked = queue.flushes_asked;
            let is_urgent = queue.is_urgent();
            let closed = queue.closed;
            drop(queue);

            // What the disk refused last time goes first, so that no more is taken while it fails.
            let mut outcome = write_all(&mut disk, &mut taken);
            if outcome.is_ok() {
                std::mem::swap(&mut taken, &mut self.lock().waiting);
                self.done.notify_all();
                if taken.is_empty() {
                    disk.touch();
                } else if unsynced_since.is_none() {
                    unsynced_since = Some(Instant::now());
                }
                outcome = write_all(&mut disk, &mut taken);
            }
            if is_urgent || unsynced_since.is_some_and(|since| since.elapsed() >= SYNC_EVERY) {
                outcome = outcome.and(disk.sync());
                unsynced_since = outcome.is_err().then(Instant::now);
            }
            self.publish(outcome, taken.len(), flushes_asked);
            if closed {
                return;
            }
        }
    }

    fn wait_for_work(&self, unsynced_since: Option<Instant>) -> MutexGuard<'_, Queue> {
        let wait = |queue, time, condition: fn(&mut Queue) -> bool| {
            self.work
                .wait_timeout_while(queue, time, condition)
                .unwrap_or_else(PoisonError::into_inner)
                .0
        };
        let queue = self.lock();
        if queue.failure.is_some() {
            return wait(queue, SYNC_EVERY, |queue| !queue.is_urgent());
        }
        let mut queue = wait(queue, GATHER, |queue| !queue.is_urgent());
        queue.is_idle = queue.waiting.is_empty();
        let until_sync =
            unsynced_since.map_or(HEARTBEAT, |since| SYNC_EVERY.saturating_sub(since.elapsed()));
        wait(queue, until_sync, |queue| queue.is_idle && !queue.is_urgent())
    }

    fn publish(&self, outcome: io::Result<()>, refused_bytes: usize, flushes_done: u64) {
        let failure = outcome.err().map(|error| error.to_string());
        let before = {
            let mut queue = self.lock();
            queue.refused_bytes = refused_bytes;
            queue.flushes_done = flushes_done;
            std::mem::replace(&mut queue.failure, failure.clone())
        };
        self.done.notify_all();
        let path = self.path.display();
        match (before, failure) {
            (None, Some(cause)) => log::warn!(
                "{path}: cannot write: {cause}; training goes on, and metrics wait in memory"
            ),
            (Some(_), None) => log::info!("{path}: writing works again"),
            _ => {}
        }
    }
}

impl Queue {
    fn is_urgent(&self) -> bool {
        self.closed || self.flushes_asked > self.flushes_done
    }
}

/// Leaves in `bytes` exactly what the disk has not taken, so that a later try completes the entry.
fn write_all(disk: &mut impl Disk, bytes: &mut Vec<u8>) -> io::Result<()> {
    let mut rest = &bytes[..];
    let mut outcome = Ok(());
    while !rest.is_empty() && outcome.is_ok() {
        match disk.write(rest) {
            Ok(0) => outcome = Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => rest = &rest[written..],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => outcome = Err(error),
        }
    }
    bytes.drain(..bytes.len() - rest.len());
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its contents and its capacity.
    #[derive(Clone, Default)]
    struct SmallDisk(Arc<Mutex<(Vec<u8>, usize)>>);

    impl Write for SmallDisk {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let (contents, capacity) = &mut *self.0.lock().unwrap();
            match bytes.len().min(*capacity - contents.len()) {
                0 => Err(io::ErrorKind::StorageFull.into()),
                fitting => contents.write(&bytes[..fitting]),
            }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    impl Disk for SmallDisk {
        fn sync(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    #[test]
    fn a_disk_that_is_full_for_a_while_loses_nothing() {
        for capacity in 0..6 {
            let disk = SmallDisk(Arc::new(Mutex::new((Vec::new(), capacity))));
            let writer = Writer::start(disk.clone(), "journal".into()).unwrap();
            for (part, written) in [(b"abc", 3), (b"def", 6)] {
                writer.push(1, |out| out.extend(part));
                assert_eq!(writer.flush().is_ok(), written <= capacity);
            }
            disk.0.lock().unwrap().1 = 100;
            writer.flush().unwrap();
            writer.close().unwrap();
            assert_eq!(disk.0.lock().unwrap().0, b"abcdef");
        }
    }

    #[test]
    fn a_disk_that_stays_full_costs_bounded_memory_and_is_reported() {
        let writer = Writer::start(SmallDisk::default(), "journal".into()).unwrap();
        writer.push(1, |out| out.push(0));
        assert!(matches!(writer.flush(), Err(Error::Unwritten { unwritten_bytes: 1, .. })));
        (0..100).for_each(|_| writer.push(1, |out| out.resize(out.len() + (1 << 20), 0)));
        let Err(Error::Unwritten { unwritten_bytes, dropped_points, .. }) = writer.close() else {
            panic!()
        };
        assert_eq!((unwritten_bytes, dropped_points), (MAX_WAITING_BYTES + 1, 84));
    }

    #[test]
    fn entries_reach_the_disk_without_a_flush() {
        let disk = SmallDisk(Arc::new(Mutex::new((Vec::new(), 100))));
        let writer = Writer::start(disk.clone(), "journal".into()).unwrap();
        for count in 1..=3 {
            thread::sleep(GATHER * count as u32);
            writer.push(1, |out| out.push(7));
            let mut tries = (0..20_000).inspect(|_| thread::sleep(Duration::from_millis(1)));
            assert!(tries.any(|_| disk.0.lock().unwrap().0.len() == count));
        }
    }
}
