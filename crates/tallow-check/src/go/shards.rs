//! The check `shards`: opens them as the job would, and reads every record.

use std::path::{Path, PathBuf};

use anyhow::Result;
use tallow_go::{Error, GoConfig, GoDataset, GoSplit, Split};
use tallow_loader::{Dataset, Loader};

use super::sample;
use crate::finding::counted;
use crate::rows::Opened;
use crate::session::Session;

/// The id that packed games are padded with.
const PAD_OF_GAMES: u32 = 0;

/// Also gives the settings that hold.
pub(super) fn open_and_verify(
    session: &mut Session<'_>,
) -> Result<((Opened<GoSplit>, GoConfig), String)> {
    let (folder, mut config) = folder_and_config(session)?;
    let dataset = GoDataset::open(folder, config.clone())?;
    let splits = open_splits(&dataset)?;
    let job = splits.first().map(|(_, loader)| loader.config().clone()).unwrap_or_default();
    let job = job.with_shuffle(true).with_keep_remainder(session.config.go.keep_remainder);
    let mut opened = Opened::read(session, &splits, job)?;
    if let Some(vocabulary) = dataset.vocabulary() {
        opened.vocab_size = vocabulary.size().into();
        config.pad_id.get_or_insert(PAD_OF_GAMES);
    }
    let detail = describe(&splits) + &opened.note_on_batch_size(config.batch_size);
    Ok(((opened, config), detail))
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
            opened => splits.push((split, opened?)),
        }
    }
    Ok(splits)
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
