//! The token file that a path stands for, if it is no folder.

use std::path::{Path, PathBuf};

use tallow_files::{Entry, has_extension};

use super::{indexed, masks};
use crate::formats::{Beside, Found, litdata, megatron};
use crate::names::{is_there, with_suffix};
use crate::{Error, TokenConfig};

/// One file, or for litData's index all its chunks.
pub(super) fn token_files(path: &Path, config: &TokenConfig) -> Result<Vec<Found>, Error> {
    if path.ends_with(litdata::INDEX)
        && let Some(chunks) = indexed::chunks_of(path)?
    {
        return Ok(chunks);
    }
    let mut found = with_its_index(path)?;
    if config.loss_masks {
        let masks = masks::look_beside(&found.path);
        if masks.is_err() {
            // If storage refuses every request, the error should name the user's own path.
            Entry::find(&found.path)?;
        }
        found.masks = masks?;
    }
    Ok(vec![found])
}

fn with_its_index(path: &Path) -> Result<Found, Error> {
    let mut data = data_file(path);
    if Entry::at(&data).is_err() {
        let bin =
            if has_extension(&data, &["bin"]) { data.clone() } else { with_suffix(&data, ".bin") };
        if megatron::finish_convert(&bin)? {
            data = bin;
        }
    }
    if let Some((whole, _)) = megatron::piece_of(&data) {
        let index = data.with_file_name(whole + ".idx");
        if is_there(&index)? && !is_there(&data.with_extension("idx"))? {
            let cause = format!("it is one piece of a file; name {} to read all", index.display());
            return Err(Error::invalid(&data, cause));
        }
    }
    let list = data.with_file_name(litdata::INDEX);
    if litdata::is_named_as_chunk(&data) && is_there(&list)? {
        let chunks = indexed::chunks_of(&list)?.unwrap_or_default();
        if let Some(chunk) = chunks.into_iter().find(|chunk| chunk.path == data) {
            return Ok(chunk);
        }
    }
    if Entry::at(&data).is_err()
        && let Some(pieces) = pieces_for(path)
    {
        return Ok(pieces);
    }
    Ok(Found::new(data, Beside::Nothing))
}

/// The pieces that stand in for the missing `.bin` of an index or a prefix.
fn pieces_for(path: &Path) -> Option<Found> {
    let is_whole_name = has_extension(path, &["idx", "bin"]);
    let index = if is_whole_name { path.with_extension("idx") } else { with_suffix(path, ".idx") };
    Entry::at(&index).ok()?;
    let parent = index.parent().filter(|parent| !parent.as_os_str().is_empty());
    let listed = tallow_files::list(parent.unwrap_or(Path::new("."))).ok()?;
    let names = listed.iter().filter_map(|file| file.file_name());
    let mut files = names.map(|name| index.with_file_name(name)).collect();
    indexed::take_pieces(&mut files, &mut vec![index.clone()]).pop()
}

/// The file that holds the ids, for Megatron's prefix or a side file.
pub(super) fn data_file(path: &Path) -> PathBuf {
    let after_prefix = with_suffix(path, ".bin");
    let is_side_file = has_extension(path, &["index", "metadata", "loss"])
        && has_extension(&path.with_extension(""), &["ds", "bin"]);
    if Entry::at(path).is_err() && Entry::at(&after_prefix).is_ok() {
        after_prefix
    } else if has_extension(path, &["idx"]) {
        path.with_extension("bin")
    } else if is_side_file {
        path.with_extension("")
    } else {
        path.into()
    }
}
