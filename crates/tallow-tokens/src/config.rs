use std::path::PathBuf;
use std::str::FromStr;

use derive_setters::Setters;
use serde::{Deserialize, Serialize};
use tallow_loader::{LoaderConfig, deserialize_size, embed_loader_config};
use tallow_tfrecord::{IndexCache, ReadOptions};

use crate::{Dtype, Error};

const MAX_SEQ_LEN: usize = 1 << 24;
const DEFAULT_SEQ_LEN: usize = 1024;

/// How token files become batches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Setters)]
#[setters(prefix = "with_", strip_option)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TokenConfig {
    /// The batch size, the order and the threads. Their keys and setters are this config's own.
    #[serde(flatten, deserialize_with = "LoaderConfig::deserialize_flat")]
    #[setters(skip)]
    pub loader: LoaderConfig,
    /// Inputs in a row, which holds one token more. Default 1024, or for [`Pack::Records`] what the
    /// split's first record holds.
    pub seq_len: Option<usize>,
    /// How tokens fill rows. Default: a record each for packed Go games, [`Pack::Fit`] where
    /// `convert` has written a loss mask, and else [`Pack::Concat`].
    pub pack: Option<Pack>,
    /// The type of the ids in files that don't state it. It is never guessed.
    pub dtype: Option<Dtype>,
    /// Whether `dtype` holds even for a file whose ids look wider or narrower. Default false.
    pub trust_dtype: bool,
    /// Whether the masks and labels beside the ids say which tokens count as labels. Default true.
    pub loss_masks: bool,
    /// The id that ends a document, beside the ends that an index lists. Where a file has an index
    /// and a loss mask, the index alone decides. Default: `<end>` for packed games.
    pub eos: Option<u32>,
    /// The id that begins a document, as in llm.c's data.
    pub bos: Option<u32>,
    /// Whether batches have positions and segments, where documents are known. Default true.
    pub segments: bool,
    /// The id of padding, which the mask hides. Default: `<pad>` for packed games. Without one,
    /// short rows are filled with 0. If it is also `eos` or `bos`, it is padding only in a run.
    pub pad_id: Option<u32>,
    /// Ids must be below this. Default: the vocabulary's size for packed games, else any `u32`.
    pub vocab_size: Option<u32>,
    /// The share of each source, at its end, that is held out for validation. Default 0.
    pub validation: f64,
    /// The most bytes of files that are mapped into memory. The others take a read call a row.
    /// Default: as many as the machine has of memory.
    #[serde(deserialize_with = "deserialize_size")]
    pub map_bytes: u64,
    /// Where record indexes and the tables of `fit` are kept. Default: the user's cache folder.
    #[setters(into)]
    pub index_dir: Option<PathBuf>,
    /// The feature of TFRecord files that holds the ids: int64, a feature list, or a serialised
    /// tensor. Default `input_ids`.
    #[setters(into)]
    pub feature: String,
    /// The longest TFRecord that is read. Default 1 GiB.
    #[serde(deserialize_with = "deserialize_size")]
    pub max_record_bytes: u64,
    /// For [`Pack::Records`]: whether shorter records are padded rather than refused. Default false.
    pub pad: bool,
    /// For [`Pack::Records`]: whether longer records are cut rather than refused. Default false.
    pub cut: bool,
    /// For [`Pack::Records`]: whether to read in sequence, as compressed shards always are outside
    /// the block order. Default false.
    pub sequential: bool,
    /// In sequence, train is permuted within windows of this many records. Default 50,000.
    pub shuffle_buffer: u64,
    /// For [`Pack::Records`]: whether shards in a split's subfolders are read too. Default false.
    pub recursive: bool,
    /// For [`Pack::Records`]: whether only files named like `*.tfrecord` are shards. Default false,
    /// so a shard is also known by its content.
    pub shards_by_name: bool,
    /// For packed games in `tallow_go::GoDataset`: whether each game of a shuffled epoch is turned
    /// or mirrored, in one of the board's eight ways. Default false.
    pub symmetries: bool,
    /// Whether the tables are being made to be shipped, so that none is looked for and none warned of.
    #[serde(skip)]
    #[setters(skip)]
    pub(crate) is_shipping: bool,
}

