//! Which files make a split.

use std::path::{Path, PathBuf};

use tallow_files::{Entry, warn_of_left_out};
use tallow_tfrecord::{is_shard, is_shard_name};

use crate::{Error, GoConfig, Split, pack_folder};

/// The first of the split's folders that is there.
pub(crate) fn folder_of(dataset: &Path, split: Split) -> Result<PathBuf, Error> {
    let named = split.folder_names().iter().map(|name| pack_folder::current(dataset, name));
    let mut found = named.filter(|folder| Entry::is_folder(folder));
    let first =
        found.next().ok_or_else(|| Error::MissingSplit { folder: dataset.into(), split })?;
    for other in found {
        log::warn!("{} is left out, since {split} is in {}", other.display(), first.display());
    }
    Ok(first)
}

/// In order of path, with warnings of the folder's other files.
pub(crate) fn in_folder(folder: &Path, config: &GoConfig) -> Result<Vec<PathBuf>, Error> {
    let (mut shards, mut others) = tallow_files::inventory(folder, is_shard)?;
    others.retain(|path| !tallow_files::is_shipped_index(path));
    warn_of_left_out(folder, "for being no TFRecord, a backup or an unfinished download", &others);

    let mut leave_out = |reason, is_left_out: &dyn Fn(&Path) -> bool| {
        let left_out: Vec<_> = shards.extract_if(.., |path| is_left_out(path)).collect();
        warn_of_left_out(folder, reason, &left_out);
    };
    if !config.recursive {
        let reason = "for being in a subfolder (set `recursive`, or --recursive, to read those)";
        leave_out(reason, &|path| path.parent() != Some(folder));
    }
    if config.shards_by_name {
        let reason =
            "for not being named like *.tfrecord (`shards_by_name`, which packed games imply)";
        leave_out(reason, &|path| !is_shard_name(path));
    }
    Ok(shards)
}
