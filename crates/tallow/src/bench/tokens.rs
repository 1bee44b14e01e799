use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::Args;
use tallow_go::{GoConfig, GoDataset};
use tallow_loader::Order;

use super::Figures;

/// Time one shuffled epoch of DIR/train, from opening its indexed shards
#[derive(Args)]
#[command(after_help = "Example:\n  tallow bench tokens data/go --batch 32")]
pub struct Arguments {
    /// The folder that holds train
    dir: PathBuf,
    /// Records in a batch
    #[arg(long, value_name = "N", default_value_t = 32)]
    batch: usize,
    /// Worker threads; 0 is one per core
    #[arg(long, value_name = "N", default_value_t = 0)]
    threads: usize,
    /// full or blocks
    #[arg(long, default_value = "full")]
    order: Order,
    /// Read in sequence, as for a slow disk
    #[arg(long)]
    sequential: bool,
    /// Also give a sum of all tokens, to compare with another loader's; this slows the run
    #[arg(long)]
    checksum: bool,
    /// The peer's flag, accepted so that one command line serves both
    #[arg(long, hide = true)]
    batched_parse: bool,
}

impl Arguments {
    pub fn measure(self) -> Result<Figures> {
        let config = GoConfig::default()
            .with_batch_size(self.batch)
            .with_threads(self.threads)
            .with_order(self.order)
            .with_sequential(self.sequential);
        let open = || anyhow::Ok(GoDataset::open(&self.dir, config.clone())?.train()?);
        let start = Instant::now();
        open()?;
        let index_s = start.elapsed().as_secs_f64();

        let start = Instant::now();
        let mut first_batch_s = None;
        let mut tokens = 0;
        let mut checksum = 0u64;
        for batch in open()?.epoch(0) {
            let batch = std::hint::black_box(batch?);
            first_batch_s.get_or_insert_with(|| start.elapsed().as_secs_f64());
            tokens += batch.inputs.len();
            if self.checksum {
                let pairs = batch.inputs.iter().zip(&batch.labels);
                checksum = checksum.wrapping_add(checksum_of(pairs));
            }
        }
        let mut figures = vec![
            ("tokens_per_s", (tokens as f64 / start.elapsed().as_secs_f64()).into()),
            ("first_batch_s", first_batch_s.into()),
            ("index_s", index_s.into()),
        ];
        if self.checksum {
            figures.push(("checksum", checksum.into()));
        }
        Ok(figures)
    }
}

/// A checksum of (input, label) pairs that does not depend on their order.
pub fn checksum_of<'a>(pairs: impl Iterator<Item = (&'a u32, &'a u32)>) -> u64 {
    let products = pairs.map(|(&input, &label)| u64::from(input) * (u64::from(label) + 1));
    products.fold(0, u64::wrapping_add)
}
