//! What tests can ask of the emulator, through `dlsym`. These are not counted as calls.

use std::ffi::c_char;

use super::launch::LAST_BLOCKS;
use super::text;
use crate::counts;

/// One of the calling thread's totals. A name that is not known ends the program.
#[unsafe(no_mangle)]
unsafe extern "C" fn tallow_emulator_count(name: *const c_char) -> u64 {
    // SAFETY: the caller gives a C string.
    let name = unsafe { text(name) }.unwrap_or_default();
    counts::total(name).unwrap_or_else(|| {
        eprintln!("emulator: there is no count named {name:?}");
        std::process::abort()
    })
}

/// The calling thread's later launches run only that many blocks at the end of each grid, or with 0
/// all of them.
#[unsafe(no_mangle)]
extern "C" fn tallow_emulator_last_blocks(blocks: u64) {
    LAST_BLOCKS.set(blocks);
}
