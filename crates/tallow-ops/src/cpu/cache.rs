//! Prefetches cache lines where the processor would not guess what comes next, and aligns buffers
//! to cache lines.

use std::ops::Range;

/// Numbers in a cache line.
pub(super) const LINE: usize = 16;
const LINE_BYTES: usize = LINE * size_of::<f32>();
/// Where rows lie far apart, this many are prefetched.
pub(crate) const ROWS_AHEAD: usize = 16;

/// Prefetches a line: into the first-level cache with `IS_NEAR`, and otherwise only into the
/// second, which can have more lines on their way. The address need not be valid.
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
pub(crate) fn fetch_all<N>(numbers: &[N]) {
    let Range { start, end } = numbers.as_ptr_range();
    let mut line = start.cast::<f32>().wrapping_byte_sub(start.addr() % LINE_BYTES);
    while line < end.cast() {
        fetch::<false>(line);
        line = line.wrapping_add(LINE);
    }
}

/// The cache lines of some rows, to be prefetched one by one between the steps of a kernel.
/// Prefetching them all at once would stall the kernel.
pub(super) struct Lines {
    row: *const f32,
    rows_left: usize,
    row_stride: usize,
    /// In numbers, from the start of the row.
    offset: usize,
    /// A row that starts within a line ends one line later.
    end_offset: usize,
}

impl Lines {
    pub(super) fn new(first: *const f32, rows: usize, columns: usize, row_stride: usize) -> Self {
        let end_offset = columns + first.addr() % LINE_BYTES / size_of::<f32>();
        Self { row: first, rows_left: rows, row_stride, offset: 0, end_offset }
    }

    #[inline(always)]
    pub(super) fn fetch_next(&mut self) {
        if self.rows_left == 0 {
            return;
        }
        fetch::<false>(self.row.wrapping_add(self.offset));
        self.offset += LINE;
        if self.offset >= self.end_offset {
            self.row = self.row.wrapping_add(self.row_stride);
            self.rows_left -= 1;
            self.offset = 0;
        }
    }
}

/// `length` numbers of `buffer` that start at a cache line. They hold whatever it held.
pub(super) fn aligned(buffer: &mut Vec<f32>, length: usize) -> &mut [f32] {
    if buffer.len() < length + LINE {
        *buffer = vec![0.0; length + LINE];
    }
    let start = first_line(buffer);
    &mut buffer[start..][..length]
}

/// Where in `buffer` the first cache line starts.
pub(super) fn first_line(buffer: &[f32]) -> usize {
    buffer.as_ptr().align_offset(LINE_BYTES).min(LINE)
}
