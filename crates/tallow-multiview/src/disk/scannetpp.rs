//! ScanNet++ has each capture's cameras twice, in `colmap/` and in `nerfstudio/`, and its images and
//! the names of its test frames beside those two folders.

use std::path::Path;

use serde::Deserialize;
use tallow_files::Split;

use super::frame::Listed;
use super::image_paths::{file_size, is_named};
use super::role::SplitLists;
use crate::Error;

#[derive(Deserialize)]
struct TrainTestLists {
    train: Vec<String>,
    test: Vec<String>,
}

/// Whether `folder` is a COLMAP model of the scene that `nerfstudio/` beside it describes.
pub(super) fn is_second_copy(folder: &Path) -> Result<bool, Error> {
    if !is_named(folder, "colmap") {
        return Ok(false);
    }
    let cameras = folder.with_file_name("nerfstudio").join("transforms.json");
    Ok(file_size(&cameras)?.is_some())
}

/// Gives the frames of the COLMAP model in `folder` the roles that `train_test_lists.json` states.
pub(super) fn assign_roles(folder: &Path, frames: &mut [Listed]) -> Result<(), Error> {
    let path = folder.with_file_name("train_test_lists.json");
    if !is_named(folder, "colmap") || file_size(&path)?.is_none() {
        return Ok(());
    }
    let text = tallow_files::read_text(&path)?;
    let stated: TrainTestLists =
        serde_json::from_str(&text).map_err(|error| Error::invalid(&path, error))?;
    let mut lists = SplitLists::default();
    lists.add(Split::Train, stated.train.iter().map(String::as_str));
    lists.add(Split::Test, stated.test.iter().map(String::as_str));
    for frame in frames {
        frame.role = lists.role_of(frame.image.strip_prefix("images/").unwrap_or(&frame.image));
    }
    Ok(())
}
