use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use tallow_files::PathContext;
use tallow_loader::{Loader, LoaderConfig};
use tallow_tfrecord::{IndexCache, IndexedFile, is_shard_name};

use crate::manifest::{self, Manifest};
use crate::split::is_compressed;
use crate::{Error, GoConfig, GoSplit, Split, Vocabulary, pack_folder, vocabulary};

/// Token shards in `DIR/{train,val,test}/*.tfrecord`, written by [`pack`](crate::pack) or by
/// anyone's TensorFlow script.
///
/// A split is indexed when its loader is asked for, so one that is not used need not exist.
#[derive(Clone, Debug)]
pub struct GoDataset {
    folder: PathBuf,
    config: GoConfig,
    packed: Option<(Manifest, Vocabulary)>,
}

impl GoDataset {
    /// Checks the folder and the config, and reads the vocabulary if there is one.
    pub fn open(folder: impl AsRef<Path>, mut config: GoConfig) -> Result<Self, Error> {
        let folder = folder.as_ref().to_owned();
        fs::read_dir(&folder).at(&folder, "open the folder")?;
        if config.shuffle_buffer == 0 {
            return Err(Error::setting("shuffle_buffer", "must be at least 1"));
        }
        let mut packed = None;
        if let Some(manifest) = Manifest::read(&pack_folder::current(&folder, manifest::FILE_NAME))?
        {
            let tokens = Vocabulary::new(manifest.board_size)?;
            config.pad_id.get_or_insert(vocabulary::PAD);
            config.vocab_size.get_or_insert(tokens.size());
            packed = Some((manifest, tokens));
        }
        Ok(Self { folder, config, packed })
    }

    /// The vocabulary, if the shards are packed games.
    pub fn vocabulary(&self) -> Option<Vocabulary> {
        self.packed.as_ref().map(|(_, vocabulary)| *vocabulary)
    }

    /// The train split, reshuffled every epoch.
    pub fn train(&self) -> Result<Loader<GoSplit>, Error> {
        self.split(Split::Train)
    }

    /// A split as the config describes it. Val and test come in the order of tf.data's
    /// deterministic interleave of the sorted shards, with a cycle of 16.
    pub fn split(&self, split: Split) -> Result<Loader<GoSplit>, Error> {
        let mut config = self.config.loader();
        config.shuffle = split == Split::Train;
        self.loader(split, config)
    }

    /// A split unshuffled and with its remainder, so that each record counts exactly once.
    pub fn evaluation(&self, split: Split) -> Result<Loader<GoSplit>, Error> {
        let mut config = self.config.loader();
        (config.shuffle, config.keep_remainder) = (false, true);
        self.loader(split, config)
    }

    fn loader(&self, split: Split, config: LoaderConfig) -> Result<Loader<GoSplit>, Error> {
        let shards = self.index(split)?;
        if let Some(compressed) = shards.iter().find(|shard| is_compressed(shard))
            && config.shard.world_size() > 1
        {
            log::warn!(
                "{} is compressed, so each of the {} ranks inflates all of {split}; \
                 `tallow records convert --compression none` lets each read only its own records",
                compressed.path().display(),
                config.shard.world_size()
            );
        }
        Ok(Loader::new(GoSplit::new(shards, self.config.clone())?, config)?)
    }

    fn index(&self, split: Split) -> Result<Vec<Arc<IndexedFile>>, Error> {
        let folder = pack_folder::current(&self.folder, split.name());
        if !folder.is_dir() {
            return Err(Error::MissingSplit { folder: self.folder.clone(), split });
        }
        let mut paths = tallow_files::list(&folder)?;
        paths.retain(|path| is_shard_name(path));
        let cache =
            self.config.index_dir.as_ref().map_or_else(IndexCache::default, IndexCache::in_folder);
        let open = |path| {
            IndexedFile::with_limit(path, &cache, self.config.max_record_bytes).map(Arc::new)
        };
        // Collected whole first, so that the error reported is always the first shard's.
        let shards: Vec<_> = paths.par_iter().map(open).collect();
        let shards = shards.into_iter().collect::<Result<Vec<_>, _>>()?;

        // A copy that lost a shard, or was cut between two records, is sound as TFRecord. Shards
        // may have been converted and renamed since, so only the total has to hold.
        let records: u64 = shards.iter().map(|shard| shard.records()).sum();
        let listed = self.packed.as_ref().and_then(|(manifest, _)| manifest.shards.get(&split));
        if let Some(packed) = listed.map(|shards| shards.values().sum()).filter(|&n| n != records) {
            return Err(Error::NotAsPacked { folder, found: records, packed });
        }
        if records == 0 {
            return Err(Error::EmptySplit { folder, shards: shards.len() });
        }
        Ok(shards)
    }
}
