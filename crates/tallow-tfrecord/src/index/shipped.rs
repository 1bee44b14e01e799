//! An index beside the data.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use tallow_files::{Entry, StoredFile, Temporary, is_url};

use super::file::{self, IndexFile, Matching};
use super::signature::Wanted;
use crate::{Error, is_shard};

const FILE_NAME: &str = "tallow.index";

/// The index that was written into a dataset's folder, to be moved and copied with it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShippedIndex {
    /// The file, `tallow.index`.
    pub path: PathBuf,
    /// The shards that it covers.
    pub shards: usize,
    /// Their records.
    pub records: u64,
}

impl ShippedIndex {
    /// Reads and verifies the shards in `folder` and in the folders directly in it, such as
    /// `train`, and writes their index. `progress` is given the shards done, and those in all.
    pub fn write(
        folder: impl AsRef<Path>,
        max_record_bytes: u64,
        progress: impl Fn(usize, usize) + Sync,
    ) -> Result<Self, Error> {
        let path = folder.as_ref().join(FILE_NAME);
        let paths = shards_in(folder.as_ref())?;
        file::check_replaceable(&path)?;
        let done = AtomicUsize::new(0);
        let build = |path: &PathBuf| {
            let mut shard = Wanted::new(path)?;
            shard.index = Some(shard.build(max_record_bytes)?);
            progress(done.fetch_add(1, Ordering::Relaxed) + 1, paths.len());
            Ok(shard)
        };
        let shards: Vec<Result<_, Error>> = paths.par_iter().map(build).collect();
        let shards = shards.into_iter().collect::<Result<Vec<_>, _>>()?;
        if is_url(&path) {
            let scratch = Temporary::folder()?;
            let draft = scratch.path().join(FILE_NAME);
            file::write(&draft, shards.iter())?;
            tallow_files::copy(&StoredFile::open(&draft)?, &path)?;
        } else {
            file::write(&path, shards.iter())?;
        }
        let records =
            shards.iter().flat_map(|shard| &shard.index).map(|index| index.records()).sum();
        Ok(Self { path, shards: shards.len(), records })
    }
}

fn shards_in(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut paths = Vec::new();
    for entry in tallow_files::list(folder)? {
        if Entry::is_folder(&entry) {
            paths.extend(tallow_files::list(&entry)?);
        } else {
            paths.push(entry);
        }
    }
    paths.retain(|path| is_shard(path));
    if paths.is_empty() { Err(Error::NoShards { folder: folder.into() }) } else { Ok(paths) }
}

/// Gives shards their indexes from the file in their folder, or else in the one above.
pub(crate) fn find_shipped(shards: &mut [Wanted], max_record_bytes: u64) {
    let mut by_folder = BTreeMap::<_, Vec<_>>::new();
    for shard in shards {
        by_folder.entry(shard.path.with_file_name("")).or_default().push(shard);
    }
    for (mut folder, mut shards) in by_folder {
        // A relative path may not name the folder above.
        if !is_url(&folder)
            && let Ok(absolute) = std::path::absolute(Path::new(".").join(&folder))
        {
            folder = absolute;
        }
        let mut candidates = folder.ancestors().take(2).map(|folder| folder.join(FILE_NAME));
        if let Some(path) = candidates.find(|path| Entry::file_size(path).is_some())
            && let Err(problem) = fill_from(&path, &mut shards, max_record_bytes)
        {
            log::warn!(
                "{problem}; the cache is used instead, and `tallow records index` writes it anew"
            );
        }
    }
}

fn fill_from(path: &Path, shards: &mut [&mut Wanted], max_record_bytes: u64) -> Result<(), String> {
    let file = IndexFile::open(path).map_err(|error| error.to_string())?;
    file.fill(shards, Matching::Signature, max_record_bytes);
    let lacking: Vec<_> = shards.iter().filter(|shard| shard.index.is_none()).collect();
    let Some(first) = lacking.first() else { return Ok(()) };
    let count = format!("{} of {} shards", lacking.len(), shards.len());
    Err(format!("{} does not match {count}, such as {}", path.display(), first.path.display()))
}
