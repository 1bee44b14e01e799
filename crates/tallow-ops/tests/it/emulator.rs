//! What the emulator tells of this thread's work. On a card there is none of it.

use std::ffi::{CString, c_char};

use libloading::Library;

pub struct Emulator(Library);

#[allow(unsafe_code, reason = "the emulator's hooks are functions of a C library")]
impl Emulator {
    /// `None` on a card, where the tests that need it have nothing to look at.
    pub fn find() -> Option<Self> {
        let gpu = tallow_cuda::gpu(&crate::device()).unwrap().unwrap();
        // SAFETY: the library is loaded already, so nothing of it runs.
        gpu.is_emulated().then(|| Self(unsafe { Library::new("libcuda.so.1") }.unwrap()))
    }

    pub fn count(&self, name: &str) -> u64 {
        type Count = unsafe extern "C" fn(*const c_char) -> u64;
        let name = CString::new(name).unwrap();
        // SAFETY: that is the function's type, and it only reads the name.
        unsafe { self.0.get::<Count>(b"tallow_emulator_count").unwrap()(name.as_ptr()) }
    }

    /// By how much each of these counts rises during `work`.
    pub fn rise<const N: usize>(&self, names: [&str; N], work: impl FnOnce()) -> [u64; N] {
        let before = names.map(|name| self.count(name));
        work();
        std::array::from_fn(|place| self.count(names[place]) - before[place])
    }

    /// From now on only so many blocks at the end of each grid run, or all with 0.
    pub fn run_only_last_blocks(&self, blocks: u64) {
        type LastBlocks = unsafe extern "C" fn(u64);
        // SAFETY: that is the function's type.
        unsafe { self.0.get::<LastBlocks>(b"tallow_emulator_last_blocks").unwrap()(blocks) }
    }
}