embed_loader_config!(TokenConfig);

impl Default for TokenConfig {
    fn default() -> Self {
        Self {
            loader: LoaderConfig::default(),
            seq_len: None,
            pack: None,
            dtype: None,
            trust_dtype: false,
            loss_masks: true,
            eos: None,
            bos: None,
            segments: true,
            pad_id: None,
            vocab_size: None,
            validation: 0.0,
            map_bytes: tallow_files::physical_memory(),
            index_dir: None,
            feature: "input_ids".into(),
            max_record_bytes: ReadOptions::default().max_record_bytes,
            pad: false,
            cut: false,
            sequential: false,
            shuffle_buffer: 50_000,
            recursive: false,
            shards_by_name: false,
            symmetries: false,
            is_shipping: false,
        }
    }
}

impl TokenConfig {
    /// Whether `pad_id` also ends or begins documents, so that it is not always padding.
    pub fn pads_with_text(&self) -> bool {
        self.pad_id.is_some() && (self.pad_id == self.eos || self.pad_id == self.bos)
    }

    /// The inputs in a row that is cut or packed from a stream of tokens.
    pub(crate) fn stream_seq_len(&self) -> usize {
        self.seq_len.unwrap_or(DEFAULT_SEQ_LEN)
    }

    pub(crate) fn cache(&self) -> IndexCache {
        self.index_dir.as_ref().map_or_else(IndexCache::default, IndexCache::in_folder)
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if !(0.0..1.0).contains(&self.validation) {
            let problem = format!("must be a share from 0 to below 1, not {}", self.validation);
            return Err(Error::setting("validation", problem));
        }
        if self.shuffle_buffer == 0 {
            return Err(Error::setting("shuffle_buffer", "must be at least 1"));
        }
        self.seq_len.map_or(Ok(()), check_seq_len)?;
        self.check_settings_fit_pack()
    }

    /// A setting that the chosen kind of rows would ignore is an error.
    fn check_settings_fit_pack(&self) -> Result<(), Error> {
        if self.pack == Some(Pack::Records) {
            if self.validation > 0.0 {
                let problem =
                    "cannot hold out a share of whole records; put shards in a folder `val`";
                return Err(Error::setting("validation", problem));
            }
            return Ok(());
        }
        let of_records = [
            ("pad", self.pad),
            ("cut", self.cut),
            ("sequential", self.sequential),
            ("shards_by_name", self.shards_by_name),
            ("symmetries", self.symmetries),
        ];
        match of_records.into_iter().find(|&(_, is_set)| is_set) {
            Some((setting, _)) => Err(Error::setting(setting, "needs `pack = \"records\"`")),
            None => Ok(()),
        }
    }
}

/// Fails unless a row can have this many inputs.
pub fn check_seq_len(seq_len: usize) -> Result<(), Error> {
    if !(1..=MAX_SEQ_LEN).contains(&seq_len) {
        let problem = format!("must be 1 to {MAX_SEQ_LEN}, not {seq_len}");
        return Err(Error::setting("seq_len", problem));
    }
    Ok(())
}

/// How tokens fill rows of `seq_len + 1`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Pack {
    /// Row `i` holds tokens `i × seq_len` to `i × seq_len + seq_len`, so each is a label once.
    #[default]
    Concat,
    /// Whole documents by best fit, and padding. A document longer than a row is split, and a chat
    /// is cut at its end.
    Fit,
    /// Each record of TFRecord shards is one row, as it was written.
    Records,
}

impl FromStr for Pack {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "concat" => Ok(Self::Concat),
            "fit" => Ok(Self::Fit),
            "records" => Ok(Self::Records),
            _ => Err(format!("{text:?} is not concat, fit or records")),
        }
    }
}
