use std::sync::OnceLock;

/// Runs `work`, which uses rayon's global pool, even in a process that was forked after an earlier
/// call. A fork has none of its parent's threads, so there `work` gets a pool of its own.
pub fn fork_safe<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    static FIRST_PROCESS: OnceLock<u32> = OnceLock::new();
    let is_fork = *FIRST_PROCESS.get_or_init(std::process::id) != std::process::id();
    match is_fork.then(|| rayon::ThreadPoolBuilder::new().build()) {
        Some(Ok(pool)) => pool.install(work),
        _ => work(),
    }
}

/// As [`fork_safe`], for opening many files. Where they are in object storage, `work` gets more
/// threads than there are cores, since each mostly waits.
pub fn opening<T: Send>(are_remote: bool, work: impl FnOnce() -> T + Send) -> T {
    const THREADS: usize = 32;

    match are_remote.then(|| rayon::ThreadPoolBuilder::new().num_threads(THREADS).build()) {
        Some(Ok(pool)) => pool.install(work),
        _ => fork_safe(work),
    }
}
