//! Notices a write to any of a dataset's files, and keeps nothing for each of them.

use std::fs;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use crate::local::{Stamp, changed};
use crate::{Error, PathContext, is_url};

/// The moment at which a dataset was opened.
#[derive(Clone, Copy, Debug)]
pub struct Watch {
    since: SystemTime,
}

impl Watch {
    /// Call this before the dataset's files are looked at.
    pub fn begin() -> Self {
        Self { since: SystemTime::now() }
    }

    /// Fails if a file has been written since, or no longer has the size that it had. Call this after
    /// reading it. A file that cannot be found is left to that read to report.
    pub fn check(self, path: &Path, size: u64) -> Result<(), Error> {
        // An object's reads fail unless they match the listed version.
        if is_url(path) {
            return Ok(());
        }
        let Ok(metadata) = fs::metadata(path) else { return Ok(()) };
        if metadata.len() != size {
            return Err(changed()).at(path, "read");
        }
        self.check_stamp(Stamp::of(&metadata)).at(path, "read")
    }

    pub(crate) fn check_stamp(self, stamp: Stamp) -> io::Result<()> {
        // A time in the future comes from another clock, not from a writer.
        if (self.since..=SystemTime::now()).contains(&stamp.modified_at()) {
            return Err(changed());
        }
        Ok(())
    }
}
