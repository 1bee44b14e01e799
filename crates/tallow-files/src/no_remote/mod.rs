//! What a URL meets in a build without the feature `remote`.

mod upload;

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use self::upload::{remove, remove_unfinished, upload};
use crate::{Error, PathContext, check_url};

#[derive(Clone, Debug)]
pub(crate) enum Object {}

pub(crate) enum Piece {}

impl Object {
    pub(crate) fn size(&self) -> u64 {
        match *self {}
    }

    pub(crate) fn read_at(&self, _: u64, _: &mut [u8]) -> io::Result<()> {
        match *self {}
    }

    pub(crate) fn will_read(&self, _: Range<u64>) {}

    pub(crate) fn among<'a>(&self, _: &'a [Arc<Piece>], _: Range<u64>) -> Option<&'a [u8]> {
        match *self {}
    }

    pub(crate) fn hold(&self, _: Range<u64>) -> Vec<Arc<Piece>> {
        match *self {}
    }
}

pub(crate) fn open(path: &Path) -> Result<Object, Error> {
    refuse(path)
}

pub(crate) fn file_size(path: &Path) -> Result<Option<u64>, Error> {
    refuse(path)
}

pub(crate) fn files_under(path: &Path) -> Result<Vec<PathBuf>, Error> {
    refuse(path)
}

pub(crate) fn forget(_: &Path) {}

fn refuse<T>(path: &Path) -> Result<T, Error> {
    check_url(path)?;
    let cause =
        "it is a URL, and this was built without the feature `remote` (of tallow or tallow-files)";
    Err(io::Error::new(io::ErrorKind::Unsupported, cause)).at(path, "open")
}
