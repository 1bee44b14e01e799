//! Which files a path stands for.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use tallow_files::{Entry, Split, has_extension, is_shipped_index, warn_of_left_out};

use crate::Error;
use crate::formats::{megatron, needs_conversion, with_suffix};

/// What may follow a token file's name, or its stem, in the name of a file that belongs to it.
const SIDE_FILES: [&str; 5] = [".idx", ".index", ".metadata", ".loss", ".csv.gz"];
/// Megatron caches its order beside the data, and others keep masks there. These would pass for ids.
const NO_TOKENS: [&str; 5] = ["_idx.npy", "_index.npy", "mask.npy", "masks.npy", "lengths.npy"];

/// A folder's token files in order of path, with a warning of the others. Any other path is one
/// file, which Megatron's prefix or a side file may stand for.
pub(crate) fn token_files(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if !Entry::is_folder(path) {
        return Ok(vec![data_file(path)]);
    }
    let (mut files, mut others) = tallow_files::inventory(path, holds_tokens)?;
    remove_side_files(&files, &mut others);
    // An index with no data is a lost file, which opening it reports.
    let is_index = |path: &mut PathBuf| {
        path.to_string_lossy().ends_with(".ds.index")
            || (has_extension(path, &["idx"]) && megatron::is_index(path))
    };
    files.extend(others.extract_if(.., is_index).map(|index| data_file(&index)));
    files.dedup();
    let unshuffled: Vec<_> = files.extract_if(.., |path| has_shuffled_copy(path)).collect();
    warn_of_left_out(path, "for having a shuffled copy", &unshuffled);

    if files.is_empty() {
        return Err(match others.into_iter().find(|path| needs_conversion(path)) {
            Some(path) => Error::NeedsConversion { path },
            None => {
                Error::NoFiles { path: path.into(), wanted: ".bin, .ds, .npy or TFRecord file" }
            }
        });
    }
    warn_of_left_out(path, "for being no token file (.bin, .ds, .npy or TFRecord)", &others);
    Ok(files)
}

fn holds_tokens(path: &Path) -> bool {
    let name = path.to_string_lossy();
    // By name, since a look into each of many files takes long in object storage.
    let is_side_file = SIDE_FILES.iter().any(|end| name.ends_with(end)) || is_shipped_index(path);
    let is_other = is_side_file || NO_TOKENS.iter().any(|end| name.ends_with(end));
    !is_other && (has_extension(path, &["bin", "ds", "npy"]) || tallow_tfrecord::is_shard(path))
}

/// datatrove writes `0_unshuffled.ds`, and then the same documents to `0_shuffled.ds`.
fn has_shuffled_copy(path: &Path) -> bool {
    let stem = path.to_str().and_then(|path| path.strip_suffix("_unshuffled.ds"));
    stem.is_some_and(|stem| Entry::at(format!("{stem}_shuffled.ds").as_ref()).is_ok())
}

fn data_file(path: &Path) -> PathBuf {
    let after_prefix = with_suffix(path, ".bin");
    if Entry::at(path).is_err() && Entry::at(&after_prefix).is_ok() {
        after_prefix
    } else if has_extension(path, &["idx"]) {
        path.with_extension("bin")
    } else if has_extension(path, &["index", "metadata", "loss"])
        && has_extension(&path.with_extension(""), &["ds"])
    {
        path.with_extension("")
    } else {
        path.into()
    }
}

fn remove_side_files(files: &[PathBuf], others: &mut Vec<PathBuf>) {
    let owners = files.iter().flat_map(|file| [file.clone(), file.with_extension("")]);
    let side_files: HashSet<_> =
        owners.flat_map(|owner| SIDE_FILES.map(|suffix| with_suffix(&owner, suffix))).collect();
    let is_our_own = |path: &Path| is_shipped_index(path) || path.ends_with("vocabulary.json");
    others.retain(|path| !side_files.contains(path) && !is_our_own(path));
}

/// A folder's files, by the split that their names give them. One with no such name is for training.
#[derive(Default)]
pub(crate) struct Splits {
    pub(crate) train: Vec<PathBuf>,
    pub(crate) validation: Vec<PathBuf>,
    pub(crate) test: Vec<PathBuf>,
}

impl Splits {
    pub(crate) fn new(folder: &Path, files: Vec<PathBuf>) -> Self {
        let mut splits = Self::default();
        for file in files {
            match Split::of_path(folder, &file) {
                None | Some(Split::Train) => splits.train.push(file),
                Some(Split::Val) => splits.validation.push(file),
                Some(Split::Test) => splits.test.push(file),
            }
        }
        splits
    }
}
