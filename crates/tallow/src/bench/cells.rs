use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;
use tallow_cells::{GrnConfig, GrnDataset, Total};

use super::{Figures, Step};

/// Time paired batches from the disk: of DIR/screen.store if that is there, else of DIR/screen.h5ad
#[derive(Args)]
#[command(after_help = "Example:\n  tallow bench cells data/screen --batch 96 --subset 1000")]
pub struct Arguments {
    /// The folder that holds the screen
    dir: PathBuf,
    /// Pairs in a batch; a pair counts as two cells
    #[arg(long, value_name = "N", default_value_t = 96)]
    batch: usize,
    /// Genes in a batch's subset
    #[arg(long, value_name = "N", default_value_t = 1000)]
    subset: usize,
    /// For how long
    #[arg(long, value_name = "N", default_value_t = 5.0)]
    seconds: f64,
    /// Worker threads; 0 is one per core
    #[arg(long, value_name = "N", default_value_t = 0)]
    threads: usize,
    /// Hold the matrix in memory if it fits in this
    #[arg(long, value_name = "BYTES", default_value = "0")]
    memory: ByteSize,
    /// The most bytes that are mapped; a larger matrix takes read calls
    #[arg(long, value_name = "N", default_value_t = GrnConfig::default().map_bytes)]
    map_bytes: u64,
    /// Also scale each cell to 10,000 and take ln(1 + x)
    #[arg(long)]
    normalize: bool,
    /// The peer's flag, accepted so that one command line serves both
    #[arg(long, hide = true)]
    peer: Option<String>,
    #[command(flatten)]
    step: Step,
}

impl Arguments {
    pub fn measure(self) -> Result<Figures> {
        let mut config = GrnConfig::default()
            .with_batch_size(self.batch)
            .with_genes(self.subset)
            // The peers draw from all controls.
            .with_no_match()
            .with_threads(self.threads)
            .with_memory(self.memory.as_u64())
            .with_map_bytes(self.map_bytes)
            .with_log1p(self.normalize);
        config.normalize_total = self.normalize.then_some(Total::Sum(1e4));
        let store = self.dir.join("screen.store");
        let path = if tallow_files::Entry::is_folder(&store) {
            store
        } else {
            self.dir.join("screen.h5ad")
        };
        let start = Instant::now();
        let train = GrnDataset::open(path, config)?.train()?;
        let open_s = start.elapsed().as_secs_f64();

        let start = Instant::now();
        let mut cells = 0;
        for batch in train.epochs(..) {
            cells += 2 * std::hint::black_box(batch?).real_rows;
            self.step.take();
            if start.elapsed().as_secs_f64() >= self.seconds {
                break;
            }
        }
        let rate = cells as f64 / start.elapsed().as_secs_f64();
        Ok(vec![
            ("cells_per_s", rate.into()),
            ("open_s", open_s.into()),
            // `peak_rss_bytes` also counts the mapped files, which are the system's page cache.
            ("own_rss_bytes", super::memory_bytes("RssAnon:").into()),
        ])
    }
}
