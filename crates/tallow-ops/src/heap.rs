/// Has the process keep the memory that it frees, for the next step's tensors. Call it once, at the
/// start of `main`.
///
/// glibc hands large blocks back to the system, so each step would pay again for fresh pages. After
/// this call the process stays at its peak. It does nothing with another C library, and is of no use
/// with another global allocator or on a GPU.
pub fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code, reason = "the allocator's settings have no safe interface")]
    // SAFETY: `mallopt` takes the allocator's lock, and these two settings only say when it asks the
    // system for memory and gives it back.
    unsafe {
        libc::mallopt(libc::M_MMAP_MAX, 0);
        libc::mallopt(libc::M_TRIM_THRESHOLD, -1);
    }
}
