use std::path::{Path, PathBuf};
use std::sync::Once;

use rayon::prelude::*;
use tallow_files::LockFile;
use xxhash_rust::xxh3::xxh3_128;

use super::file::{self, IndexFile, Matching};
use super::signature::{Signature, Wanted};
use crate::Error;

const EXTENSION: &str = "shards";

/// Where record indexes are kept between runs, unless one is [shipped](crate::ShippedIndex).
///
/// That is never the data's folder, which may be read-only, or listed by tools that take every
/// file in it for a shard. Any of it may be deleted at any time.
#[derive(Clone, Debug)]
pub struct IndexCache {
    folder: PathBuf,
}

impl Default for IndexCache {
    /// `index` in `$TALLOW_CACHE`, else in `$XDG_CACHE_HOME/tallow` or `~/.cache/tallow`.
    fn default() -> Self {
        Self::in_folder(tallow_files::cache_folder("index"))
    }
}

impl IndexCache {
    /// A cache in `folder`, which is made when first needed.
    pub fn in_folder(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }

    /// Its folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Gives every shard its index. They share one file, named after their content, which the
    /// first process to need it builds while the others wait.
    pub(crate) fn fill(
        &self,
        shards: &mut [&mut Wanted],
        max_record_bytes: u64,
    ) -> Result<(), Error> {
        let path = self.file_for(shards);
        if fill_from(&path, shards, Matching::Signature, max_record_bytes) {
            return Ok(());
        }
        let _lock = LockFile::for_cached(&path);
        if fill_from(&path, shards, Matching::Signature, max_record_bytes) {
            return Ok(());
        }
        // If the dataset has gained a shard, its other shards are indexed in a file of another name.
        if shards.len() > 1 {
            for other in self.files() {
                if fill_from(&other, shards, Matching::SignatureAndName, max_record_bytes) {
                    break;
                }
            }
        }
        warn_of_remote_pass(shards);
        let build = |shard: &mut &mut Wanted| {
            shard.index = Some(shard.build(max_record_bytes)?);
            Ok(())
        };
        let lacking = shards.par_iter_mut().filter(|shard| shard.index.is_none());
        // Collected whole first, so that the error reported is always the first shard's.
        let outcomes: Vec<Result<(), Error>> = lacking.map(build).collect();
        // The indexes that were built are kept even after an error, for when the bad shards are
        // mended.
        if shards.iter().any(|shard| shard.index.is_some()) {
            file::write(&path, shards.iter().map(|shard| &**shard)).unwrap_or_else(warn_once);
        }
        outcomes.into_iter().collect()
    }

    /// Drops a shard's index, which has proved not to be that of its records.
    pub(crate) fn forget(&self, signature: Signature) {
        for file in self.files().flat_map(|path| IndexFile::open(&path)) {
            file.remove(signature).unwrap_or_else(warn_once);
        }
    }

    fn file_for(&self, shards: &[&mut Wanted]) -> PathBuf {
        let mut signatures: Vec<_> = shards.iter().map(|shard| shard.signature).collect();
        signatures.sort_unstable();
        let numbers =
            signatures.into_iter().flat_map(|signature| [signature.size, signature.excerpts]);
        let name = xxh3_128(&numbers.flat_map(u64::to_le_bytes).collect::<Vec<_>>());
        self.folder.join(format!("{name:032x}.{EXTENSION}"))
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        let all = tallow_files::list(&self.folder).unwrap_or_default();
        all.into_iter().filter(|path| path.extension().is_some_and(|end| end == EXTENSION))
    }
}

/// Whether every shard has its index now.
fn fill_from(
    path: &Path,
    shards: &mut [&mut Wanted],
    matching: Matching,
    max_record_bytes: u64,
) -> bool {
    if let Ok(file) = IndexFile::open(path) {
        file.fill(shards, matching, max_record_bytes);
    }
    shards.iter().all(|shard| shard.index.is_some())
}

fn warn_of_remote_pass(shards: &[&mut Wanted]) {
    let mut lacking = shards.iter().filter(|shard| shard.index.is_none());
    if let Some(first) = lacking.find(|shard| tallow_files::is_url(&shard.path)) {
        let folder = first.path.parent().unwrap_or(&first.path).display();
        log::warn!(
            "{folder}: its shards have no index, so this node reads them whole before the first batch; \
             `tallow records index` ships one"
        );
    }
}

fn warn_once(error: tallow_files::Error) {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        log::warn!(
            "{error}; shards will be indexed at every start, unless TALLOW_CACHE names a folder \
             that can be written, or `tallow records index` puts an index beside them"
        );
    });
}
