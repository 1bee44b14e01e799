//! Where bytes come from and go: storage, atomic writes, locks, versioned headers, and saying what
//! a wrong file really is.
//!
//! Every reader of training data goes through [`list`], [`Entry`], [`StoredFile`] and [`FileStream`].
//! With the feature `remote`, they take a [URL](is_url) wherever they take a path.
//!
//! ```
//! use tallow_files::Format;
//!
//! const NOTES: Format = Format::new("notes file", *b"MYNOTES\0", 1);
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("notes");
//! tallow_files::write_atomically(&path, &NOTES.header())?;
//! assert_eq!(NOTES.check_header(&path, &std::fs::read(&path)?)?, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod atomic;
mod cache_folder;
mod copy;
mod error;
mod file_list;
mod format;
mod hold;
mod identify;
mod left_out;
mod lock;
#[cfg(feature = "numbers")]
mod npy;
#[cfg(feature = "numbers")]
mod numbers;
mod reads;
#[cfg_attr(feature = "remote", path = "remote/mod.rs")]
#[cfg_attr(not(feature = "remote"), path = "no_remote.rs")]
mod remote;
mod split;
mod storage;
mod stream;
mod temporary;
mod text;
mod traffic;
mod upcoming;
mod url;
mod walk;

pub use atomic::{AtomicFile, write_atomically};
pub use cache_folder::cache_folder;
pub use copy::{copy, look_again, remove_file};
pub use error::{Error, PathContext, may_pass};
pub use file_list::{is_shipped_index, write_file_list};
pub use format::Format;
pub use hold::Hold;
pub use identify::{identify, identify_file};
pub use left_out::warn_of_left_out;
pub use lock::{LockFile, lock};
#[cfg(feature = "numbers")]
pub use npy::NpyHeader;
#[cfg(feature = "numbers")]
pub use numbers::{NumberKind, NumberType};
pub use reads::Reads;
pub use split::Split;
pub use storage::{Bytes, Entry, StoredFile};
pub use stream::FileStream;
pub use temporary::{Temporary, remove_temporaries, replace_folder};
pub use text::{read_bounded, read_lines, read_text};
pub use traffic::Traffic;
pub use upcoming::Upcoming;
pub use url::{check_local, check_url, is_url};
pub use walk::{entries, has_extension, in_any_case, inventory, is_clutter, is_hidden, list, walk};
