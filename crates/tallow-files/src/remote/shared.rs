use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use tokio::runtime::Runtime;
use tokio::sync::Semaphore;

use super::bucket::Bucket;
use super::buffer::Buffers;
use super::catalog::Catalog;
use super::disk::Disk;
use super::fault::Fault;
use super::location::Location;
use super::lock::lock;
use super::memory::Memory;
use super::settings::Settings;

/// The threads that speak HTTP and TLS.
const MOST_THREADS: usize = 8;

/// What all of a process's reads share.
pub(super) struct Shared {
    process: u32,
    pub(super) started: SystemTime,
    pub(super) runtime: Runtime,
    pub(super) settings: Settings,
    /// Limits how many pieces are loaded at once.
    pub(super) turns: Semaphore,
    buckets: Mutex<HashMap<String, Arc<Bucket>>>,
    pub(super) catalog: Mutex<Catalog>,
    pub(super) memory: Mutex<Memory>,
    pub(super) buffers: Buffers,
    pub(super) disk: Disk,
}

impl Shared {
    /// A forked process has none of its parent's threads or connections, so it begins anew.
    pub(super) fn get() -> Result<&'static Self, Fault> {
        static SHARED: Mutex<Option<&Shared>> = Mutex::new(None);
        let mut shared = lock(&SHARED);
        match shared.filter(|shared| shared.process == std::process::id()) {
            Some(shared) => Ok(shared),
            None => Ok(shared.insert(Box::leak(Box::new(Self::new()?)))),
        }
    }

    fn new() -> Result<Self, Fault> {
        // An error means that the program has already chosen a crypto provider.
        #[allow(deprecated, reason = "the provider with post-quantum algorithms needs aws-lc")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let settings = Settings::from_variables()?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(cores.min(MOST_THREADS))
            .max_blocking_threads(2 * MOST_THREADS)
            .thread_name("tallow-remote")
            .enable_all()
            .build()
            .map_err(|cause| Fault::lasting(cause.kind(), cause))?;
        Ok(Self {
            process: std::process::id(),
            started: SystemTime::now(),
            runtime,
            turns: Semaphore::new(settings.requests),
            buckets: Mutex::default(),
            catalog: Mutex::default(),
            memory: Memory::new(settings.memory_bytes).into(),
            buffers: Buffers::new(settings.memory_bytes),
            disk: Disk::open(crate::cache_folder("remote"), settings.cache_bytes),
            settings,
        })
    }

    pub(super) fn bucket(&self, location: &Location) -> Result<Arc<Bucket>, Fault> {
        let mut buckets = lock(&self.buckets);
        if let Some(bucket) = buckets.get(&location.root) {
            return Ok(Arc::clone(bucket));
        }
        let bucket = Arc::new(Bucket::new(location, self.settings.patience)?);
        buckets.insert(location.root.clone(), Arc::clone(&bucket));
        Ok(bucket)
    }

    /// Unlike `block_on`, this may be called from a user's own async code.
    pub(super) fn wait_for<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Fault>> + Send + 'static,
    ) -> Result<T, Fault> {
        let (sender, receiver) = std::sync::mpsc::sync_channel(1);
        self.runtime.spawn(async move { sender.send(work.await) });
        receiver.recv().unwrap_or_else(|_| Err(Fault::panicked()))
    }
}
