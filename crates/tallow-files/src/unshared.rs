//! A file that a forked child does not keep open.
//!
//! A file's lock lasts while any process has a descriptor for it. So a forked worker would hold its
//! parent's lock for as long as it lives, even after the parent's death.

#![allow(unsafe_code, reason = "only libc can run a handler at a fork")]

use std::fs::File;
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::sync::Once;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;

const FREE: i32 = -1;

/// A child's handler may take no lock, so it finds the descriptors in this table.
static DESCRIPTORS: [AtomicI32; 1024] = [const { AtomicI32::new(FREE) }; 1024];

/// A file to be locked. In a forked child it is `/dev/null`, open for reading.
#[derive(Debug)]
pub struct UnsharedFile {
    file: File,
    /// `None` if the table was full, and then children share the file.
    slot: Option<&'static AtomicI32>,
}

impl From<File> for UnsharedFile {
    fn from(file: File) -> Self {
        static INSTALLED: Once = Once::new();
        // SAFETY: the handler makes only calls that are allowed in a forked child.
        INSTALLED.call_once(|| unsafe {
            libc::pthread_atfork(None, None, Some(let_go_in_child));
        });
        let descriptor = file.as_raw_fd();
        for slot in &DESCRIPTORS {
            if slot.compare_exchange(FREE, descriptor, SeqCst, SeqCst).is_ok() {
                return Self { file, slot: Some(slot) };
            }
        }
        Self { file, slot: None }
    }
}

impl Deref for UnsharedFile {
    type Target = File;

    fn deref(&self) -> &File {
        &self.file
    }
}

impl Drop for UnsharedFile {
    fn drop(&mut self) {
        if let Some(slot) = self.slot {
            // A child that is forked before the file is closed must find no lock on it.
            let _ = self.file.unlock();
            slot.store(FREE, SeqCst);
        }
    }
}

/// The descriptors are replaced rather than closed, since the child's copies of their owners close them.
extern "C" fn let_go_in_child() {
    for slot in &DESCRIPTORS {
        let descriptor = slot.load(SeqCst);
        if descriptor == FREE {
            continue;
        }
        // SAFETY: these calls are async-signal-safe, and a descriptor in the table is open and ours.
        unsafe {
            let null = libc::open(c"/dev/null".as_ptr(), libc::O_RDONLY);
            if null >= 0 {
                libc::dup2(null, descriptor);
                libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
                libc::close(null);
            }
        }
    }
}
