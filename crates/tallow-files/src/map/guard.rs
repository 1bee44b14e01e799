//! Turns the SIGBUS of a mapped file into a flag.
//!
//! The system sends that signal for a page that is past the file's end, or that storage failed to
//! give. The handler puts zeros in place of the whole map and marks it, so the read goes on, and its
//! owner reports the error before anything that was read is used.

#![allow(unsafe_code, reason = "a signal handler can only be written with libc's calls")]

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{mem, ptr};

/// Half of the maps that Linux allows a process by default.
const MOST_MAPS: usize = 1 << 15;

/// A handler may take no lock, so it finds the maps in this table.
static SLOTS: [Slot; MOST_MAPS] = [const { Slot::free() }; MOST_MAPS];
/// Where the search for a free slot begins.
static NEXT_SLOT: AtomicUsize = AtomicUsize::new(0);
/// The previous handler of SIGBUS. It gets the signals that do not come from our maps.
static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

#[derive(Debug)]
struct Slot {
    /// 0 while the slot is free.
    start: AtomicUsize,
    length: AtomicUsize,
    has_faulted: AtomicBool,
}

impl Slot {
    const fn free() -> Self {
        let has_faulted = AtomicBool::new(false);
        Self { start: AtomicUsize::new(0), length: AtomicUsize::new(0), has_faulted }
    }
}

/// Guards one map. It must be dropped before the map is.
#[derive(Debug)]
pub(super) struct Guard(&'static Slot);

impl Guard {
    /// `map` begins at a page. `None` if the process has too many maps.
    pub(super) fn new(map: &[u8]) -> Option<Self> {
        PREVIOUS.get_or_init(install_handler);
        let start = map.as_ptr() as usize;
        for _ in 0..MOST_MAPS {
            let slot = &SLOTS[NEXT_SLOT.fetch_add(1, Relaxed) % MOST_MAPS];
            if slot.start.compare_exchange(0, start, SeqCst, Relaxed).is_ok() {
                slot.has_faulted.store(false, SeqCst);
                slot.length.store(map.len(), SeqCst);
                return Some(Self(slot));
            }
        }
        None
    }

    pub(super) fn has_faulted(&self) -> bool {
        self.0.has_faulted.load(SeqCst)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.length.store(0, SeqCst);
        self.0.start.store(0, SeqCst);
    }
}

fn install_handler() -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`, and `on_sigbus` has the signature that SA_SIGINFO asks for.
    unsafe {
        let mut ours: libc::sigaction = mem::zeroed();
        ours.sa_sigaction = on_sigbus as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        let mut previous = mem::zeroed();
        libc::sigaction(libc::SIGBUS, &ours, &mut previous);
        previous
    }
}

extern "C" fn on_sigbus(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the system passes a valid `siginfo_t`. A positive code means that it has an address.
    let address = unsafe { ((*info).si_code > 0).then(|| (*info).si_addr() as usize) };
    if !address.is_some_and(put_zeros_around) {
        pass_on(signal, info, context);
    }
}

/// If the address is in one of our maps, replaces that map with zeros and returns true.
fn put_zeros_around(address: usize) -> bool {
    for slot in &SLOTS {
        let start = slot.start.load(SeqCst);
        let length = slot.length.load(SeqCst);
        // The second look at `start` finds a slot that another map has taken meanwhile.
        if address.wrapping_sub(start) >= length || slot.start.load(SeqCst) != start {
            continue;
        }
        // The flag comes first, so that any thread that has read a zero also sees it.
        slot.has_faulted.store(true, SeqCst);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_FIXED;
        // SAFETY: the range is a live map of ours, since the faulting thread is borrowing from it.
        let zeros =
            unsafe { libc::mmap(start as *mut c_void, length, libc::PROT_READ, flags, -1, 0) };
        return zeros != libc::MAP_FAILED;
    }
    false
}

fn pass_on(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    type WithInfo = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

    let has_handler = |previous: &&libc::sigaction| {
        ![libc::SIG_DFL, libc::SIG_IGN].contains(&previous.sa_sigaction)
    };
    // SAFETY: the previous handler is called with the signature that its flags state.
    unsafe {
        match PREVIOUS.get().filter(has_handler) {
            Some(previous) if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                mem::transmute::<usize, WithInfo>(previous.sa_sigaction)(signal, info, context);
            }
            Some(previous) => {
                mem::transmute::<usize, extern "C" fn(c_int)>(previous.sa_sigaction)(signal);
            }
            None => {
                // All zeros is the default action, which ends the process.
                libc::sigaction(signal, &mem::zeroed(), ptr::null_mut());
                libc::raise(signal);
            }
        }
    }
}
