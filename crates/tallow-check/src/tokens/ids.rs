//! Part of the check `data`: whether the files hold `eos` and `bos`, and whether one is there twice.

use std::collections::HashMap;

use anyhow::Result;
use tallow_tokens::{TokenConfig, TokenFile};

use crate::finding::Finding;
use crate::rows::Opened;

/// How many tokens are read from the start of each sampled file.
const SAMPLED_TOKENS: u64 = 1 << 20;
const SAMPLED_FILES: usize = 32;

pub(super) fn findings(opened: &Opened, config: &TokenConfig) -> Result<Vec<Finding>> {
    let files: Vec<_> = opened.splits.iter().flat_map(|(_, rows)| rows.dataset().files()).collect();
    let mut unseen = vec![("eos", config.eos), ("bos", config.bos)];
    for file in files.iter().step_by(files.len().div_ceil(SAMPLED_FILES)) {
        let ids = file.read(0..file.tokens().min(SAMPLED_TOKENS))?;
        unseen.retain(|(_, id)| id.is_some_and(|id| !ids.contains(&id)));
    }
    let missing_ids = unseen.into_iter().filter_map(|(setting, id)| {
        Some(Finding::warning(format!(
            "the id {}, which is `{setting}`, is not among the first {SAMPLED_TOKENS} tokens of any \
             sampled file, so documents would run into each other; is it this tokenizer's?",
            id?
        )))
    });
    Ok(missing_ids.chain(copy_among(&files)).collect())
}

fn copy_among(files: &[&TokenFile]) -> Option<Finding> {
    let mut by_content = HashMap::new();
    for file in files.iter().filter(|file| file.tokens() > 0) {
        let first = *by_content.entry(file.fingerprint()).or_insert(file.path());
        if first != file.path() {
            return Some(Finding::warning(format!(
                "{} has the size and excerpts of {}, so it is likely a copy; remove one",
                file.path().display(),
                first.display()
            )));
        }
    }
    None
}
