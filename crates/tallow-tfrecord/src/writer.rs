use std::fmt;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use flate2::write::{GzEncoder, ZlibEncoder};
use tallow_files::{AtomicFile, PathContext};

use crate::{Compression, Error, frame, is_shard};

/// Writes one record in its frame, for a file that others read while it grows.
pub fn write_record(mut output: impl Write, data: &[u8]) -> io::Result<()> {
    let parts = [&frame::header(data.len() as u64), data, &frame::checksum(data).to_le_bytes()];
    parts.iter().try_for_each(|part| output.write_all(part))
}

/// Writes a file that appears whole on [`finish`](Self::finish). Dropped before that, it leaves
/// nothing behind.
pub struct Writer {
    path: PathBuf,
    output: Output,
    /// A failed write may have left half a record, so the file must never be finished.
    failed: bool,
}

enum Output {
    Plain(AtomicFile),
    Gzip(GzEncoder<AtomicFile>),
    Zlib(ZlibEncoder<AtomicFile>),
}

impl Writer {
    /// Starts a file. A TFRecord file that is already at `path` stays until this one is finished. Any
    /// other kind of file there is an error.
    pub fn create(path: impl AsRef<Path>, compression: Compression) -> Result<Self, Error> {
        tallow_files::check_replaceable(path.as_ref(), "TFRecord file", |_| {
            is_shard(path.as_ref())
        })?;
        let file = AtomicFile::create(&path)?;
        let level = flate2::Compression::default();
        let output = match compression {
            Compression::None => Output::Plain(file),
            Compression::Gzip => Output::Gzip(GzEncoder::new(file, level)),
            Compression::Zlib => Output::Zlib(ZlibEncoder::new(file, level)),
        };
        Ok(Self { path: path.as_ref().to_owned(), output, failed: false })
    }

    /// Appends a record.
    pub fn write(&mut self, data: &[u8]) -> Result<(), Error> {
        let output: &mut dyn Write = match &mut self.output {
            Output::Plain(output) => output,
            Output::Gzip(output) => output,
            Output::Zlib(output) => output,
        };
        let outcome = write_record(output, data);
        self.failed |= outcome.is_err();
        Ok(outcome.at(&self.path, "write")?)
    }

    /// Puts the file in place.
    pub fn finish(self) -> Result<(), Error> {
        let file = match self.output {
            _ if self.failed => Err(io::Error::other("an earlier write failed")),
            Output::Plain(file) => Ok(file),
            Output::Gzip(encoder) => encoder.finish(),
            Output::Zlib(encoder) => encoder.finish(),
        };
        Ok(file.at(&self.path, "write")?.commit()?)
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Writer").field("path", &self.path).finish_non_exhaustive()
    }
}
