const LINE_BYTES: usize = 64;

/// Bytes in memory that are needed next, to be brought into the processor's cache meanwhile.
///
/// A shuffled sample would otherwise begin with a wait for memory. Prefetching the whole sample at
/// once would wait as long, so the requests are spread over the work on the previous sample.
#[derive(Clone, Copy, Debug, Default)]
pub struct Upcoming<'a>(pub &'a [u8]);

impl Upcoming<'_> {
    /// Asks for the next so many lines of 64 bytes.
    #[inline(always)]
    pub fn fetch(&mut self, lines: usize) {
        if let Some(bytes) = self.0.split_off(..lines * LINE_BYTES) {
            bytes.iter().step_by(LINE_BYTES).for_each(prefetch);
        }
    }

    /// Prefetches both ends of each range. Finding a page takes several trips to memory, and in a
    /// loop this short the trips for all ranges overlap.
    #[inline]
    pub fn find_pages(all: impl Iterator<Item = Self>) {
        for Self(bytes) in all {
            bytes.first().into_iter().chain(bytes.last()).for_each(prefetch);
        }
    }
}

#[inline(always)]
fn prefetch(byte: &u8) {
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code, reason = "there is no safe prefetch")]
    // SAFETY: every x86-64 processor has the instruction, and it reads nothing for the program.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(byte).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = byte;
}
