use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::{env, fs};

use tallow_files::PathContext;
use xxhash_rust::xxh3::xxh3_128;

use crate::index::{Index, Stamp};
use crate::{Error, ReadOptions, Reader};

/// Where record indexes are kept between runs.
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
        let variable =
            |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let cache = variable("TALLOW_CACHE").unwrap_or_else(|| {
            let home = || env::home_dir().unwrap_or_else(env::temp_dir);
            variable("XDG_CACHE_HOME").unwrap_or_else(|| home().join(".cache")).join("tallow")
        });
        Self::in_folder(cache.join("index"))
    }
}

impl IndexCache {
    /// A cache in `folder`, which is made when first needed.
    pub fn in_folder(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }

    pub(crate) fn index(&self, path: &Path, options: &ReadOptions) -> Result<Index, Error> {
        let real_path = fs::canonicalize(path).at(path, "open")?;
        let name = format!("{:032x}.index", xxh3_128(real_path.as_os_str().as_bytes()));
        let cached = self.folder.join(name);
        // Taken first, so that a change during the scan makes the stored index stale.
        let stamp = Stamp::of(path)?;
        let stored = fs::read(&cached).unwrap_or_default();
        if let Some(index) = Index::decode(&stored, stamp, options.max_record_bytes) {
            return Ok(index);
        }
        let index = Index::build(Reader::with_options(path, options.clone())?)?;
        if let Err(error) = tallow_files::write_atomically(&cached, &index.encode(stamp)) {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| {
                log::warn!(
                    "{error}; shards will be indexed at every start, unless TALLOW_CACHE names \
                     a folder that can be written"
                );
            });
        }
        Ok(index)
    }
}
