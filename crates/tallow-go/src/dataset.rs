use std::path::{Path, PathBuf};

use tallow_files::Entry;
use tallow_loader::{Loader, LoaderConfig, Sequence, Source, fork_safe};
use tallow_tfrecord::{IndexCache, IndexedFile, is_shard_name};

use crate::manifest::{self, Manifest};
use crate::{Error, GoConfig, GoRecords, GoSplit, Split, Vocabulary, pack_folder, vocabulary};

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
        tallow_files::list(&folder)?;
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

    /// A split as the config describes it. Val and test are not shuffled: outside the block order
    /// they come as tf.data's deterministic interleave of the sorted shards, with a cycle of 16.
    pub fn split(&self, split: Split) -> Result<Loader<GoSplit>, Error> {
        self.loader(split, self.config.loader().with_shuffle(split == Split::Train))
    }

    /// A split unshuffled and with its remainder, so that each record counts exactly once.
    pub fn evaluation(&self, split: Split) -> Result<Loader<GoSplit>, Error> {
        self.loader(split, self.config.loader().with_shuffle(false).with_keep_remainder(true))
    }

    /// A split's records one by one, to [combine](tallow_loader::Samples) with other sources.
    pub fn records(&self, split: Split) -> Result<GoRecords, Error> {
        let folder = pack_folder::current(&self.folder, split.name());
        if !Entry::is_folder(&folder) {
            return Err(Error::MissingSplit { folder: self.folder.clone(), split });
        }
        let mut paths = tallow_files::list(&folder)?;
        paths.retain(|path| is_shard_name(path));
        let cache =
            self.config.index_dir.as_ref().map_or_else(IndexCache::default, IndexCache::in_folder);
        let shards =
            fork_safe(|| IndexedFile::open_all(&paths, &cache, self.config.max_record_bytes))?;
        let records = GoRecords::new(shards, &self.config.feature);

        // A copy that lost a shard, or was cut between two records, is sound as TFRecord. Shards
        // may have been converted and renamed since, so only the total has to hold.
        let found = records.samples();
        let listed = self.packed.as_ref().and_then(|(manifest, _)| manifest.shards.get(&split));
        if let Some(packed) = listed.map(|shards| shards.values().sum()).filter(|&n| n != found) {
            return Err(Error::NotAsPacked { folder, found, packed });
        }
        if found == 0 {
            return Err(Error::EmptySplit { folder, shards: paths.len() });
        }
        Ok(records)
    }

    fn loader(&self, split: Split, config: LoaderConfig) -> Result<Loader<GoSplit>, Error> {
        let records = self.records(split)?;
        let cause = match records.compressed().next() {
            Some(_) => " (compressed; `tallow records convert` can inflate it)",
            None => "",
        };
        let dataset = GoSplit::new(records, self.config.clone())?;
        if dataset.is_sequential() {
            let what = format!("{}{cause}", self.folder.join(split.name()).display());
            Sequence::warn_of_ranks(&what, config.shard);
        }
        Ok(Loader::new(dataset, config)?)
    }
}
