//! Rows of whole documents, where the files say where those end, and some rows that are held out.

use anyhow::Result;
use tallow_loader::{Loader, Shard};
use tallow_tokens::{Error, Pack, TokenConfig, TokenDataset, TokenRows};

use crate::arguments::Arguments;

const HELD_OUT_SHARE: f64 = 0.05;
const MOST_HELD_OUT_ROWS: f64 = 256.0;
/// Of fewer rows, none is held out unless that is asked for.
const LEAST_ROWS_TO_HOLD_OUT: u64 = 40;

pub struct Data {
    pub train: Loader<TokenRows>,
    pub validation: Option<Loader<TokenRows>>,
}

impl Data {
    pub fn open(arguments: &Arguments, vocab_size: usize, shard: Shard) -> Result<Self> {
        let mut config = TokenConfig::default()
            .with_shard(shard)
            .with_pack(Pack::Fit)
            .with_seq_len(arguments.seq_len)
            .with_batch_size(arguments.batch_size)
            .with_keep_remainder(true)
            .with_vocab_size(vocab_size.try_into()?)
            .with_validation(arguments.validation.unwrap_or(0.0));
        config.dtype = arguments.id_type;
        let tokens = match TokenDataset::open(&arguments.data, config.clone()) {
            Err(Error::NoDocuments { .. }) => {
                config.pack = Some(Pack::Concat);
                TokenDataset::open(&arguments.data, config.clone())?
            }
            opened => opened?,
        };
        if arguments.validation == Some(0.0) {
            return Self::without_validation(&tokens);
        }
        let lacks_split = matches!(tokens.validation(), Err(Error::NoSplit { .. }));
        if arguments.validation.is_some() || !lacks_split {
            return Self::with_validation(&tokens);
        }
        let rows: u64 = tokens.sources().iter().map(|source| source.rows).sum();
        if rows < LEAST_ROWS_TO_HOLD_OUT {
            log::info!("{} has only {rows} rows, so none is held out", arguments.data.display());
            return Self::without_validation(&tokens);
        }
        let share = HELD_OUT_SHARE.min(MOST_HELD_OUT_ROWS / rows as f64);
        Self::with_validation(&TokenDataset::open(&arguments.data, config.with_validation(share))?)
    }

    fn with_validation(tokens: &TokenDataset) -> Result<Self> {
        Ok(Self { train: tokens.train()?, validation: Some(tokens.validation()?) })
    }

    fn without_validation(tokens: &TokenDataset) -> Result<Self> {
        Ok(Self { train: tokens.train()?, validation: None })
    }

    /// The start of a document, held out if any is: a chat up to its first answer, or a few tokens.
    pub fn prompt(&self) -> Result<Vec<u32>> {
        const PLAIN_TOKENS: usize = 16;
        let rows = self.validation.as_ref().unwrap_or(&self.train);
        let Some(batch) = rows.epoch(0).next().transpose()? else { return Ok(Vec::new()) };
        let inputs = batch.inputs.row(0);
        let first_label =
            batch.mask.and_then(|mask| mask.row(0).iter().position(|&counts| counts == 1));
        let length = match first_label {
            Some(position) if position > 0 => position + 1,
            _ => PLAIN_TOKENS,
        };
        Ok(inputs.iter().copied().take(length).collect())
    }
}
