//! The check `shards`: opens them as the job would, and reads every record.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tallow_go::{Error, GoConfig, GoDataset, GoSplit, Split};
use tallow_loader::{Dataset, Loader, Order};

use super::sample;
use super::survey::Survey;
use crate::finding::counted;
use crate::session::Session;
use crate::training::Data;

/// The most tokens in a batch of the check, which bounds a step's loading for very long records.
const BATCH_TOKENS: usize = 1 << 20;
/// The id that packed games are padded with.
const PAD_OF_GAMES: u32 = 0;

pub(super) struct Opened {
    pub(super) data: Data<GoSplit>,
    pub(super) vocab_size: u64,
    /// Unshuffled. The first is that of `data.train`.
    pub(super) splits: Vec<(Split, Loader<GoSplit>)>,
    pub(super) survey: Survey,
    pub(super) feature: String,
    pub(super) pad_id: Option<u32>,
}

pub(super) fn open_and_verify(session: &mut Session<'_>) -> Result<(Opened, String)> {
    let (folder, config) = folder_and_config(session)?;
    let dataset = GoDataset::open(folder, config.clone())?;
    let splits = open_splits(&dataset)?;

    let mut survey = Survey::new(config.seed);
    // Train comes last, so that the records sampled from the others are looked for in all of it.
    for (split, loader) in splits.iter().rev() {
        survey.begin(*split, loader.dataset().samples());
        for (step, batch) in (1..).zip(loader.epoch(0)) {
            survey.add(&batch?);
            session.progress(step, loader.steps_per_epoch());
        }
    }

    let (_, in_file_order) = splits.first().context("no split holds a record")?;
    let shuffled = in_file_order
        .config()
        .clone()
        .with_shuffle(true)
        .with_order(config.order)
        .with_keep_remainder(session.config.go.keep_remainder);
    let mut detail = describe(&splits);
    if shuffled.batch_size != config.batch_size {
        detail += &format!(
            "; batch size fitted to the data, {} for {}",
            shuffled.batch_size, config.batch_size
        );
    }
    let data = Data {
        train: in_file_order.with_config(shuffled)?,
        held_out: splits.get(1).map(|(_, loader)| loader.clone()),
        is_synthetic: session.config.go_dir.is_none(),
    };
    let vocabulary = dataset.vocabulary();
    let vocab_size = vocabulary.map_or(u64::from(survey.top_id) + 1, |tokens| tokens.size().into());
    let pad_id = config.pad_id.or(vocabulary.map(|_| PAD_OF_GAMES));
    Ok((Opened { data, vocab_size, splits, survey, feature: config.feature, pad_id }, detail))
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

fn open_splits(dataset: &GoDataset) -> Result<Vec<(Split, Loader<GoSplit>)>> {
    let mut splits = Vec::new();
    for split in Split::ALL {
        // A few packed games may all have gone to val or test.
        let may_lack = split != Split::Train || dataset.vocabulary().is_some();
        match dataset.evaluation(split) {
            Err(Error::MissingSplit { .. } | Error::EmptySplit { .. }) if may_lack => {}
            opened => splits.push((split, fitted(&opened?)?)),
        }
    }
    Ok(splits)
}

/// In file order, whatever the job's, and with batches that the data can fill.
fn fitted(loader: &Loader<GoSplit>) -> Result<Loader<GoSplit>> {
    let split = loader.dataset();
    let most = (BATCH_TOKENS / split.seq_len()).clamp(1, split.samples() as usize);
    let batch_size = loader.config().batch_size.min(most);
    Ok(loader
        .with_config(loader.config().clone().with_batch_size(batch_size).with_order(Order::Full))?)
}

fn describe(splits: &[(Split, Loader<GoSplit>)]) -> String {
    let one = |(split, loader): &(Split, Loader<GoSplit>)| {
        let data = loader.dataset();
        let shards = counted(data.shards().len(), "shard");
        format!("{split} {} × {} tokens in {shards}", data.samples(), data.seq_len() + 1)
    };
    format!("every record verified: {}", splits.iter().map(one).collect::<Vec<_>>().join(", "))
}

/// The shard that holds a record of the split, and the record's number there.
pub(super) fn locate(split: &GoSplit, mut number: u64) -> Option<(&Path, u64)> {
    for (path, records) in split.shards() {
        if number < records {
            return Some((path, number));
        }
        number -= records;
    }
    None
}
