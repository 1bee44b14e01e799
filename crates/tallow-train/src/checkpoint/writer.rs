//! Writes checkpoints one after another, on this thread or on one of its own.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use super::folder::Folder;
use super::snapshot::Snapshot;
use crate::Error;

#[derive(Debug)]
pub(super) struct Writer {
    folder: Arc<Mutex<Folder>>,
    running: Mutex<Option<JoinHandle<Result<PathBuf, Error>>>>,
}

impl Writer {
    pub(super) fn new(folder: Folder) -> Self {
        Self { folder: Arc::new(Mutex::new(folder)), running: Mutex::default() }
    }

    /// Waits while a save is using it.
    pub(super) fn folder(&self) -> MutexGuard<'_, Folder> {
        lock(&self.folder)
    }

    pub(super) fn write(&mut self, snapshot: Snapshot) -> Result<PathBuf, Error> {
        self.wait()?;
        snapshot.write(&mut lock(&self.folder))
    }

    pub(super) fn write_in_background(&mut self, mut snapshot: Snapshot) -> Result<(), Error> {
        // Waiting first keeps it to one copy in memory.
        self.wait()?;
        lock(&self.folder).lock()?;
        snapshot.take_copies()?;
        let folder = Arc::clone(&self.folder);
        *lock(&self.running) = Some(std::thread::spawn(move || snapshot.write(&mut lock(&folder))));
        Ok(())
    }

    pub(super) fn wait(&self) -> Result<Option<PathBuf>, Error> {
        let Some(thread) = lock(&self.running).take() else { return Ok(None) };
        match thread.join() {
            Ok(written) => written.map(Some),
            Err(panic) => std::panic::resume_unwind(panic),
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Some(Ok(Err(error))) = lock(&self.running).take().map(JoinHandle::join) {
            log::error!("the last checkpoint was not saved: {error}");
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
