//! What every `batches` command has in common.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result};
use clap::Args;
use serde_json::Value;
use tallow_files::Split;
use tallow_loader::{Cursor, Dataset, Loader, LoaderConfig, Order, Shard};

use crate::Usage;
use crate::config_file::ConfigFile;
use crate::output::Output;

#[derive(Args)]
pub struct BatchFlags {
    /// TOML with the dataset's settings, or for scenes a trainer's YAML; flags win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// train, val or test. For scenes, all gives each scene once, as if it were held out
    #[arg(long, default_value = "train")]
    pub split: Part,
    /// Samples in a batch, on each rank; scenes have theirs in --bucket [default: 32]
    #[arg(long, value_name = "N")]
    pub batch_size: Option<usize>,
    /// Keep the stored order
    #[arg(long)]
    no_shuffle: bool,
    /// full, or blocks to read long runs and only this rank's share [default: blocks from a URL, else full]
    #[arg(long)]
    order: Option<Order>,
    /// Decides the order [default: 42]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Which epoch [default: the cursor's, else 0]
    #[arg(long, value_name = "N")]
    epoch: Option<u64>,
    /// This rank, from 0
    #[arg(long, value_name = "N", default_value_t = 0)]
    rank: usize,
    /// The number of ranks
    #[arg(long, value_name = "N", default_value_t = 1)]
    world_size: usize,
    /// Worker threads [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Keep the samples that don't fill the last step; its filler rows are counted, not printed
    #[arg(long)]
    keep_remainder: bool,
    /// Stop after this many batches
    #[arg(long, value_name = "BATCHES")]
    limit: Option<usize>,
    /// Write where the next batch begins
    #[arg(long, value_name = "FILE")]
    save_cursor: Option<PathBuf>,
    /// Go on from a saved cursor
    #[arg(long, value_name = "FILE")]
    cursor: Option<PathBuf>,
    /// Take that cursor though the samples' values have changed since it was saved
    #[arg(long, requires = "cursor")]
    ignore_content: bool,
    /// Go on from that cursor's epoch and position, though the samples themselves have changed
    #[arg(long, requires = "cursor")]
    ignore_data: bool,
}

/// What `--split` names.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    One(Split),
    All,
}

impl FromStr for Part {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "all" { Ok(Self::All) } else { text.parse().map(Self::One) }
    }
}

impl BatchFlags {
    pub fn config_file(&self) -> Result<ConfigFile> {
        ConfigFile::read(self.config.as_deref())
    }

    /// The split, for the datasets that have no `all`.
    pub fn split(&self) -> Result<Split, Usage> {
        match self.split {
            Part::One(split) => Ok(split),
            Part::All => Err(Usage("--split must be train, val or test; all is for scenes".into())),
        }
    }

    /// Overrides the settings that every dataset's config has.
    pub fn apply(&self, config: &mut LoaderConfig) -> Result<()> {
        config.batch_size = self.batch_size.unwrap_or(config.batch_size);
        config.shuffle &= !self.no_shuffle;
        config.order = self.order.unwrap_or(config.order);
        config.seed = self.seed.unwrap_or(config.seed);
        config.shard =
            Shard::new(self.rank, self.world_size).map_err(|error| Usage(error.to_string()))?;
        config.threads = self.threads.unwrap_or(config.threads);
        config.keep_remainder |= self.keep_remainder;
        Ok(())
    }

    /// Hands each batch of the epoch to `print`, and saves the cursor once all are printed.
    pub fn for_each<D: Dataset<Error: Into<anyhow::Error>>>(
        &self,
        loader: &Loader<D>,
        output: &mut Output,
        mut print: impl FnMut(&mut Output, D::Batch) -> Result<()>,
    ) -> Result<()> {
        if let Some(path) = &self.save_cursor
            && path.metadata().is_ok_and(|file| file.len() > 0)
        {
            read_cursor(path).context("--save-cursor only replaces a cursor")?;
        }
        let cursor = self.cursor.as_deref().map(read_cursor).transpose()?;
        let epoch = self.epoch.or(cursor.map(|cursor| cursor.epoch())).unwrap_or(0);
        let mut batches = loader.epoch(epoch);
        if let Some(mut cursor) = cursor
            && let Some(path) = &self.cursor
        {
            if self.ignore_content {
                cursor = cursor.ignoring_content();
            }
            if self.ignore_data {
                cursor = cursor.ignoring_data();
            }
            batches = batches.resume(&cursor).with_context(|| path.display().to_string())?;
        }
        for batch in batches.by_ref().take(self.limit.unwrap_or(usize::MAX)) {
            print(output, batch.map_err(Into::into)?)?;
        }
        output.finish()?;

        let dropped = loader.plan().dropped_in(epoch);
        if dropped > 0 && self.limit.is_none() && cursor.is_none() {
            log::info!("{dropped} sample(s) did not fill a step; --keep-remainder keeps them");
        }
        if let Some(path) = &self.save_cursor {
            let json = serde_json::to_string(&batches.cursor())? + "\n";
            tallow_files::write_atomically(path, json.as_bytes())?;
        }
        Ok(())
    }
}

fn read_cursor(path: &Path) -> Result<Cursor> {
    let not_a_cursor = || format!("{}: not a cursor that can be used", path.display());
    let mut cursor: Value =
        serde_json::from_str(&tallow_files::read_text(path)?).with_context(not_a_cursor)?;
    // Tools that pass JSON through doubles write 3 as 3.0.
    for value in cursor.as_object_mut().into_iter().flat_map(|fields| fields.values_mut()) {
        if value.is_f64()
            && let Some(number) = value.as_f64()
            && number.fract() == 0.0
            && number >= 0.0
        {
            *value = (number as u64).into();
        }
    }
    serde_json::from_value(cursor).with_context(not_a_cursor)
}

/// The first `rows` of an array along its first axis, as nested JSON arrays.
pub fn nested<T: serde::Serialize, D: ndarray::Dimension>(
    array: &ndarray::Array<T, D>,
    rows: usize,
) -> impl serde::Serialize + '_ {
    struct Nested<'a, T>(ndarray::ArrayViewD<'a, T>);

    impl<T: serde::Serialize> serde::Serialize for Nested<'_, T> {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            match self.0.ndim() {
                1 => serializer.collect_seq(&self.0),
                _ => serializer.collect_seq(self.0.outer_iter().map(Nested)),
            }
        }
    }
    Nested(array.slice_axis(ndarray::Axis(0), (..rows).into()).into_dyn())
}
