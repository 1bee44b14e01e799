use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use dbg_log::{Point, Sink, SinkError, Status};
use tallow_files::{AtomicFile, PathContext, UnsharedFile};

use crate::entry::{self, MAX_TEXT_BYTES, now_ms};
use crate::frame::FORMAT;
use crate::image_writer::ImageWriter;
use crate::run::{ARTIFACTS, IMAGES, JOURNAL};
use crate::writer::{JournalFile, Writer};
use crate::{Entries, Entry, Error, Image};

/// A run that is being written. Give it to a [`Logger`](dbg_log::Logger); a clone can be kept for
/// its id, its artifacts and its images.
///
/// It holds the system's lock on its file, which is how readers know that the run is alive.
/// A failing disk never stops training: it is a warning when it begins, and an error of the
/// logger's `flush` and `end` if anything is missing by then.
#[derive(Clone, Debug)]
pub struct Journal {
    id: String,
    folder: PathBuf,
    writer: Arc<Writer>,
    images: Arc<ImageWriter>,
    resumed_after: Option<u64>,
}

impl Journal {
    /// Opens the journal in `folder`, and cuts off whatever follows its last whole entry. It appends
    /// `start` if the journal has no entry, and a resume marker if `resumed_after` is given. Both
    /// are on the disk before this returns.
    pub(crate) fn open(
        folder: &Path,
        id: &str,
        start: &Entry,
        resumed_after: Option<u64>,
    ) -> Result<Self, Error> {
        let path = folder.join(JOURNAL);
        let file =
            File::options().read(true).append(true).create(true).open(&path).at(&path, "open")?;
        let mut file = JournalFile(UnsharedFile::from(file));
        lock(&file.0, &path)?;
        let mut existing = Entries::open(&path, 0)?;
        let mut bytes = Vec::new();
        let mut is_empty = true;
        for entry in &mut existing {
            is_empty = false;
            match entry {
                Err(damage @ Error::Damaged { .. }) => log::warn!("{damage}"),
                Err(error) => return Err(error),
                Ok(_) => {}
            }
        }
        if existing.offset() == 0 {
            bytes.extend(FORMAT.header());
        }
        if is_empty {
            start.append_to(&mut bytes);
        }
        if let Some(step) = resumed_after {
            Entry::Resume { timestamp_ms: now_ms(), step }.append_to(&mut bytes);
        }
        file.0.set_len(existing.offset()).at(&path, "write")?;
        file.write_all(&bytes).at(&path, "write")?;
        file.0.sync_all().at(&path, "write")?;
        let writer = Writer::start(file, path.clone()).at(&path, "start a thread for")?;
        let writer = Arc::new(writer);
        let images = Arc::new(ImageWriter::new(&folder.join(IMAGES), Arc::clone(&writer)));
        Ok(Self { id: id.into(), folder: folder.into(), writer, images, resumed_after })
    }

    /// The run's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The run's folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Copies a file into the run under its own name, replacing an earlier one of that name.
    pub fn add_artifact(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        let name = path.file_name().and_then(|name| name.to_str());
        let name = name.ok_or_else(|| Error::ArtifactName { path: path.into() })?;
        let mut original = File::open(path).at(path, "open")?;
        let mut copy = AtomicFile::create(self.folder.join(ARTIFACTS).join(name))?;
        io::copy(&mut original, &mut copy).at(path, "copy")?;
        copy.commit()?;
        self.push(&Entry::Artifact { name: name.into() });
        Ok(())
    }

    /// Keeps an image for this key and step. Another thread encodes and writes it, and this call
    /// waits only while 64 MiB or 256 images are unwritten. A failure is a warning, once for a key.
    pub fn add_image(&self, key: &str, step: u64, image: Image) {
        self.images.push(key, step, image);
    }

    fn push(&self, entry: &Entry) {
        if let Entry::Param { key, value } | Entry::Tag { key, value } = entry
            && value.len() > MAX_TEXT_BYTES
        {
            log::warn!(
                "the value of {key:?} is cut to {MAX_TEXT_BYTES} bytes; log it as an artifact"
            );
        }
        self.writer.push(0, |out| entry.append_to(out));
    }
}

/// Readers hold a shared lock for an instant, to see whether the run is alive, so one refusal
/// does not yet mean that there is another writer.
fn lock(file: &File, path: &Path) -> Result<(), Error> {
    let is_ours = tallow_files::lock(file, path, Duration::from_millis(500));
    if is_ours { Ok(()) } else { Err(Error::Busy { path: path.into() }) }
}

impl Sink for Journal {
    fn points(&mut self, points: &[Point]) {
        self.writer.push(points.len(), |out| entry::append_points(out, points));
    }

    fn param(&mut self, key: &str, value: &str) {
        self.push(&Entry::Param { key: key.into(), value: value.into() });
    }

    fn tag(&mut self, key: &str, value: &str) {
        self.push(&Entry::Tag { key: key.into(), value: value.into() });
    }

    fn flush(&mut self) -> Result<(), SinkError> {
        self.images.flush();
        Ok(self.writer.flush()?)
    }

    fn end(&mut self, status: Status) -> Result<(), SinkError> {
        self.images.close();
        self.push(&Entry::End { timestamp_ms: now_ms(), status });
        Ok(self.writer.close()?)
    }

    fn resumed_after(&self) -> Option<u64> {
        self.resumed_after
    }
}
