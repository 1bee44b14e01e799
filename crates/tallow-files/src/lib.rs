//! Where bytes come from and go: storage, atomic writes, locks, versioned headers, and saying what
//! a wrong file really is.
//!
//! Most of this crate serves Tallow's other crates. Those items are hidden from these pages, and may
//! change in any release. A program needs only the few that are shown: the [`Error`] that the other
//! crates wrap, a count of the [`Traffic`] to object storage, and the functions below.
//!
//! ```
//! use std::io::{Error, ErrorKind};
//!
//! assert!(tallow_files::may_pass(&Error::from(ErrorKind::TimedOut)));
//! assert!(!tallow_files::may_pass(&Error::from(ErrorKind::NotFound)));
//! ```
//!
//! # The cache of remote data
//!
//! Only its owner can read the cache. The folders `remote`, `index` and `~/.cache/tallow` are made
//! with mode 0700, and closed to others if they are found open. An existing `TALLOW_CACHE` keeps
//! its mode, as does a folder that one of them links to. Give each user a `TALLOW_CACHE` of their
//! own.
//!
//! A suspended job that holds a lock in the cache stops no other. After 2 s the others fetch
//! without caching. One that was building an index or a table is given up on after 5 to 10 s, and
//! the others build their own. A table for `fit` that the cache has no room for is kept in memory,
//! with a warning.
//!
//! A file `HASH-N.v1` holds the Nth 2 MiB of one version of an object, whose URL, size and ETag
//! give the hash. After its header (`TLWPAGES`), a `u64` for each page of 32 KiB begins at byte 16,
//! and the pages begin at byte 4,096. That number is 0 for a page that is not there; else its low
//! half is the page's CRC-32, and its high half ties it to its object and place. `ledger` has the
//! bytes in use, and their complement.
//!
//! # Keys that expire
//!
//! A profile's keys are fetched again five minutes before they expire, every five minutes if they
//! state no end, and when they are refused. A profile's command has 60 s and may print 1 MiB, and
//! each of AWS's two files may have 4 MiB. A machine's role is waited for at most 2 s, and is asked
//! for again if an unsigned request is refused.
//!
//! # Retries and redirects
//!
//! - Throttling, a server's error, a lost connection, and a reply that is cut or silent for 20 s
//!   are retried, with waits that double up to 5 s. Training stalls with a warning every 20 s, and
//!   no batch changes. A server that has never answered gets only 10 s. A listing goes on from the
//!   page that failed.
//! - `Retry-After` holds back all of a process's requests to that bucket or host, for at most
//!   `TALLOW_REMOTE_PATIENCE`.
//!
//! Up to 10 redirects are followed, but none from HTTPS to HTTP. A file's later requests go
//! straight to the target, and the first server is asked again only when the target fails, as a
//! signed one does when it expires. So a hub's rate limit does not limit the reading.

mod bytes;
mod cache_folder;
mod copy;
mod encoding;
mod error;
mod file_list;
mod format;
mod hold;
mod identify;
mod large_page;
mod left_out;
mod local;
mod lock;
mod map;
mod memory_limit;
#[cfg(feature = "numbers")]
mod npy;
#[cfg(feature = "numbers")]
mod numbers;
mod output;
mod reads;
#[cfg_attr(feature = "remote", path = "remote/mod.rs")]
#[cfg_attr(not(feature = "remote"), path = "no_remote/mod.rs")]
mod remote;
mod room;
mod split;
mod storage;
mod stream;
mod temporary;
mod text;
mod traffic;
mod unshared;
mod upcoming;
mod url;
mod walk;
mod watch;
mod watched_folder;
mod write_file_list;

pub use copy::look_again;
pub use error::{Error, may_pass};
pub use split::Split;
pub use temporary::remove_temporaries;
pub use traffic::Traffic;

// For Tallow's own crates. Every reader of training data goes through `list`, `Entry`, `StoredFile`
// and `FileStream`. With the feature `remote`, they take a URL wherever they take a path.
#[doc(hidden)]
pub use self::bytes::Bytes;
#[doc(hidden)]
pub use cache_folder::cache_folder;
#[doc(hidden)]
pub use copy::{copy, remove_file, remove_unfinished_copies};
#[doc(hidden)]
pub use error::PathContext;
#[doc(hidden)]
pub use file_list::is_shipped_index;
#[doc(hidden)]
pub use format::Format;
#[doc(hidden)]
pub use hold::Hold;
#[doc(hidden)]
pub use identify::identify;
#[doc(hidden)]
pub use left_out::warn_of_left_out;
#[doc(hidden)]
pub use local::is_of_change;
#[doc(hidden)]
pub use lock::{LockFile, lock};
#[doc(hidden)]
pub use map::{Coldness, Pattern};
#[doc(hidden)]
pub use memory_limit::{memory_limit, physical_memory};
#[cfg(feature = "numbers")]
#[doc(hidden)]
pub use npy::NpyHeader;
#[cfg(feature = "numbers")]
#[doc(hidden)]
pub use numbers::{NumberKind, NumberType};
#[doc(hidden)]
pub use output::{
    AtomicFile, FileSet, FolderSite, check_apart, check_replaceable, write_atomically,
};
#[doc(hidden)]
pub use reads::Reads;
#[doc(hidden)]
pub use room::Room;
#[doc(hidden)]
pub use storage::{Entry, StoredFile};
#[doc(hidden)]
pub use stream::{FileStream, identify_file};
#[doc(hidden)]
pub use temporary::Temporary;
#[doc(hidden)]
pub use text::{read_bounded, read_lines, read_text};
#[doc(hidden)]
pub use unshared::UnsharedFile;
#[doc(hidden)]
pub use upcoming::Upcoming;
#[doc(hidden)]
pub use url::{absolute, check_local, check_url, is_url};
#[doc(hidden)]
pub use walk::{entries, has_extension, in_any_case, inventory, is_clutter, is_hidden, list, walk};
#[doc(hidden)]
pub use watch::Watch;
#[doc(hidden)]
pub use watched_folder::WatchedFolder;
#[doc(hidden)]
pub use write_file_list::write_file_list;
