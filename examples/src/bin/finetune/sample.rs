//! Greedy decoding with a cache of keys.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Error, Result};
use candle_core::{D, Device, Tensor};
use tokenizers::Tokenizer;

use crate::llama::Llama;

/// The likeliest token after `prompt`, again and again, up to one of `end_ids`.
pub fn generate(
    model: &Llama,
    prompt: &[u32],
    most_tokens: usize,
    end_ids: &[u32],
    device: &Device,
) -> Result<Vec<u32>> {
    let mut caches = model.caches();
    let mut next_after = |ids: &[u32]| -> Result<u32> {
        let logits = model.next_logits(&Tensor::new(ids, device)?.unsqueeze(0)?, &mut caches)?;
        Ok(logits.argmax(D::Minus1)?.squeeze(0)?.to_scalar()?)
    };
    let mut last = next_after(prompt)?;
    let mut ids = vec![last];
    let start = Instant::now();
    while ids.len() < most_tokens && !end_ids.contains(&last) {
        last = next_after(&[last])?;
        ids.push(last);
    }
    let speed = (ids.len() - 1) as f64 / start.elapsed().as_secs_f64();
    log::info!("sampled {} tokens, at {speed:.1} tokens/s", ids.len());
    Ok(ids)
}

/// As text, or as numbers if the model's folder has no `tokenizer.json`.
pub fn decode(folder: &Path, ids: &[u32]) -> Result<String> {
    let path = folder.join("tokenizer.json");
    if !path.exists() {
        return Ok(format!("{ids:?}"));
    }
    let text = Tokenizer::from_file(&path).and_then(|tokenizer| tokenizer.decode(ids, false));
    text.map_err(Error::from_boxed).with_context(|| path.display().to_string())
}
