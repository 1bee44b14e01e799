//! The same batches from packed games and from token files.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use tallow_go::{GoConfig, GoDataset, Vocabulary};
use tallow_loader::{Loader, Shard};
use tallow_tokens::{Dtype, Error, TokenConfig, TokenDataset, TokenRows};

/// Over all ranks, so that their number does not change the run.
const BATCH_SIZE: usize = 6;
/// Of token files that have none named for validation.
const HELD_OUT: f64 = 0.05;

#[derive(Args)]
pub struct Source {
    /// A folder from `tallow go pack`, or a token file or folder
    data: PathBuf,
    /// For token files: the id that ends a document
    #[arg(long)]
    eos: Option<u32>,
    /// For token files: the inputs in a row
    #[arg(long, default_value_t = 128)]
    seq_len: usize,
    /// For token files: the number of ids [default: found by reading them all]
    #[arg(long)]
    vocab_size: Option<u32>,
}

pub struct Data {
    pub train: Loader<TokenRows>,
    pub validation: Loader<TokenRows>,
    pub vocab_size: u32,
}

impl Source {
    /// `None` unless the data are packed games.
    pub fn games(&self, shard: Shard) -> Result<Option<(Data, Vocabulary)>> {
        if self.data.is_file() {
            return Ok(None);
        }
        let config = GoConfig::default()
            .with_shard(shard)
            .with_batch_size(batch_size(shard)?)
            .with_keep_remainder(true);
        let games = match GoDataset::open(&self.data, config) {
            // A URL or a prefix may name token files, and opening those gives the error, if any.
            Err(_) if !self.data.is_dir() => return Ok(None),
            opened => opened?,
        };
        let Some(vocabulary) = games.vocabulary() else { return Ok(None) };
        let train = games.train()?;
        let validation = games.validation()?;
        Ok(Some((Data { train, validation, vocab_size: vocabulary.size() }, vocabulary)))
    }

    /// `id_type` is for files that don't state theirs.
    pub fn tokens(&self, id_type: Option<Dtype>, shard: Shard) -> Result<Data> {
        let mut config = TokenConfig::default()
            .with_shard(shard)
            .with_batch_size(batch_size(shard)?)
            .with_seq_len(self.seq_len)
            .with_keep_remainder(true);
        config.dtype = id_type;
        config.eos = self.eos;
        config.vocab_size = self.vocab_size;
        let mut tokens = TokenDataset::open(&self.data, config.clone())?;
        if let Err(Error::NoSplit { .. }) = tokens.validation() {
            tokens = TokenDataset::open(&self.data, config.with_validation(HELD_OUT))?;
        }
        let train = tokens.train()?;
        let validation = tokens.validation()?;
        let vocab_size = match self.vocab_size {
            Some(given) => given,
            None => largest_id(&train)?.max(largest_id(&validation)?).saturating_add(1),
        };
        Ok(Data { train, validation, vocab_size })
    }
}

fn batch_size(shard: Shard) -> Result<usize> {
    let ranks = shard.world_size();
    ensure!(BATCH_SIZE.is_multiple_of(ranks), "{ranks} ranks cannot share a batch of {BATCH_SIZE}");
    Ok(BATCH_SIZE / ranks)
}

/// Over all ranks' rows, so that they build the same model.
fn largest_id(loader: &Loader<TokenRows>) -> Result<u32> {
    let mut largest = 0;
    for batch in loader.with_config(loader.config().clone().with_shard(Shard::default()))?.epoch(0)
    {
        let batch = batch?;
        largest = batch.inputs.iter().chain(&batch.labels).copied().fold(largest, u32::max);
    }
    Ok(largest)
}
