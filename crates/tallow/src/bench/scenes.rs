use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::Args;
use tallow_multiview::{Bucket, SceneConfig, SceneDataset, Size};

use super::{Figures, Step};

/// Time batches of 4 scenes with 8 views each, from opening the scenes
#[derive(Args)]
#[command(after_help = "Example:\n  tallow bench scenes data/scenes --height 256 --width 256")]
pub struct Arguments {
    /// A folder of scenes, or a store
    dir: PathBuf,
    /// The delivered images' height
    #[arg(long, value_name = "N", default_value_t = 256)]
    height: usize,
    /// Their width
    #[arg(long, value_name = "N", default_value_t = 256)]
    width: usize,
    /// How many batches
    #[arg(long, value_name = "N", default_value_t = 64)]
    batches: usize,
    /// Worker threads; 0 is one per core
    #[arg(long, value_name = "N", default_value_t = 0)]
    threads: usize,
    /// The peer's flag, accepted so that one command line serves both
    #[arg(long, hide = true)]
    decoder: Option<String>,
    #[command(flatten)]
    step: Step,
}

impl Arguments {
    pub fn measure(self) -> Result<Figures> {
        let bucket = Bucket::new(Size { height: self.height, width: self.width }, 6, 2, 4);
        // The bucket is the benchmark's own, so the scenes need not all fill it.
        let config = SceneConfig::default()
            .with_allow_unusable_scenes(true)
            .with_buckets([bucket])
            .with_threads(self.threads)
            .with_keep_remainder(true);
        let start = Instant::now();
        let mut views = 0;
        let train = SceneDataset::open(&self.dir, config)?.train()?;
        let open_s = start.elapsed().as_secs_f64();
        let mut batches = train.epochs(..);
        for batch in batches.by_ref().take(self.batches) {
            views += std::hint::black_box(batch?).real_rows * 8;
            self.step.take();
        }
        Ok(vec![
            ("views_per_s", (views as f64 / start.elapsed().as_secs_f64()).into()),
            ("open_s", open_s.into()),
        ])
    }
}
