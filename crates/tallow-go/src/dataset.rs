use std::path::{Path, PathBuf};

use tallow_files::is_url;
use tallow_loader::{Loader, LoaderConfig, Sequence, Source, opening};
use tallow_tfrecord::{IndexCache, IndexedFile};
use tallow_tokens::Records;

use crate::manifest::{self, Manifest};
use crate::{Error, GoConfig, GoSplit, Split, Vocabulary, pack_folder, shards, vocabulary};

/// Token shards in `DIR/{train,val,test}`, written by [`pack`](crate::pack) or by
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
        config.order = config.order.for_storage(is_url(&folder) && !config.sequential);
        let mut packed = None;
        if let Some(manifest) = Manifest::read(&pack_folder::current(&folder, manifest::FILE_NAME))?
        {
            let tokens = Vocabulary::new(manifest.board_size)?;
            config.pad_id.get_or_insert(vocabulary::PAD);
            config.vocab_size.get_or_insert(tokens.size());
            config.eos.get_or_insert(vocabulary::END);
            config.shards_by_name = true;
            packed = Some((manifest, tokens));
        }
        if config.symmetries && packed.is_none() {
            return Err(Error::setting("symmetries", "needs games from `tallow go pack`"));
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
    pub fn records(&self, split: Split) -> Result<Records, Error> {
        let folder = shards::folder_of(&self.folder, split)?;
        let paths = shards::in_folder(&folder, &self.config)?;
        let cache =
            self.config.index_dir.as_ref().map_or_else(IndexCache::default, IndexCache::in_folder);
        let open = || IndexedFile::open_all(&paths, &cache, self.config.max_record_bytes);
        let shards = opening(is_url(&folder), open)?;
        let records = Records::new(shards, &self.config.feature, self.config.dtype);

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
        let cause = match records.has_compressed() {
            true => " (compressed; `tallow records convert` can inflate it)",
            false => "",
        };
        let dataset = GoSplit::new(records, self.config.clone(), self.packed.as_ref())?;
        if dataset.is_sequential() {
            let what = format!("{}{cause}", self.folder.join(split.name()).display());
            Sequence::warn_of_ranks(&what, config.shard);
        }
        Ok(Loader::new(dataset, config)?)
    }
}
