//! The host memory that holds an allocation.

use std::alloc::{self, Layout};
use std::ptr;

use crate::error::{Result, fail};
use crate::registers::UNSET_BYTE;

const ALIGNMENT: usize = 256;

/// From this size on, memory is mapped and left as zeros, so that untouched pages cost nothing.
const LARGE_BYTES: usize = 256 << 20;

pub(crate) struct Backing {
    start: *mut u8,
    layout: Layout,
}

// SAFETY: it owns its memory, as a `Box` does.
unsafe impl Send for Backing {}

impl Backing {
    /// Unless it is large, it holds NaN.
    pub fn new(bytes: usize) -> Result<Self> {
        let Ok(layout) = Layout::from_size_align(bytes.max(1), ALIGNMENT) else {
            fail!(OutOfMemory, "{bytes} bytes are too many");
        };
        let start = if bytes >= LARGE_BYTES { map(bytes) } else { allocate_unset(layout) };
        if start.is_null() {
            fail!(OutOfMemory, "the host has no room for {bytes} bytes");
        }
        Ok(Self { start, layout })
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the memory is this value's own, and has been filled.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.layout.size()) }
    }

    pub fn is_large(&self) -> bool {
        self.layout.size() >= LARGE_BYTES
    }
}

impl Drop for Backing {
    fn drop(&mut self) {
        if self.is_large() {
            // SAFETY: this is the mapping that `map` made.
            unsafe { libc::munmap(self.start.cast(), self.layout.size()) };
        } else {
            // SAFETY: it was allocated with this layout.
            unsafe { alloc::dealloc(self.start, self.layout) };
        }
    }
}

fn map(bytes: usize) -> *mut u8 {
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new anonymous mapping touches no other memory.
    let start = unsafe { libc::mmap(ptr::null_mut(), bytes, protection, flags, -1, 0) };
    if start == libc::MAP_FAILED { ptr::null_mut() } else { start.cast() }
}

fn allocate_unset(layout: Layout) -> *mut u8 {
    // SAFETY: the layout is not empty.
    let start = unsafe { alloc::alloc(layout) };
    if !start.is_null() {
        // SAFETY: these bytes have just been allocated.
        unsafe { start.write_bytes(UNSET_BYTE, layout.size()) };
    }
    start
}
