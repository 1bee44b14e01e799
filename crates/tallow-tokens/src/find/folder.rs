//! The token files of a folder.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use tallow_files::{Entry, has_extension, is_shipped_index, warn_of_left_out};

use super::{copies, indexed, masks, named};
use crate::formats::{Beside, Found, megatron};
use crate::names::{needs_conversion, with_suffix};
use crate::{Error, TokenConfig};

/// What may follow a token file's name, or its stem, in the name of a file that belongs to it.
const SIDE_FILES: [&str; 5] = [".idx", ".index", ".metadata", ".loss", ".csv.gz"];
/// Megatron caches its order beside the data, and others keep lengths there. These would pass for ids.
const NO_TOKENS: [&str; 3] = ["_idx.npy", "_index.npy", "lengths.npy"];

/// A folder's token files in order of path, with a warning of the others. Any other path is one
/// file, which Megatron's prefix or a side file may stand for.
pub(crate) fn token_files(path: &Path, config: &TokenConfig) -> Result<Vec<Found>, Error> {
    if !Entry::is_folder(path) {
        return named::token_files(path, config);
    }
    let (mut files, mut others) = tallow_files::inventory(path, holds_tokens)?;
    let loss_files = others.iter().filter(|path| has_extension(path, &["loss"])).cloned().collect();
    remove_side_files(&files, &mut others);
    let mut mask_files = masks::take_named_as_masks(&mut files);

    let mut found = indexed::take_chunks(&mut files, &mut others)?;
    found.extend(indexed::take_pieces(&mut files, &mut others));
    // An index with no data is a lost file, which opening it reports.
    files
        .extend(others.extract_if(.., |path| is_index(path)).map(|index| named::data_file(&index)));
    files.sort();
    files.dedup();
    let repeated = copies::take_copies(&mut files)?;
    warn_of_left_out(path, "for repeating the tokens of another", &repeated);
    mask_files.retain(|(mask, _)| !masks::belongs_to_any(mask, &repeated));
    found.extend(files.into_iter().map(|file| Found::new(file, Beside::Nothing)));
    // The sort is stable, so litData's chunks stay in their index's order.
    found.sort_by(|one, other| place_of(one).cmp(place_of(other)));

    if found.is_empty() {
        return Err(nothing_to_read(path, others));
    }
    if config.loss_masks {
        masks::attach(&mut found, mask_files, &loss_files)?;
    }
    warn_of_left_out(path, "for being no token file (.bin, .ds, .npy or TFRecord)", &others);
    Ok(found)
}

fn place_of(found: &Found) -> &Path {
    match found.beside {
        Beside::Listed(_) => found.path.parent().unwrap_or(&found.path),
        _ => &found.path,
    }
}

fn nothing_to_read(folder: &Path, others: Vec<PathBuf>) -> Error {
    match others.into_iter().find(|path| needs_conversion(path)) {
        Some(path) => Error::NeedsConversion { path },
        None => Error::NoFiles { path: folder.into(), wanted: ".bin, .ds, .npy or TFRecord file" },
    }
}

fn holds_tokens(path: &Path) -> bool {
    let name = path.to_string_lossy();
    // By name, since a look into each of many files takes long in object storage.
    let is_side_file = SIDE_FILES.iter().any(|end| name.ends_with(end)) || is_shipped_index(path);
    let is_other = is_side_file || NO_TOKENS.iter().any(|end| name.ends_with(end));
    !is_other && (has_extension(path, &["bin", "ds", "npy"]) || tallow_tfrecord::is_shard(path))
}

fn is_index(path: &Path) -> bool {
    path.to_string_lossy().ends_with(".ds.index")
        || (has_extension(path, &["idx"]) && megatron::is_index(path))
}

fn remove_side_files(files: &[PathBuf], others: &mut Vec<PathBuf>) {
    if others.is_empty() {
        return;
    }
    let owners = files.iter().flat_map(|file| [file.clone(), file.with_extension("")]);
    let side_files: HashSet<_> =
        owners.flat_map(|owner| SIDE_FILES.map(|suffix| with_suffix(&owner, suffix))).collect();
    let is_our_own = |path: &Path| is_shipped_index(path) || path.ends_with("vocabulary.json");
    others.retain(|path| !side_files.contains(path) && !is_our_own(path));
}
