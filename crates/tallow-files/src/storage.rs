//! The one way to training data. With [`list`](crate::list), this is all that a format may ask of
//! storage: what is at a path, how long it is, and its bytes at an offset or from its start.

use std::fs;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::MmapMut;

use crate::bytes::{Bytes, Memory};
use crate::large_page::LARGE_PAGE_BYTES;
use crate::local::{LocalFile, Stamp};
use crate::map::{Mapping, Pattern};
use crate::remote::{self, Object};
use crate::{Error, PathContext, is_url};

/// What is at a path. Links are followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Entry {
    /// A file, with its size in bytes.
    File(u64),
    /// A folder.
    Folder,
    /// A pipe or a device, which can only be a [`crate::FileStream`].
    Stream,
}

impl Entry {
    /// Fails if there is nothing.
    pub fn at(path: &Path) -> Result<Self, Error> {
        if is_url(path) {
            return Ok(remote::file_size(path)?.map_or(Self::Folder, Self::File));
        }
        Ok(Self::of(&fs::metadata(path).at(path, "open")?))
    }

    /// `None` if there is nothing. Fails if storage [could not say](crate::may_pass).
    pub fn find(path: &Path) -> Result<Option<Self>, Error> {
        // A URL that is refused may well be there.
        let is_absent = |cause: &io::Error| {
            if is_url(path) {
                cause.kind() == io::ErrorKind::NotFound
            } else {
                !crate::may_pass(cause)
            }
        };
        match Self::at(path) {
            Err(Error::Io { cause, .. }) if is_absent(&cause) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Whether there is a folder.
    pub fn is_folder(path: &Path) -> bool {
        matches!(Self::at(path), Ok(Self::Folder))
    }

    /// The size of the file, if there is one.
    pub fn file_size(path: &Path) -> Option<u64> {
        Self::at(path).ok()?.size()
    }

    pub(crate) fn of(metadata: &fs::Metadata) -> Self {
        match metadata.file_type() {
            kind if kind.is_file() => Self::File(metadata.len()),
            kind if kind.is_dir() => Self::Folder,
            _ => Self::Stream,
        }
    }

    /// Its size, if it is a file.
    pub fn size(self) -> Option<u64> {
        if let Self::File(size) = self { Some(size) } else { None }
    }
}

/// A file that is read at any offset, by any number of threads.
///
/// Every read gives the bytes that the file had when it was opened, or fails. A change is told by
/// the file's size and time of modification.
#[derive(Debug)]
pub struct StoredFile {
    path: PathBuf,
    size: u64,
    place: Place,
}

#[derive(Debug)]
enum Place {
    Local(Arc<LocalFile>),
    /// A local file whose reader verifies all that it reads.
    SelfChecking(Arc<LocalFile>),
    Remote(Object),
}

impl StoredFile {
    /// Stays open, so it keeps its bytes if another file takes its name.
    pub fn open(path: &Path) -> Result<Self, Error> {
        // Looked at first, since opening a pipe would wait for its writer.
        let unopened = Self::among_many(path)?;
        if unopened.is_remote() {
            return Ok(unopened);
        }
        Ok(Self::local(path, LocalFile::held(path).at(path, "open")?))
    }

    /// For one of any number of files. It is opened at its first read. Together these hold at most
    /// a quarter of the process's file descriptors. The rest are opened for each read, which fails
    /// if another file has taken the name.
    pub fn among_many(path: &Path) -> Result<Self, Error> {
        if is_url(path) {
            let object = remote::open(path)?;
            return Ok(Self {
                path: path.into(),
                size: object.size(),
                place: Place::Remote(object),
            });
        }
        let metadata = fs::metadata(path).at(path, "open")?;
        let found = match Entry::of(&metadata) {
            Entry::File(_) => {
                return Ok(Self::local(
                    path,
                    LocalFile::unopened(path, &metadata).at(path, "open")?,
                ));
            }
            Entry::Folder => "a folder",
            Entry::Stream => "a pipe or a device",
        };
        Err(Error::WrongKind { path: path.into(), expected: "a file".into(), found: found.into() })
    }

    fn local(path: &Path, file: LocalFile) -> Self {
        Self { path: path.into(), size: file.stamp.size, place: Place::Local(file.into()) }
    }

    /// For a reader that verifies all that it reads with checksums from when the file was opened.
    /// Those find any change, so reads are spared the system call that looks for one.
    pub fn self_checking(self) -> Self {
        match self.place {
            Place::Local(file) => Self { place: Place::SelfChecking(file), ..self },
            _ => self,
        }
    }

    pub(crate) fn object(&self) -> Option<&Object> {
        if let Place::Remote(object) = &self.place { Some(object) } else { None }
    }

    fn local_file(&self) -> Option<&Arc<LocalFile>> {
        match &self.place {
            Place::Local(file) | Place::SelfChecking(file) => Some(file),
            Place::Remote(_) => None,
        }
    }

    pub(crate) fn stamp(&self) -> Option<Stamp> {
        self.local_file().map(|file| file.stamp)
    }

    /// Its path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether it is in object storage, where a read that was not [asked for](Self::will_read) waits
    /// for the network.
    pub fn is_remote(&self) -> bool {
        self.object().is_some()
    }

    /// Its size in bytes when it was opened.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Fills `buffer`. The error is `UnexpectedEof` if the file ends first.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        match &self.place {
            Place::Local(file) => file.checked(|file| file.read_exact_at(buffer, offset)),
            Place::SelfChecking(file) => file.unchecked(|file| file.read_exact_at(buffer, offset)),
            Place::Remote(object) => object.read_at(offset, buffer),
        }
    }

