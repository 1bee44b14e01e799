//! Asks for memory early, where the processor would not guess what comes next.

/// Numbers in a cache line.
pub(super) const LINE: usize = 16;
/// Where rows lie far apart, this many are prefetched.
pub(crate) const ROWS_AHEAD: usize = 16;

/// Starts to bring a line into the first-level cache, or only into the second, which can have more
/// on their way. The address need not be valid.
#[inline(always)]
pub(super) fn fetch<const IS_NEAR: bool>(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code, reason = "pulp has no prefetch")]
    // SAFETY: every x86-64 processor has the instruction, and it reads nothing for the program.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        match IS_NEAR {
            true => _mm_prefetch::<_MM_HINT_T0>(address.cast()),
            false => _mm_prefetch::<_MM_HINT_T1>(address.cast()),
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

#[inline(always)]
pub(crate) fn fetch_all(numbers: &[f32]) {
    numbers.iter().step_by(LINE).chain(numbers.last()).for_each(|number| fetch::<false>(number));
}
