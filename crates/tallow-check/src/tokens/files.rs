//! The check `shards` for token files: opens them as the job would, and reads every index and row.

use std::path::{Path, PathBuf};

use anyhow::Result;
use tallow_go::{GoConfig, GoDataset, Split};
use tallow_loader::{Loader, Row, Source};
use tallow_tokens::{
    Dtype, Error, Pack, SourceSummary, TokenConfig, TokenDataset, TokenRows, TokenSource,
};

use crate::finding::counted;
use crate::go::{self, Shards};
use crate::rows::Opened;
use crate::session::Session;

/// The id of `<end>` in the synthetic games.
const END_OF_GAME: u32 = 2;

pub(super) struct Sources {
    pub(super) opened: Opened,
    /// The training rows in the job's order, but with no weights.
    pub(super) each_once: Loader<TokenRows>,
    pub(super) summaries: Vec<SourceSummary>,
    pub(super) config: TokenConfig,
}

pub(super) enum Verified {
    Streams(Box<Sources>),
    /// Rows that are records get the checks of the suite `go`.
    Records(Box<Shards>),
}

pub(super) fn open_and_verify(session: &mut Session<'_>) -> Result<(Verified, String)> {
    let (sources, mut config) = sources_and_config(session)?;
    let dataset = TokenDataset::mix(sources, config.clone().with_keep_remainder(true))?;
    config.pack = dataset.config().pack;
    if config.pack == Some(Pack::Records) {
        let (shards, detail) = go::verify(session, &dataset)?;
        return Ok((Verified::Records(Box::new(shards)), detail));
    }
    let mut splits = vec![(Split::Train, dataset.unweighted().train()?)];
    for split in [Split::Val, Split::Test] {
        match dataset.split(split) {
            Err(Error::NoSplit { .. }) => {}
            opened => splits.push((split, opened?)),
        }
    }
    let mut files: Vec<_> = splits.iter().flat_map(|(_, rows)| rows.dataset().files()).collect();
    files.sort_by_key(|file| file.path());
    files.dedup_by_key(|file| file.path());
    files.iter().try_for_each(|file| file.verify_index())?;

    let job = splits[0].1.config().clone().with_keep_remainder(config.keep_remainder);
    let mut opened = Opened::read(session, &splits, job)?;
    let weighted = dataset.train()?.with_config(opened.data.train.config().clone())?;
    let each_once = std::mem::replace(&mut opened.data.train, weighted);

    let summaries = dataset.sources();
    let detail = format!(
        "every row and index of {} verified: {}{}",
        counted(files.len(), "file"),
        Vec::from_iter(summaries.iter().map(ToString::to_string)).join("; "),
        opened.note_on_batch_size(config.batch_size)
    );
    let sources = Sources { opened, each_once, summaries, config };
    Ok((Verified::Streams(Box::new(sources)), detail))
}

fn sources_and_config(session: &Session<'_>) -> Result<(Vec<TokenSource>, TokenConfig)> {
    let mut asked = session.config.tokens.clone();
    asked.seed = session.config.seed.unwrap_or(asked.seed);
    if !session.config.token_sources.is_empty() {
        return Ok((session.config.token_sources.clone(), asked));
    }
    // Settings that describe the user's files don't hold for synthetic ones.
    let scratch = session.scratch.join("tokens");
    let config = TokenConfig::default()
        .with_seed(asked.seed)
        .with_batch_size(asked.batch_size)
        .with_threads(asked.threads)
        .with_order(asked.order)
        .with_pack(if asked.pack == Some(Pack::Fit) { Pack::Fit } else { Pack::Concat })
        .with_seq_len(128)
        .with_dtype(Dtype::U16)
        .with_eos(END_OF_GAME)
        .with_validation(0.05)
        .with_index_dir(scratch.join("index"));
    Ok((vec![TokenSource::new(make_sample(&scratch, config.seed)?)], config))
}

/// The synthetic games of `go`, as nanoGPT would store them.
fn make_sample(scratch: &Path, seed: u64) -> Result<PathBuf> {
    let config = GoConfig::default().with_index_dir(scratch.join("index"));
    let games = GoDataset::open(go::sample::make(scratch, seed)?, config)?;
    let records = games.records(Split::Train)?;
    let mut bytes = Vec::new();
    for record in 0..records.samples() {
        let ids = records.get(&Row::of(record)).map_err(anyhow::Error::from_boxed)?;
        let without_padding = ids.into_iter().filter(|&id| id != 0);
        bytes.extend(without_padding.flat_map(|id| (id as u16).to_le_bytes()));
    }
    let path = scratch.join("train.bin");
    tallow_files::write_atomically(&path, &bytes)?;
    Ok(path)
}
