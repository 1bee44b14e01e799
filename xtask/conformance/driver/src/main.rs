//! `conformance-driver INPUT OUTPUT`: for each line of standard input, which is a case in JSON, it
//! reads the one safetensors file, writes the other, and prints a line.
//!
//! Each result is written for both paths, as `fused.NAME` and `plain.NAME`. With the feature `cuda`
//! they are computed on the first GPU.

#[path = "../../../../examples/src/bin/finetune/config.rs"]
#[expect(dead_code, reason = "the example uses the rest")]
mod config;
#[path = "../../../../examples/src/bin/finetune/llama.rs"]
#[expect(dead_code, reason = "the example uses the rest")]
mod llama;
mod logits;
mod operation;
mod training;

use std::collections::HashMap;

use anyhow::{Result, bail};
use candle_core::{Device, Tensor, safetensors};
use serde::Deserialize;

type Tensors = HashMap<String, Tensor>;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Case {
    Logits(logits::Case),
    Operation(operation::Case),
    Training(training::Case),
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [input, output] = &arguments[..] else { bail!("usage: conformance-driver INPUT OUTPUT") };
    let device = if cfg!(feature = "cuda") { tallow_cuda::open(0)? } else { Device::Cpu };
    for line in std::io::stdin().lines() {
        let case: Case = serde_json::from_str(&line?)?;
        let results = case.on_both_paths(&safetensors::load(input, &device)?)?;
        tallow_ops::synchronize(&device)?;
        safetensors::save(&results, output)?;
        println!("done");
    }
    Ok(())
}

impl Case {
    fn on_both_paths(&self, given: &Tensors) -> Result<Tensors> {
        let run = || match self {
            Self::Logits(case) => case.run(given),
            Self::Operation(case) => case.run(given),
            Self::Training(case) => case.run(given),
        };
        let mut results = Tensors::new();
        for (path, found) in [("fused", run()?), ("plain", tallow_ops::on_plain_path(run)?)] {
            results
                .extend(found.into_iter().map(|(name, tensor)| (format!("{path}.{name}"), tensor)));
        }
        Ok(results)
    }
}
