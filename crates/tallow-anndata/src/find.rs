//! Which files a path stands for.

use std::path::{Path, PathBuf};

use tallow_files::{Entry, Split, has_extension};

use crate::Error;
use crate::container::{Container, Hdf5, Zarr};
use crate::error::listed;
use crate::store::is_store;

/// The path itself, or if it is a plain folder the screens in it, in order of name.
pub(crate) fn find_screens(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if !Entry::is_folder(path) || is_zarr(path) {
        return Ok(vec![path.into()]);
    }
    let (mut screens, others): (Vec<_>, Vec<_>) =
        tallow_files::entries(path)?.into_iter().partition(|entry| is_screen(entry));
    let mut stores = Vec::new();
    if !screens.iter().all(|screen| is_store(screen)) {
        stores = screens.extract_if(.., |screen| is_store(screen)).collect();
    }
    refuse_splits(path, &screens, &others)?;
    if screens.is_empty() {
        // Opening MuData says what to do with it.
        if let Some(mudata) = others.iter().find(|other| has_extension(other, &["h5mu"])) {
            return Ok(vec![mudata.clone()]);
        }
        let cause = "this folder is no Zarr group, and has no .h5ad file or Zarr group in it";
        return Err(Error::invalid(path, cause));
    }
    tallow_files::warn_of_left_out(path, "as not AnnData", &others);
    tallow_files::warn_of_left_out(path, "as prepared, perhaps from the others", &stores);
    Ok(screens)
}

/// Fails if names in the folder say that it is split already. A screen's files are joined into one,
/// so the cells of a file that is held out would be trained on.
fn refuse_splits(folder: &Path, screens: &[PathBuf], others: &[PathBuf]) -> Result<(), Error> {
    let mut named = Vec::new();
    for screen in screens {
        if matches!(Split::of_path(folder, screen), Some(Split::Val | Split::Test)) {
            named.push(screen);
        }
    }
    // Folders are not entered, so one that is held out does no harm beside screens to train on.
    for other in others {
        let Some(split) = Split::of_path(folder, other) else { continue };
        if (split == Split::Train || screens.is_empty()) && Entry::is_folder(other) {
            named.push(other);
        }
    }
    if named.is_empty() {
        return Ok(());
    }
    let names: Vec<_> =
        named.iter().map(|path| path.file_name().unwrap_or_default().to_string_lossy()).collect();
    let cause = format!(
        "this folder is split by name ({}), but a screen is split by `hold_out`, `hold_out_within` \
         and `test`; give the files or the folder of one split, or name all files and set those",
        listed(&names)
    );
    Err(Error::invalid(folder, cause))
}

fn is_screen(path: &Path) -> bool {
    has_extension(path, &["h5ad"])
        || is_zarr(path)
        || (has_extension(path, &["h5", "hdf5"]) && may_hold_anndata(path))
}

/// Other programs' HDF5, such as Cell Ranger's, lacks the two frames. A file that cannot be read may
/// be a screen that was cut short, so it is kept for its error.
fn may_hold_anndata(path: &Path) -> bool {
    let Ok(file) = Hdf5::open(path) else { return !Entry::is_folder(path) };
    ["obs", "var"].iter().all(|frame| <dyn Container>::has(&file, frame))
}

fn is_zarr(path: &Path) -> bool {
    Zarr::is_at(path) || has_extension(path, &["zarr"])
}
