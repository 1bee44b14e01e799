//! The thread that encodes a run's images and writes their files.
//!
//! An image's entry joins the journal only when its file is on the disk, so no crash leaves an
//! entry without its file.

use std::collections::{HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use crate::entry::now_ms;
use crate::writer::Writer;
use crate::{Entry, Image, LoggedImage};

/// With this much unwritten, the logger waits.
const MAX_WAITING_BYTES: usize = 64 << 20;
/// Each file is synced, so a long queue of small images would hold up the run's end.
const MAX_WAITING_IMAGES: u64 = 256;
/// As for a metric's key.
const MAX_KEY_BYTES: usize = 1024;
/// Without a limit, a key that contains the step's number would cause a warning in every step.
const MOST_WARNINGS: usize = 100;

#[derive(Debug)]
pub(crate) struct ImageWriter {
    folder: PathBuf,
    journal: Arc<Writer>,
    queue: Mutex<Queue>,
    /// Signalled when an image is done.
    progress: Condvar,
    warned_of: Mutex<HashSet<String>>,
}

#[derive(Debug, Default)]
struct Queue {
    waiting: VecDeque<Waiting>,
    /// The size of the waiting images' pixels, and of the image that is being written.
    bytes: usize,
    accepted: u64,
    done: u64,
    /// The thread lives only while there is work, so a run without images has none.
    has_thread: bool,
    is_closed: bool,
}

#[derive(Debug)]
struct Waiting {
    key: Arc<str>,
    step: u64,
    timestamp_ms: u64,
    image: Image,
}

impl ImageWriter {
    pub(crate) fn new(folder: &Path, journal: Arc<Writer>) -> Self {
        Self {
            folder: folder.into(),
            journal,
            queue: Mutex::default(),
            progress: Condvar::new(),
            warned_of: Mutex::default(),
        }
    }

    pub(crate) fn push(self: &Arc<Self>, name: &str, step: u64, image: Image) {
        let parts: Vec<_> = name.split(['.', '/']).filter(|part| !part.is_empty()).collect();
        let key = parts.join("/");
        if key.is_empty() || key.len() > MAX_KEY_BYTES {
            self.warn(name, &format!("a key needs a name of 1 to {MAX_KEY_BYTES} bytes"));
            return;
        }
        let timestamp_ms = now_ms();
        let bytes = image.pixels.len();
        let mut queue = self.wait_while(|queue| !queue.has_room_for(bytes));
        if queue.is_closed {
            drop(queue);
            self.warn(&key, "the run has ended");
            return;
        }
        if !queue.has_thread {
            let writer = Arc::clone(self);
            let thread = thread::Builder::new().name("tallow-images".into());
            if let Err(cause) = thread.spawn(move || writer.write_waiting()) {
                drop(queue);
                self.warn(&key, &format!("cannot start a thread: {cause}"));
                return;
            }
            queue.has_thread = true;
        }
        queue.bytes += bytes;
        queue.accepted += 1;
        queue.waiting.push_back(Waiting { key: key.into(), step, timestamp_ms, image });
    }

    /// Waits until each image so far has been handed to the journal, or has failed.
    pub(crate) fn flush(&self) {
        let accepted = self.lock().accepted;
        drop(self.wait_while(|queue| queue.done < accepted));
    }

    /// Flushes, and takes no more images: nothing may follow the journal's end.
    pub(crate) fn close(&self) {
        self.lock().is_closed = true;
        self.flush();
    }

    fn write_waiting(&self) {
        while let Some(waiting) = self.take_next() {
            match self.write_file(&waiting) {
                Ok(logged) => self.journal.push(0, |out| Entry::Image(logged).append_to(out)),
                Err(cause) => self.warn(&waiting.key, &cause.to_string()),
            }
            let bytes = waiting.image.pixels.len();
            drop(waiting);
            let mut queue = self.lock();
            queue.bytes -= bytes;
            queue.done += 1;
            self.progress.notify_all();
        }
    }

    fn take_next(&self) -> Option<Waiting> {
        let mut queue = self.lock();
        let next = queue.waiting.pop_front();
        queue.has_thread = next.is_some();
        next
    }

    fn write_file(&self, waiting: &Waiting) -> Result<LoggedImage, Box<dyn std::error::Error>> {
        let png = waiting.image.to_png()?;
        // A step that is run again gets a new file, so that a file never changes under a reader.
        let random = RandomState::new().hash_one((&waiting.key, waiting.timestamp_ms));
        let file = format!("{}-{random:016x}.png", waiting.step);
        tallow_files::write_atomically(self.folder.join(&file), &png)?;
        Ok(LoggedImage {
            key: Arc::clone(&waiting.key),
            step: waiting.step,
            timestamp_ms: waiting.timestamp_ms,
            height: waiting.image.height,
            width: waiting.image.width,
            file,
            checksum: crc32fast::hash(&png),
        })
    }

    fn warn(&self, key: &str, cause: &str) {
        let key: String = key.chars().take(200).collect();
        let mut warned_of = self.warned_of.lock().unwrap_or_else(PoisonError::into_inner);
        let is_new = warned_of.len() < MOST_WARNINGS && warned_of.insert(key.clone());
        drop(warned_of);
        if is_new {
            log::warn!("the image {key:?}: {cause}; such images are left out");
        }
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_while(&self, condition: impl FnMut(&mut Queue) -> bool) -> MutexGuard<'_, Queue> {
        self.progress.wait_while(self.lock(), condition).unwrap_or_else(PoisonError::into_inner)
    }
}

impl Queue {
    /// An image that is larger than the whole limit goes alone.
    fn has_room_for(&self, bytes: usize) -> bool {
        let images = self.accepted - self.done;
        images == 0 || (images < MAX_WAITING_IMAGES && self.bytes + bytes <= MAX_WAITING_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{RecvTimeoutError, channel};
    use std::time::Duration;

    use super::*;
    use crate::writer::JournalFile;

    #[test]
    fn a_full_queue_holds_the_logger_back_until_an_image_is_written() {
        let dir = tempfile::tempdir().unwrap();
        let file = JournalFile(tempfile::tempfile().unwrap().into());
        let journal = Arc::new(Writer::start(file, "journal".into()).unwrap());
        let writer = Arc::new(ImageWriter::new(dir.path(), journal));
        // The test does the thread's work, so that it decides when the queue drains.
        writer.lock().has_thread = true;
        let push = || writer.push("a", 1, Image::from_rgb(1, 1, vec![0; 3]).unwrap());
        push();
        // With the image that waits, this fills the queue exactly.
        writer.lock().bytes += MAX_WAITING_BYTES - 3;
        let (pushed, was_pushed) = channel();
        thread::scope(|threads| {
            threads.spawn(|| {
                push();
                pushed.send(()).unwrap();
            });
            let early = was_pushed.recv_timeout(Duration::from_millis(50));
            writer.write_waiting();
            assert_eq!(early, Err(RecvTimeoutError::Timeout));
        });
        writer.close();
        assert_eq!(std::fs::read_dir(dir.path()).unwrap().count(), 2);
    }
}
