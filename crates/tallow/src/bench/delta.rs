use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Args;
use tallow_delta::DeltaCache;
use tallow_loader::Rng;

use super::Figures;

/// Time row statistics of random pairs of a cache's cells
#[derive(Args)]
#[command(after_help = "Example:\n  tallow bench delta attention.delta --batch 96 --subset 1000")]
pub struct Arguments {
    /// The cache
    cache: PathBuf,
    /// Pairs in a batch
    #[arg(long, value_name = "N", default_value_t = 96)]
    batch: usize,
    /// Genes in a batch's subset
    #[arg(long, value_name = "N", default_value_t = 1000)]
    subset: usize,
    /// How many batches
    #[arg(long, value_name = "N", default_value_t = 20)]
    batches: usize,
    /// Worker threads; 0 is one per core
    #[arg(long, value_name = "N", default_value_t = 0)]
    threads: usize,
    /// Also time each cell's first use, which reads and verifies it
    #[arg(long)]
    cold: bool,
    /// The peer's flag, accepted so that one command line serves both
    #[arg(long, hide = true)]
    peer: Option<String>,
}

impl Arguments {
    pub fn measure(self) -> Result<Figures> {
        rayon::ThreadPoolBuilder::new().num_threads(self.threads).build_global()?;
        let start = Instant::now();
        let opened = DeltaCache::open(&self.cache)?;
        let open_s = start.elapsed().as_secs_f64();
        let cache = if self.cold { opened } else { crate::delta::verified(&self.cache)? };
        let cells: Vec<_> = cache.cell_names().collect();
        let mut rng = Rng::new(&[0]);
        ensure!(!cells.is_empty(), "{} has no cell", self.cache.display());

        let start = Instant::now();
        let mut genes = Vec::from_iter(0..cache.genes() as u32);
        for _ in 0..self.batches {
            let sources: Vec<_> = (0..self.batch).map(|_| cells[rng.below(cells.len())]).collect();
            let targets: Vec<_> = (0..self.batch).map(|_| cells[rng.below(cells.len())]).collect();
            let subset = rng.choose(&mut genes, self.subset);
            std::hint::black_box(cache.row_stats(&sources, &targets, subset)?);
        }
        let pairs_per_s = (self.batch * self.batches) as f64 / start.elapsed().as_secs_f64();
        Ok(vec![
            ("pairs_per_s", pairs_per_s.into()),
            ("open_s", open_s.into()),
            // `peak_rss_bytes` also counts the mapped file, which is the system's page cache.
            ("own_rss_bytes", super::memory_bytes("RssAnon:").into()),
        ])
    }
}
