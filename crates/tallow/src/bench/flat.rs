use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::Args;
use tallow_loader::parse_size;
use tallow_tokens::{Dtype, TokenConfig, TokenDataset};

use super::tokens::checksum_of;
use super::{Figures, Step};

/// Time one shuffled epoch of DIR/train.bin, bare 16-bit ids, from opening it
#[derive(Args)]
#[command(after_help = "Example:\n  tallow bench flat data/openwebtext --seq-len 2048")]
pub struct Arguments {
    /// The folder that holds train.bin
    dir: PathBuf,
    /// Rows in a batch
    #[arg(long, value_name = "N", default_value_t = 32)]
    batch_size: usize,
    /// Inputs in a row
    #[arg(long, value_name = "N", default_value_t = 2048)]
    seq_len: usize,
    /// Stop after so many batches [default: the whole epoch]
    #[arg(long, value_name = "N")]
    batches: Option<usize>,
    /// Worker threads; 0 is one per core
    #[arg(long, value_name = "N", default_value_t = 0)]
    threads: usize,
    /// The most bytes that are mapped; a larger file takes a read call a row
    #[arg(long, value_name = "BYTES", value_parser = parse_size, default_value_t = TokenConfig::default().map_bytes)]
    map_bytes: u64,
    /// The block order's streams; fewer make longer blocks
    #[arg(long, value_name = "N", default_value_t = TokenConfig::default().streams)]
    streams: usize,
    /// The block order's bytes in use; more make longer blocks
    #[arg(long, value_name = "BYTES", value_parser = parse_size, default_value_t = TokenConfig::default().window_bytes)]
    window_bytes: u64,
    /// Also give a sum of all rows' tokens, to compare with another loader's; this slows the run
    #[arg(long)]
    checksum: bool,
    #[command(flatten)]
    step: Step,
}

impl Arguments {
    pub fn measure(self) -> Result<Figures> {
        let config = TokenConfig::default()
            .with_dtype(Dtype::U16)
            .with_batch_size(self.batch_size)
            .with_seq_len(self.seq_len)
            .with_threads(self.threads)
            .with_map_bytes(self.map_bytes)
            .with_streams(self.streams)
            .with_window_bytes(self.window_bytes)
            .with_keep_remainder(self.checksum);
        let start = Instant::now();
        let mut first_batch_s = None;
        let mut tokens = 0;
        let mut checksum = 0u64;
        // The file stays mapped until the clock has stopped, as it does in the peer's script.
        let train = TokenDataset::open(self.dir.join("train.bin"), config)?.train()?;
        for batch in train.epoch(0).take(self.batches.unwrap_or(usize::MAX)) {
            let batch = std::hint::black_box(batch?);
            first_batch_s.get_or_insert_with(|| start.elapsed().as_secs_f64());
            let real = batch.real_rows * self.seq_len;
            tokens += real;
            self.step.take();
            if self.checksum {
                let pairs = batch.inputs.iter().zip(&batch.labels).take(real);
                checksum = checksum.wrapping_add(checksum_of(pairs));
            }
        }
        let mut figures = vec![
            ("tokens_per_s", (tokens as f64 / start.elapsed().as_secs_f64()).into()),
            ("first_batch_s", first_batch_s.into()),
            ("used_bytes", (tokens as u64 * Dtype::U16.bytes()).into()),
        ];
        if self.checksum {
            figures.push(("checksum", checksum.into()));
        }
        Ok(figures)
    }
}
