use std::sync::atomic::{AtomicU64, Ordering};

use candle_core::cuda::WrapErr;
use candle_core::cuda::cudarc::driver::{PinnedHostSlice, sys};
use candle_core::{CudaDevice, Result};

use crate::Mailbox;

const WORDS: usize = 4;

/// Pinned memory that is mapped into the device's addresses.
pub(super) struct Mapped {
    _memory: PinnedHostSlice<u64>,
    /// The memory, without the wait that cudarc puts before each access.
    words: &'static [AtomicU64; WORDS],
    address: u64,
}

impl Mapped {
    pub(super) fn new(device: &CudaDevice) -> Result<Self> {
        let stream = device.cuda_stream();
        let flags = sys::CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: the memory is zeroed below, before anything reads it.
        let mut memory = unsafe { stream.context().alloc_pinned_with_flags(WORDS, flags) }.w()?;
        let on_host: *mut u64 = memory.as_mut_ptr().w()?;
        let mut address = 0;
        // SAFETY: the pointer is to `WORDS` mapped words. They live as long as `Self`, and the
        // reference never leaves that.
        let words = unsafe {
            on_host.write_bytes(0, WORDS);
            sys::cuMemHostGetDevicePointer_v2(&raw mut address, on_host.cast(), 0).result().w()?;
            &*on_host.cast()
        };
        Ok(Self { _memory: memory, words, address })
    }
}

impl Mailbox for Mapped {
    fn address(&self) -> u64 {
        self.address
    }

    fn read(&self) -> [u64; WORDS] {
        self.words.each_ref().map(|word| word.load(Ordering::Acquire))
    }

    fn clear(&self) {
        for word in self.words {
            word.store(0, Ordering::Release);
        }
    }
}
