use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use dbg_log::{Point, Status};
use tallow_files::{PathContext, UnsharedFile};

use crate::attempts::Attempts;
use crate::entry::END_FRAME_BYTES;
use crate::writer::HEARTBEAT;
use crate::{Entries, Entry, Error, LoggedImage};

pub(crate) const JOURNAL: &str = "journal";
pub(crate) const ARTIFACTS: &str = "artifacts";
pub(crate) const IMAGES: &str = "images";

/// A run on disk, as it was when it was looked at.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RunInfo {
    /// Its start in UTC and a random part, such as `20260131-094500-3fa9c1d2e4b7`.
    pub id: String,
    /// The experiment that it belongs to.
    pub experiment: String,
    /// Its name, which other runs may share.
    pub name: String,
    /// When it started, in milliseconds since 1970.
    pub started_ms: u64,
    /// Whether it is alive, or how it ended.
    pub status: RunStatus,
    /// Its folder.
    pub folder: PathBuf,
}

/// Whether a run is alive, or how it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunStatus {
    /// A live process is writing it.
    Running,
    /// It ran to its end.
    Finished,
    /// It was dropped without an end, or its owner said that it failed.
    Failed,
    /// It was stopped, or its process died without ending it.
    Killed,
}

impl From<Status> for RunStatus {
    fn from(status: Status) -> Self {
        match status {
            Status::Finished => Self::Finished,
            Status::Failed => Self::Failed,
            Status::Killed => Self::Killed,
        }
    }
}

impl fmt::Display for RunStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(["running", "finished", "failed", "killed"][*self as usize])
    }
}

impl RunInfo {
    /// Looks at the run in `folder`. This reads the journal's two ends only, however long it is.
    pub fn read(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let folder = folder.as_ref().to_owned();
        let path = folder.join(JOURNAL);
        // Asked before the end is read: a run that ends in between must not look killed.
        let is_alive = is_being_written(&path)?;
        let mut entries = Entries::open(&path, 0)?;
        let status = match entries.at_tail(END_FRAME_BYTES)? {
            Some(Entry::End { status, .. }) => status.into(),
            _ if is_alive => RunStatus::Running,
            _ => RunStatus::Killed,
        };
        match entries.next() {
            Some(Ok(Entry::Start { timestamp_ms, id, experiment, name })) => {
                Ok(Self { id, experiment, name, started_ms: timestamp_ms, status, folder })
            }
            Some(Err(error @ Error::File(_))) => Err(error),
            // Without its first entry, a run is known by its folder's name alone.
            _ => Ok(Self {
                id: folder.file_name().unwrap_or_default().to_string_lossy().into(),
                experiment: String::new(),
                name: String::new(),
                started_ms: 0,
                status,
                folder,
            }),
        }
    }

    /// The journal's entries.
    pub fn entries(&self) -> Result<Entries, Error> {
        self.entries_from(0)
    }

    /// The entries from an [offset](Entries::offset) that an earlier reading reached.
    pub fn entries_from(&self, offset: u64) -> Result<Entries, Error> {
        Entries::open(&self.folder.join(JOURNAL), offset)
    }

    /// The journal's points, in the order in which they were reported. Steps that were run again
    /// after a resume stand twice: see [`latest_points`](Self::latest_points).
    pub fn points(&self) -> Result<impl Iterator<Item = Result<Point, Error>> + use<>, Error> {
        Ok(points_of(self.entries()?))
    }

    /// As [`points`](Self::points), without those that a resumed run has superseded, so a step that
    /// was run again stands once, as last run. It reads the journal twice.
    pub fn latest_points(
        &self,
    ) -> Result<impl Iterator<Item = Result<Point, Error>> + use<>, Error> {
        Ok(points_of(Attempts::read(self.entries()?)?.latest_entries(self.entries()?)))
    }

    /// Where the artifact of this name is.
    pub fn artifact(&self, name: &str) -> PathBuf {
        self.folder.join(ARTIFACTS).join(name)
    }

    /// Where an image's PNG file is.
    pub fn image_path(&self, image: &LoggedImage) -> PathBuf {
        self.folder.join(IMAGES).join(&image.file)
    }

    /// An image's PNG file. One that has changed since it was logged is an error.
    pub fn png(&self, image: &LoggedImage) -> Result<Vec<u8>, Error> {
        let path = self.image_path(image);
        let png = fs::read(&path).at(&path, "read")?;
        if crc32fast::hash(&png) != image.checksum {
            return Err(Error::ImageChanged { path });
        }
        Ok(png)
    }

    /// Each param's value now. This steps over the points and over any damage, so it is much
    /// quicker than a [`Summary`](crate::Summary).
    pub fn params(&self) -> Result<BTreeMap<String, String>, Error> {
        let mut params = BTreeMap::new();
        let mut entries = self.entries()?;
        loop {
            entries.skip_points()?;
            match entries.next() {
                Some(Ok(Entry::Param { key, value })) => {
                    params.insert(key, value);
                }
                Some(Ok(_) | Err(Error::Damaged { .. })) => {}
                Some(Err(error)) => return Err(error),
                None => return Ok(params),
            }
        }
    }
}

fn points_of(
    entries: impl Iterator<Item = Result<Entry, Error>>,
) -> impl Iterator<Item = Result<Point, Error>> {
    entries.flat_map(|entry| match entry {
        Ok(Entry::Points(points)) => points.into_iter().map(Ok).collect(),
        Ok(_) => Vec::new(),
        Err(error) => vec![Err(error)],
    })
}

/// Tells by the writer's lock or, on a file system without locks, by the writer's heartbeat.
fn is_being_written(journal: &Path) -> Result<bool, Error> {
    let file = UnsharedFile::from(File::open(journal).at(journal, "open")?);
    Ok(match file.try_lock_shared() {
        Ok(()) => false,
        Err(TryLockError::WouldBlock) => true,
        Err(TryLockError::Error(_)) => {
            let modified = file.metadata().and_then(|file| file.modified()).at(journal, "read")?;
            modified.elapsed().unwrap_or_default() < 6 * HEARTBEAT
        }
    })
}
