//! A dataset of your own on the loader: random crops of a text, shuffled, sharded and resumable.

use anyhow::{Result, ensure};
use tallow_loader::{Dataset, Fingerprint, Loader, LoaderConfig, Shard, Step};

const CROP_WORDS: usize = 3;

struct Sentences(Vec<String>);

impl Dataset for Sentences {
    type Batch = Vec<String>;
    type Error = anyhow::Error;

    fn samples(&self) -> u64 {
        self.0.len() as u64
    }

    /// A cursor is refused on data with another fingerprint.
    fn fingerprint(&self) -> u64 {
        self.0.iter().fold(Fingerprint::new(), |hash, sentence| hash.text(sentence)).finish()
    }

    /// Random choices come from the row's own generator, so threads and ranks never change them.
    fn load(&self, step: &Step) -> Result<Vec<String>> {
        let crops = step.rows().map(|mut row| {
            let words: Vec<_> = self.0[row.index as usize].split(' ').collect();
            ensure!(words.len() >= CROP_WORDS, "sentence {} is too short", row.index);
            let start = row.rng.below(words.len() - CROP_WORDS + 1);
            Ok(words[start..][..CROP_WORDS].join(" "))
        });
        crops.collect()
    }
}

fn main() -> Result<()> {
    let sentences = (0..100).map(|n| format!("{n} and {n} make {}", 2 * n)).collect();
    let config = LoaderConfig::default().with_batch_size(4).with_shard(Shard::from_env()?);
    let loader = Loader::new(Sentences(sentences), config)?;
    println!("{} steps in an epoch", loader.steps_per_epoch());

    let mut batches = loader.epochs(0..2);
    println!("first:   {:?}", batches.next().transpose()?);
    let cursor = batches.cursor(); // store it with serde
    println!("second:  {:?}", batches.next().transpose()?);
    println!("resumed: {:?}", loader.epochs(0..2).resume(&cursor)?.next().transpose()?);
    Ok(())
}
