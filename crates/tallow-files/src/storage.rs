//! The one way to training data. With [`list`](crate::list), this is all that a format may ask of
//! storage: what is at a path, how long it is, and its bytes at an offset or from its start.

use std::fs::{self, File};
use std::io;
use std::ops::{Deref, Range};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{Mmap, MmapMut, MmapOptions};
use rustix::process::{Resource, getrlimit};

use crate::large_page::LARGE_PAGE_BYTES;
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
        let is_absent = |cause: &io::Error| match is_url(path) {
            true => cause.kind() == io::ErrorKind::NotFound,
            false => !crate::may_pass(cause),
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
#[derive(Debug)]
pub struct StoredFile {
    path: PathBuf,
    size: u64,
    /// Set at the first read, to `None` if the file is opened anew for each read.
    descriptor: OnceLock<Option<Descriptor>>,
    /// For a URL, this stands in for the descriptor.
    pub(crate) object: Option<Object>,
}

impl StoredFile {
    /// Stays open, so it keeps its bytes if another file takes its name.
    pub fn open(path: &Path) -> Result<Self, Error> {
        // Looked at first, since opening a pipe would wait for its writer.
        let unopened = Self::among_many(path)?;
        if unopened.is_remote() {
            return Ok(unopened);
        }
        let file = File::open(path).at(path, "open")?;
        let size = file.metadata().at(path, "read")?.len();
        Ok(Self { size, descriptor: Some(Descriptor::new(file)).into(), ..unopened })
    }

    /// For one of any number of files. It is opened at its first read. Together these hold at most
    /// a quarter of the process's file descriptors, and the rest are opened for each read.
    pub fn among_many(path: &Path) -> Result<Self, Error> {
        let object = if is_url(path) { Some(remote::open(path)?) } else { None };
        let size = match &object {
            Some(object) => object.size(),
            None => Self::size_at(path)?,
        };
        Ok(Self { path: path.into(), size, descriptor: OnceLock::new(), object })
    }

    fn size_at(path: &Path) -> Result<u64, Error> {
        let found = match Entry::at(path)? {
            Entry::File(size) => return Ok(size),
            Entry::Folder => "a folder",
            Entry::Stream => "a pipe or a device",
        };
        Err(Error::WrongKind { path: path.into(), expected: "a file".into(), found: found.into() })
    }

    /// Its path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether it is in object storage, where a read that was not [asked for](Self::will_read) waits
    /// for the network.
    pub fn is_remote(&self) -> bool {
        self.object.is_some()
    }

    /// Its size in bytes when it was opened.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Fills `buffer`. The error is `UnexpectedEof` if the file ends first.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        match &self.object {
            Some(object) => object.read_at(offset, buffer),
            None => self.with_file(|file| file.read_exact_at(buffer, offset)),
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
        Ok(Bytes(Memory::Mapped(buffer.make_read_only()?)))
    }

    /// Asks for bytes that will be read soon, without waiting for them.
    pub fn will_read(&self, bytes: Range<u64>) {
        if let Some(object) = &self.object {
            return object.will_read(bytes);
        }
        #[cfg(target_os = "linux")]
        if let Some(length) = std::num::NonZero::new(bytes.end.saturating_sub(bytes.start)) {
            use rustix::fs::{Advice, fadvise};
            let _ = self
                .with_file(|file| Ok(fadvise(file, bytes.start, Some(length), Advice::WillNeed)?));
        }
        #[cfg(not(target_os = "linux"))]
        let _ = bytes;
    }

    /// Fills `buffer` if the system has all its bytes in memory, and can say so.
    pub(crate) fn read_if_cached(&self, offset: u64, buffer: &mut [u8]) -> bool {
        if self.is_remote() {
            return false;
        }
        #[cfg(target_os = "linux")]
        {
            use rustix::io::{ReadWriteFlags, preadv2};
            let wanted = buffer.len();
            let buffers = &mut [io::IoSliceMut::new(buffer)];
            let read =
                self.with_file(|file| Ok(preadv2(file, buffers, offset, ReadWriteFlags::NOWAIT)?));
            read.is_ok_and(|read| read == wanted)
        }
        #[cfg(not(target_os = "linux"))]
        self.read_at(offset, buffer).is_ok()
    }

    /// Bytes without a copy, from a memory map that all processes share.
    ///
    /// Replacing the file is safe meanwhile. Cutting or overwriting it in place is not, so a
    /// format that promises an error for that must [read](Self::read_at) instead.
    pub fn lend(&self, bytes: Range<u64>) -> Result<Bytes, Error> {
        if self.is_remote() {
            let cause = "this kind of file must be on a local disk; copy it there";
            return Err(io::Error::new(io::ErrorKind::Unsupported, cause)).at(&self.path, "map");
        }
        if bytes.start > bytes.end || bytes.end > self.size {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof)).at(&self.path, "map");
        }
        let mut options = MmapOptions::new();
        options.offset(bytes.start).len((bytes.end - bytes.start) as usize);
        #[allow(unsafe_code, reason = "mapping is what lets ranks share a file")]
        // SAFETY: Tallow never changes a file in place, and the docs ask the same of users.
        let map = self.with_file(|file| unsafe { options.map(file) }).at(&self.path, "map")?;
        // Where the file system has large pages, they spare a page-table walk for each access.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Bytes(Memory::Mapped(map)))
    }

    fn with_file<T>(&self, call: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        match self.descriptor.get_or_init(|| Descriptor::if_room(&self.path)) {
            Some(Descriptor(file)) => call(file),
            None => call(&File::open(&self.path)?),
        }
    }
}

/// Bytes that a [`StoredFile`] has read or lent.
#[derive(Debug)]
pub struct Bytes(Memory);

#[derive(Debug)]
enum Memory {
    Owned(Vec<u8>),
    Mapped(Mmap),
}

impl Bytes {
    /// Asks for lent bytes that will be used soon, without waiting for them.
    pub fn will_read(&self, bytes: Range<usize>) {
        if let Memory::Mapped(map) = &self.0
            && bytes.end <= map.len()
        {
            let _ = map.advise_range(memmap2::Advice::WillNeed, bytes.start, bytes.len());
        }
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Memory::Owned(bytes))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.0 {
            Memory::Owned(bytes) => bytes,
            Memory::Mapped(map) => map,
        }
    }
}

/// How many [`Descriptor`]s the process has.
static KEPT_OPEN: AtomicU64 = AtomicU64::new(0);

#[derive(Debug)]
struct Descriptor(File);

impl Descriptor {
    fn new(file: File) -> Self {
        KEPT_OPEN.fetch_add(1, Ordering::Relaxed);
        Self(file)
    }

    fn if_room(path: &Path) -> Option<Self> {
        let allowed = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 4;
        let descriptor = Self::new(File::open(path).ok()?);
        (KEPT_OPEN.load(Ordering::Relaxed) <= allowed).then_some(descriptor)
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        KEPT_OPEN.fetch_sub(1, Ordering::Relaxed);
    }
}
