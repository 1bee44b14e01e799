//! Two datasets of your own, mixed 70 to 30, shuffled, sharded and loaded on worker threads.

use tallow_loader::{Fingerprint, LoaderConfig, Samples, Shard};

/// A cursor is refused on data with another fingerprint.
fn lines(text: &str) -> Samples<String> {
    let lines: Vec<String> = text.lines().map(String::from).collect();
    let fingerprint = Fingerprint::new().text(text).finish();
    Samples::from_fn(lines.len() as u64, fingerprint, move |row| {
        Ok(lines[row.index as usize].clone())
    })
}

fn main() -> anyhow::Result<()> {
    let prose = lines(&String::from_iter((0..500).map(|n| format!("sentence {n}\n"))));
    let code = lines(&String::from_iter((0..50).map(|n| format!("let x = {n};\n"))));

    let (prose, _held_out) = prose.split(0.1, 0)?;
    // The generator is the row's own, so threads and ranks never change the result.
    let code = code.map(|line, rng| Ok(line.replace('x', ["a", "b", "c"][rng.below(3)])));

    let config = LoaderConfig::default().with_batch_size(10).with_shard(Shard::from_env()?);
    let loader = Samples::mix([(prose, 0.7), (code, 0.3)])?.loader(config)?;
    for batch in loader.epoch(0).take(3) {
        println!("{:?}", batch?.samples);
    }
    Ok(())
}
