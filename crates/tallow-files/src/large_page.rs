/// The size of a huge page of memory on x86-64 and on most of aarch64.
pub(crate) const LARGE_PAGE_BYTES: usize = 2 << 20;
