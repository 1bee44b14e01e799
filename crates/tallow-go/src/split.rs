use std::path::Path;

use tallow_loader::{Dataset, Layout, Order, Step};
use tallow_tfrecord::is_shard_name;
use tallow_tokens::{RecordRows, RecordRules, Records};

use crate::manifest::Manifest;
use crate::sgf::Rules;
use crate::symmetry::Symmetries;
use crate::{Error, GoBatch, GoConfig, Vocabulary};

/// One split's indexed shards: the [`Dataset`] behind a [`GoDataset`](crate::GoDataset)'s loaders.
///
/// Outside the block order, an index is a position in tf.data's interleave of the shards.
#[derive(Debug)]
pub struct GoSplit {
    rows: RecordRows,
    is_sequential: bool,
    symmetries: Option<Symmetries>,
    /// For packed games.
    rules: Option<Rules>,
}

impl GoSplit {
    pub(crate) fn new(
        records: Records,
        config: GoConfig,
        packed: Option<&(Manifest, Vocabulary)>,
    ) -> Result<Self, Error> {
        let is_sequential =
            (config.sequential || records.has_compressed()) && config.order != Order::Blocks;
        let rules = RecordRules::default()
            .with_seq_len(config.seq_len)
            .with_pad(config.pad)
            .with_cut(config.cut)
            .with_pad_id(config.pad_id)
            .with_vocab_size(config.vocab_size)
            .with_eos(config.eos.filter(|_| config.segments))
            .with_window(is_sequential.then_some(config.shuffle_buffer));
        let vocabulary = packed.map(|&(_, vocabulary)| vocabulary);
        Ok(Self {
            rows: RecordRows::new(records, rules)?,
            is_sequential,
            symmetries: vocabulary.filter(|_| config.symmetries).map(Symmetries::new),
            rules: packed.map(|(manifest, _)| manifest.rules()),
        })
    }

    /// The length of a row.
    pub fn seq_len(&self) -> usize {
        self.rows.seq_len()
    }

    /// Whether the shards are read in sequence, because they are compressed or because the config
    /// asks for it, and the config has no block order.
    pub fn is_sequential(&self) -> bool {
        self.is_sequential
    }

    /// Each shard and its number of records, in order of name.
    pub fn shards(&self) -> impl ExactSizeIterator<Item = (&Path, u64)> {
        self.rows.shards()
    }
}

impl Dataset for GoSplit {
    type Batch = GoBatch;
    type Error = Error;

    fn samples(&self) -> u64 {
        self.rows.samples()
    }

    fn fingerprint(&self) -> u64 {
        self.rows.fingerprint()
    }

    fn content_fingerprint(&self) -> Option<u64> {
        self.rows.content_fingerprint()
    }

    fn upgrade_step(&self) -> Option<String> {
        if self.rules == Some(Rules::Current) {
            return Some(
                "pack the games again with `--rules 1`, which takes those that it took".into(),
            );
        }
        let (other, _) = self.shards().find(|(path, _)| !is_shard_name(path))?;
        Some(format!("set `shards_by_name`, which leaves out {} as it did", other.display()))
    }

    fn load(&self, step: &Step) -> Result<GoBatch, Error> {
        let mut batch = GoBatch::new(self.rows.load(step)?);
        if let Some(symmetries) = self.symmetries.as_ref().filter(|_| step.shuffled()) {
            symmetries.apply(&mut batch, step);
        }
        Ok(batch)
    }

    fn is_remote(&self) -> bool {
        self.rows.is_remote()
    }

    fn layout(&self) -> Layout<'_> {
        self.rows.layout()
    }
}
