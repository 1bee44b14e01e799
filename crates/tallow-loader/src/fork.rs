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
