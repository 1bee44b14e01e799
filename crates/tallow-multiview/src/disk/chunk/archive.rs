//! The zip file that `torch.save` writes: `NAME/data.pkl`, and `NAME/data/KEY` for each storage.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use rawzip::{
    CompressionMethod, ErrorKind, ReaderAt, ZipArchive, ZipArchiveEntryWayfinder, ZipLocator,
};
use tallow_files::{PathContext, StoredFile};

use crate::Error;

const MAX_MEMBERS: usize = 1 << 21;

#[derive(Debug)]
struct Reader(StoredFile);

impl ReaderAt for Reader {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let length = self.0.size().saturating_sub(offset).min(buffer.len() as u64) as usize;
        self.0.read_at(offset, &mut buffer[..length]).map(|()| length)
    }
}

/// Some bytes of a member, or all.
#[derive(Clone, Debug)]
pub(in crate::disk) struct Slice {
    archive: Arc<ZipArchive<Reader>>,
    member: ZipArchiveEntryWayfinder,
    bytes: Range<u64>,
    /// Of these bytes. Zip has one for a whole member, unless PyTorch was told to leave it 0.
    crc: Option<u32>,
}

/// The members, by their names below the top folder.
pub(super) fn members(path: &Path) -> Result<HashMap<Vec<u8>, Slice>, Error> {
    let file = StoredFile::among_many(path)?;
    let size = file.size();
    let mut buffer = vec![0; rawzip::RECOMMENDED_BUFFER_SIZE];
    let archive = ZipLocator::new().locate_in_reader(Reader(file), &mut buffer, size);
    let archive = Arc::new(archive.map_err(|(_, error)| not_an_archive(path, error))?);

    let mut members = HashMap::new();
    let mut entries = archive.entries(&mut buffer);
    while let Some(entry) = entries.next_entry().map_err(|error| failure(path, error))? {
        let length = entry.uncompressed_size_hint();
        if members.len() == MAX_MEMBERS {
            let cause = format!("it is past the limit of {MAX_MEMBERS} members");
            return Err(Error::invalid(path, cause));
        }
        if entry.compression_method() != CompressionMethod::STORE {
            let cause =
                "it is compressed, so `torch.save` did not write it; is it an archive of chunks?";
            return Err(Error::invalid(path, cause));
        }
        if length > size || length != entry.compressed_size_hint() {
            return Err(Error::invalid(path, "a member's length is damaged"));
        }
        let name = entry.file_path();
        let below = name.as_ref().splitn(2, |&byte| byte == b'/').last().unwrap_or_default();
        let crc = if entry.crc32() == 0 { None } else { Some(entry.crc32()) };
        let slice = Slice {
            archive: Arc::clone(&archive),
            member: entry.wayfinder(),
            bytes: 0..length,
            crc,
        };
        members.insert(below.to_vec(), slice);
    }
    Ok(members)
}

impl Slice {
    pub(in crate::disk) fn len(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    /// `bytes` must lie within it.
    pub(in crate::disk) fn part(&self, bytes: Range<u64>) -> Self {
        let crc = if bytes == (0..self.len()) { self.crc } else { None };
        let start = self.bytes.start;
        Self { bytes: start + bytes.start..start + bytes.end, crc, ..self.clone() }
    }

    /// An error calls it `name`.
    pub(in crate::disk) fn read(&self, name: &Path) -> Result<Vec<u8>, Error> {
        let entry = self.archive.get_entry(self.member).map_err(|error| failure(name, error))?;
        let (start, _) = entry.compressed_data_range();
        let mut bytes = vec![0; self.len() as usize];
        let Reader(file) = self.archive.get_ref();
        file.read_at(start + self.bytes.start, &mut bytes).at(name, "read")?;
        if self.crc.is_some_and(|crc| crc != crc32fast::hash(&bytes)) {
            return Err(Error::invalid(name, "checksum mismatch; the chunk is damaged"));
        }
        Ok(bytes)
    }
}

fn not_an_archive(path: &Path, error: rawzip::Error) -> Error {
    if matches!(error.kind(), ErrorKind::IO(_)) {
        return failure(path, error);
    }
    let found = match tallow_files::identify_file(path) {
        Some("a zip archive") => "one that is cut short",
        Some(kind) => kind,
        None => "another kind of file, or one from before PyTorch 1.6",
    };
    Error::invalid(path, format!("expected a chunk that `torch.save` wrote, found {found}"))
}

fn failure(path: &Path, error: rawzip::Error) -> Error {
    match error.into_kind() {
        ErrorKind::IO(cause) => {
            tallow_files::Error::Io { path: path.into(), action: "read", cause }.into()
        }
        other => Error::invalid(path, format!("the chunk is damaged: {other}")),
    }
}
