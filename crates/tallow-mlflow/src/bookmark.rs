//! How far a journal has been sent, as a tag of its run on the server.
//!
//! The tag goes last in each request, so the server stores it only after the entries that it covers.
//! A server that is restored from a backup has the older tag that fits its data, and every copy of
//! the journal sees the same tag.

use serde::{Deserialize, Serialize};
use tallow_runs::RunInfo;

use crate::batch::Item;
use crate::{Error, RemoteRun, names};

const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    version: u32,
    /// Every entry before this offset has been sent.
    pub(crate) offset: u64,
    /// The checksum of the entry that ends at `offset`.
    checksum: Option<u32>,
    /// The server may have entries up to here, and those of one more batch.
    pub(crate) furthest: u64,
    /// The first entry that the server lacks and may yet get: it was refused, or damaged.
    pub(crate) retry_from: Option<u64>,
}

impl Bookmark {
    pub(crate) fn on_server(remote: &RemoteRun, run: &RunInfo) -> Option<Self> {
        let stored = serde_json::from_str::<Self>(remote.tags.get(&key(run))?).ok();
        stored.filter(|bookmark| bookmark.version == VERSION)
    }

    /// The server's bookmark if it fits this journal. Otherwise, one at the journal's start.
    pub(crate) fn to_go_on_from(remote: &RemoteRun, run: &RunInfo) -> Result<Self, Error> {
        let mut entries = run.entries()?;
        let stored = Self::on_server(remote, run);
        let has_lost_points = remote.metrics.is_empty() && run.points()?.any(|point| point.is_ok());
        let furthest = match stored {
            _ if has_lost_points => 0,
            Some(stored) if entries.checksum_before(stored.offset)? == stored.checksum => {
                return Ok(stored);
            }
            // The bookmark comes from a copy of the journal that is longer, or has diverged.
            Some(stored) => stored.furthest.max(entries.journal_bytes()),
            None if remote.metrics.is_empty() => 0,
            None => entries.journal_bytes(),
        };
        Ok(Self { furthest, ..Self::default() })
    }

    pub(crate) fn at(&self, offset: u64, checksum: Option<u32>, retry_from: Option<u64>) -> Self {
        Self { version: VERSION, offset, checksum, furthest: self.furthest.max(offset), retry_from }
    }

    pub(crate) fn tag(&self, run: &RunInfo) -> Item {
        Item::Tag(key(run), serde_json::to_string(self).unwrap_or_default())
    }
}

/// Several journals may have joined one run.
fn key(run: &RunInfo) -> String {
    names::key(&format!("tallow.sent.{}", run.id)).into()
}
