//! The check `shards`: opens them as the job would, and reads every record.

use std::path::PathBuf;

use anyhow::Result;
use tallow_go::{GoConfig, GoDataset};
use tallow_loader::{Dataset, Loader};
use tallow_tokens::{Error, Split, TokenConfig, TokenDataset, TokenRows};

use super::sample;
use crate::finding::counted;
use crate::rows::Opened;
use crate::session::Session;

pub(crate) struct Shards {
    pub(super) opened: Opened,
    /// The job's settings, completed with those that packed games bring.
    pub(super) config: TokenConfig,
}

pub(super) fn open_and_verify(session: &mut Session<'_>) -> Result<(Shards, String)> {
    let (folder, config) = folder_and_config(session)?;
    let games = GoDataset::open(folder, config)?;
    verify(session, &games)
}

/// For a dataset whose rows are records.
pub(crate) fn verify(
    session: &mut Session<'_>,
    dataset: &TokenDataset,
) -> Result<(Shards, String)> {
    let config = dataset.config().clone();
    let splits = open_splits(dataset)?;
    let mut opened = Opened::read(session, &splits, config.loader.clone())?;
    if dataset.manifest().is_some()
        && let Some(size) = config.vocab_size
    {
        opened.vocab_size = size.into();
    }
    let detail = describe(&splits) + &opened.note_on_batch_size(config.batch_size);
    Ok((Shards { opened, config }, detail))
}

fn folder_and_config(session: &Session<'_>) -> Result<(PathBuf, GoConfig)> {
    let mut asked = session.config.go.clone();
    asked.seed = session.config.seed.unwrap_or(asked.seed);
    if let Some(folder) = &session.config.go_dir {
        return Ok((folder.clone(), asked));
    }
    // Settings that describe the user's records don't hold for synthetic ones.
    let config = GoConfig::default()
        .with_seed(asked.seed)
        .with_batch_size(asked.batch_size)
        .with_threads(asked.threads)
        .with_order(asked.order)
        .with_index_dir(session.scratch.join("index"));
    Ok((sample::make(&session.scratch, config.seed)?, config))
}

fn open_splits(dataset: &TokenDataset) -> Result<Vec<(Split, Loader<TokenRows>)>> {
    let mut splits = Vec::new();
    for split in Split::ALL {
        // A few packed games may all have gone to val or test.
        let may_lack = split != Split::Train || dataset.manifest().is_some();
        match dataset.evaluation(split) {
            Err(Error::NoSplit { .. }) if may_lack => {}
            opened => splits.push((split, opened?)),
        }
    }
    Ok(splits)
}

fn describe(splits: &[(Split, Loader<TokenRows>)]) -> String {
    let one = |(split, loader): &(Split, Loader<TokenRows>)| {
        let data = loader.dataset();
        let shards = counted(data.shards().len(), "shard");
        format!("{split} {} × {} tokens in {shards}", data.samples(), data.seq_len() + 1)
    };
    format!("every record verified: {}", splits.iter().map(one).collect::<Vec<_>>().join(", "))
}
