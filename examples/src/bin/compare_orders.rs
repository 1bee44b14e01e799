//! How well each order mixes a million samples of 4 KiB that are sorted by their 100 labels.

use std::collections::HashSet;

use anyhow::Result;
use tallow_loader::{LoaderConfig, Order, Plan};

const SAMPLES: u64 = 1_000_000;
const LABELS: u64 = 100;
const BATCH_SIZE: usize = 256;

/// The mean number of labels in a stretch of this many steps.
fn labels_in(steps: usize, labels: &[u64]) -> f64 {
    let stretches = labels.chunks_exact(steps * BATCH_SIZE);
    let count = stretches.len();
    let distinct = stretches.map(|stretch| HashSet::<_>::from_iter(stretch).len());
    distinct.sum::<usize>() as f64 / count as f64
}

fn main() -> Result<()> {
    let full = LoaderConfig::default().with_batch_size(BATCH_SIZE);
    let blocks = full.clone().with_order(Order::Blocks);
    println!(
        "| Order | Labels in a step | In 10 steps | In 100 steps |\n| --- | --- | --- | --- |"
    );
    for (name, config) in [
        ("Full shuffle", full.clone()),
        ("Blocks", blocks.clone()),
        ("Blocks, 512 streams", blocks.clone().with_streams(512)),
        ("Blocks, 8 streams", blocks.with_streams(8)),
        ("Not shuffled", full.with_shuffle(false)),
    ] {
        let mut labels = Vec::new();
        for step in Plan::new(SAMPLES, &config)?.epochs(0..1) {
            labels.extend(step.rows().map(|row| row.index * LABELS / SAMPLES));
        }
        let [one, ten, hundred] = [1, 10, 100].map(|steps| labels_in(steps, &labels));
        println!("| {name} | {one:.1} | {ten:.1} | {hundred:.1} |");
    }
    Ok(())
}
