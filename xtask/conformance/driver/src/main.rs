//! `conformance-driver CASE INPUT OUTPUT`: the case is JSON, and the two files are safetensors.
//!
//! Each result is written for both paths, as `fused.NAME` and `plain.NAME`.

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
    Operation(operation::Case),
    Training(training::Case),
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [case, input, output] = &arguments[..] else {
        bail!("usage: conformance-driver CASE INPUT OUTPUT")
    };
    let case: Case = serde_json::from_str(case)?;
    let given = safetensors::load(input, &Device::Cpu)?;
    let run = || match &case {
        Case::Operation(case) => case.run(&given),
        Case::Training(case) => case.run(&given),
    };
    let mut results = Tensors::new();
    for (path, found) in [("fused", run()?), ("plain", tallow_ops::on_plain_path(run)?)] {
        results.extend(found.into_iter().map(|(name, tensor)| (format!("{path}.{name}"), tensor)));
    }
    Ok(safetensors::save(&results, output)?)
}
