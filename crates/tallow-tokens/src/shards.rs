//! A source whose records are rows: which shards make each of its splits.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tallow_files::{Entry, Split, is_shipped_index, is_url, warn_of_left_out};
use tallow_loader::{Source, opening};
use tallow_tfrecord::{IndexedFile, is_shard, is_shard_name};

use crate::manifest::Manifest;
use crate::{Error, Records, TokenConfig};

/// A folder with a subfolder for each split, a folder of shards, or one shard.
///
/// A split is indexed when it is opened, so one that is not used costs nothing.
#[derive(Clone, Debug)]
pub(crate) struct ShardSource {
    pub(crate) path: PathBuf,
    /// If the shards are packed games.
    pub(crate) manifest: Option<Manifest>,
    extent: Extent,
}

/// How much of a dataset a source's path names.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Extent {
    Folder,
    /// The folder of one split of packed games.
    PackedSplit(Split),
    File,
}

impl ShardSource {
    /// Looks for the manifest of packed games in the folder, or above a split's folder or shard.
    pub(crate) fn new(path: PathBuf) -> Result<Self, Error> {
        if !Entry::is_folder(&path) {
            let manifest = path.parent().map(pack_above).transpose()?.flatten();
            return Ok(Self {
                manifest: manifest.map(|(_, manifest)| manifest),
                path,
                extent: Extent::File,
            });
        }
        if let Some((split, manifest)) = pack_above(&path)? {
            return Ok(Self { path, manifest: Some(manifest), extent: Extent::PackedSplit(split) });
        }
        Ok(Self { manifest: Manifest::of_folder(&path)?, path, extent: Extent::Folder })
    }

    /// The split's records. `None` if the source has no such split.
    pub(crate) fn open(
        &self,
        split: Split,
        config: &TokenConfig,
    ) -> Result<Option<Records>, Error> {
        let Some(paths) = self.shards(split, config)? else { return Ok(None) };
        let open = || IndexedFile::open_all(&paths, &config.cache(), config.max_record_bytes);
        let shards = opening(is_url(&self.path), open)?;
        let records = Records::new(shards.into_iter().map(Arc::new).collect(), config);
        self.check_count(split, records.samples())?;
        Ok(Some(records))
    }

    /// A copy that lost a shard, or was cut between two records, is sound as TFRecord. Shards may
    /// have been converted and renamed since they were packed, so only the total has to hold.
    fn check_count(&self, split: Split, found: u64) -> Result<(), Error> {
        let (packed_split, folder) = match self.extent {
            Extent::Folder => (split, self.path.join(split.name())),
            Extent::PackedSplit(packed_split) => (packed_split, self.path.clone()),
            Extent::File => return Ok(()),
        };
        let listed = self.manifest.as_ref().and_then(|manifest| manifest.shards.get(&packed_split));
        match listed.map(|shards| shards.values().sum()) {
            Some(packed) if packed != found => Err(Error::NotAsPacked { folder, found, packed }),
            _ => Ok(()),
        }
    }

    /// A file or a packed split that is named itself is the training split.
    fn shards(&self, split: Split, config: &TokenConfig) -> Result<Option<Vec<PathBuf>>, Error> {
        match self.extent {
            Extent::Folder => self.shards_in_folder(split, config),
            _ if split != Split::Train => Ok(None),
            Extent::PackedSplit(_) => self.list(&self.path, config).map(Some),
            Extent::File => Ok(Some(vec![self.path.clone()])),
        }
    }

    /// Subfolders decide the splits. A folder that has none goes by its shards' names.
    fn shards_in_folder(
        &self,
        split: Split,
        config: &TokenConfig,
    ) -> Result<Option<Vec<PathBuf>>, Error> {
        let folders: Vec<_> = self.folders_of(split).collect();
        if !folders.is_empty() {
            let mut shards = Vec::new();
            for folder in folders {
                shards.extend(self.list(&folder, config)?);
            }
            return Ok(Some(shards));
        }
        if Split::ALL.into_iter().any(|other| self.folders_of(other).next().is_some()) {
            return Ok(None);
        }
        let mut shards = self.list(&self.path, config)?;
        shards.retain(|shard| Split::of_path(&self.path, shard).unwrap_or(Split::Train) == split);
        Ok((!shards.is_empty()).then_some(shards))
    }

    fn folders_of(&self, split: Split) -> impl Iterator<Item = PathBuf> {
        let named = split.names().iter().map(|name| Manifest::current(&self.path, name));
        named.filter(|folder| Entry::is_folder(folder))
    }

    /// A folder's shards in order of path, with warnings of its other files.
    fn list(&self, folder: &Path, config: &TokenConfig) -> Result<Vec<PathBuf>, Error> {
        let (mut shards, mut others) = tallow_files::inventory(folder, is_shard)?;
        others.retain(|path| !is_shipped_index(path));
        let reason = "for being no TFRecord, a backup or an unfinished download";
        warn_of_left_out(folder, reason, &others);
        if !config.recursive {
            let nested: Vec<_> =
                shards.extract_if(.., |path| path.parent() != Some(folder)).collect();
            let reason =
                "for being in a subfolder (set `recursive`, or --recursive, to read those)";
            warn_of_left_out(folder, reason, &nested);
        }
        if config.shards_by_name || self.manifest.is_some() {
            let unnamed: Vec<_> = shards.extract_if(.., |path| !is_shard_name(path)).collect();
            let reason =
                "for not being named like *.tfrecord (`shards_by_name`, which packed games imply)";
            warn_of_left_out(folder, reason, &unnamed);
        }
        Ok(shards)
    }
}

/// If `folder` is a split of packed games: which split, and the pack's manifest.
fn pack_above(folder: &Path) -> Result<Option<(Split, Manifest)>, Error> {
    let is_named = |split: &Split| folder.ends_with(split.name());
    let (Some(split), Some(pack)) = (Split::ALL.into_iter().find(is_named), folder.parent()) else {
        return Ok(None);
    };
    // The reader of one split's folder in object storage need not be allowed into the one above.
    if is_url(folder) && Entry::at(&pack.join(Manifest::FILE_NAME)).is_err() {
        return Ok(None);
    }
    Ok(Manifest::of_folder(pack)?.map(|manifest| (split, manifest)))
}
