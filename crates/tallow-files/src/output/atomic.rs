use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::place::{resolve, sync_folder};
use crate::{Error, PathContext, Temporary};

/// A file that appears at its path whole, on [`commit`](Self::commit), or not at all.
///
/// Until then it is a hidden `.tallow-*.tmp` beside its destination, which a drop removes and
/// which no reader takes for data if a crash leaves it behind.
#[derive(Debug)]
pub struct AtomicFile {
    file: BufWriter<File>,
    draft: Temporary,
    path: PathBuf,
}

impl AtomicFile {
    /// Starts the file, making its folder if needed. Where `path` is a link, its target is what
    /// gets replaced.
    pub fn create(path: impl AsRef<Path>) -> Result<Self, Error> {
        let asked = path.as_ref();
        let path = resolve(asked)?;
        // Renaming over a device such as /dev/null would replace the device.
        if fs::metadata(&path).is_ok_and(|found| !found.is_file()) {
            return Err(io::Error::other("it is not a plain file")).at(asked, "replace");
        }
        let (draft, file) = Temporary::file_in(folder_of(&path), asked)?;
        Ok(Self { file: BufWriter::with_capacity(1 << 18, file), draft, path })
    }

    /// Flushes to the disk and puts the file in place.
    pub fn commit(self) -> Result<(), Error> {
        let Self { file, draft, path } = self;
        let file = file.into_inner().map_err(|error| error.into_error()).at(&path, "write")?;
        file.sync_all().at(&path, "write")?;
        draft.keep_as(&path).at(&path, "replace")?;
        sync_folder(folder_of(&path));
        Ok(())
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Seek for AtomicFile {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}

/// Writes `bytes` through an [`AtomicFile`].
pub fn write_atomically(path: impl AsRef<Path>, bytes: &[u8]) -> Result<(), Error> {
    let mut file = AtomicFile::create(&path)?;
    file.write_all(bytes).at(path.as_ref(), "write")?;
    file.commit()
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
