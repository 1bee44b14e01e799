use std::path::Path;

use super::refuse;
use crate::{Error, StoredFile};

pub(crate) fn upload(_: &StoredFile, to: &Path) -> Result<(), Error> {
    refuse(to)
}

pub(crate) fn remove(path: &Path) -> Result<(), Error> {
    refuse(path)
}

pub(crate) fn remove_unfinished(folder: &Path) -> Result<(), Error> {
    refuse(folder)
}
