//! Which files a path stands for.

use std::path::{Path, PathBuf};

use tallow_files::{Entry, has_extension};

use crate::Error;
use crate::container::Zarr;
use crate::store::is_store;

/// The path itself, or if it is a plain folder the screens in it, in order of name.
pub(crate) fn find_screens(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if !Entry::is_folder(path) || is_zarr(path) {
        return Ok(vec![path.into()]);
    }
    let (mut screens, others): (Vec<_>, Vec<_>) =
        tallow_files::entries(path)?.into_iter().partition(|entry| is_screen(entry));
    if screens.is_empty() {
        let cause = "this folder is no Zarr group, and has no .h5ad file or Zarr group in it";
        return Err(Error::invalid(path, cause));
    }
    tallow_files::warn_of_left_out(path, "as neither .h5ad nor Zarr", &others);
    if !screens.iter().all(|screen| is_store(screen)) {
        let stores: Vec<_> = screens.extract_if(.., |screen| is_store(screen)).collect();
        tallow_files::warn_of_left_out(path, "as prepared, perhaps from the others", &stores);
    }
    Ok(screens)
}

fn is_screen(path: &Path) -> bool {
    has_extension(path, &["h5ad"]) || is_zarr(path)
}

fn is_zarr(path: &Path) -> bool {
    Zarr::is_at(path) || has_extension(path, &["zarr"])
}