    /// Fails if the file has changed. This is for one that a library has read by other means.
    pub fn check_unchanged(&self) -> Result<(), Error> {
        match self.local_file() {
            Some(file) => file.checked(|_| Ok(())).at(&self.path, "read"),
            None => Ok(()),
        }
    }

    /// A copy of some bytes. The error is `UnexpectedEof` if the file ends first.
    pub fn read(&self, bytes: Range<u64>) -> io::Result<Bytes> {
        let length = bytes.end.saturating_sub(bytes.start) as usize;
        if length < LARGE_PAGE_BYTES {
            let mut buffer = vec![0; length];
            self.read_at(bytes.start, &mut buffer)?;
            return Ok(buffer.into());
        }
        // Faulting in small pages would take longer than the copy.
        let mut buffer = MmapMut::map_anon(length)?;
        #[cfg(target_os = "linux")]
        let _ = buffer.advise(memmap2::Advice::HugePage);
        self.read_at(bytes.start, &mut buffer)?;
        Ok(Bytes(Memory::Anonymous(buffer.make_read_only()?)))
    }

    /// Asks for bytes that will be read soon, without waiting for them.
    pub fn will_read(&self, bytes: Range<u64>) {
        if let Some(object) = self.object() {
            object.will_read(bytes.clone());
        }
        #[cfg(target_os = "linux")]
        if let Some(file) = self.local_file()
            && let Some(length) = std::num::NonZero::new(bytes.end.saturating_sub(bytes.start))
        {
            use rustix::fs::{Advice, fadvise};
            let advise =
                |file: &fs::File| Ok(fadvise(file, bytes.start, Some(length), Advice::WillNeed)?);
            let _ = file.unchecked(advise);
        }
    }

    /// Fills `buffer` if the system has all its bytes in memory, and can say so.
    #[cfg(target_os = "linux")]
    pub(crate) fn read_if_cached(&self, offset: u64, buffer: &mut [u8]) -> bool {
        use rustix::io::{ReadWriteFlags, preadv2};

        let wanted = buffer.len();
        let buffers = &mut [io::IoSliceMut::new(buffer)];
        let read = |file: &fs::File| Ok(preadv2(file, buffers, offset, ReadWriteFlags::NOWAIT)?);
        let outcome = match &self.place {
            Place::Local(file) => file.checked(read),
            Place::SelfChecking(file) => file.unchecked(read),
            Place::Remote(_) => return false,
        };
        outcome.is_ok_and(|read| read == wanted)
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn read_if_cached(&self, offset: u64, buffer: &mut [u8]) -> bool {
        !self.is_remote() && self.read_at(offset, buffer).is_ok()
    }

    /// All its bytes without a copy, from a memory map that all processes share.
    ///
    /// Another file may take its name meanwhile. If it is cut or written to, the bytes become zeros or
    /// the new ones, so a reader must [check](Bytes::check_unchanged) before it hands on what it has read.
    pub fn lend(&self, pattern: Pattern) -> Result<Bytes, Error> {
        let Some(file) = self.local_file() else {
            let cause = "this kind of file must be on a local disk; copy it there";
            return Err(io::Error::new(io::ErrorKind::Unsupported, cause)).at(&self.path, "map");
        };
        let map = Mapping::new(file, pattern).at(&self.path, "map")?;
        Ok(Bytes(Memory::Lent(map, self.path.clone())))
    }

    /// As [`lend`](Self::lend), for a reader that can do with read calls. `None` if the file cannot be
    /// mapped, or would leave too little of the address space that `ulimit -v` allows.
    pub fn lend_if_room(&self, pattern: Pattern) -> Option<Bytes> {
        if !Mapping::has_room_for(self.size) {
            return None;
        }
        self.lend(pattern).ok()
    }
}
