//! Part of the check `data`: whether the settings describe the files, and whether one is there twice.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use tallow_tokens::{Dtype, Format, TokenConfig, TokenFile};

use crate::finding::Finding;
use crate::rows::Opened;

/// Looked at, at the start of a file.
const SAMPLED_TOKENS: u64 = 1 << 20;
const SAMPLED_FILES: usize = 32;
/// Fewer ids show no pattern.
const FEWEST_TOKENS: usize = 64;
/// No vocabulary in use comes near it.
const LARGEST_VOCABULARY: u32 = 1 << 22;

pub(super) fn findings(opened: &Opened, config: &TokenConfig) -> Result<Vec<Finding>> {
    let files: Vec<_> = opened.splits.iter().flat_map(|(_, rows)| rows.dataset().files()).collect();
    let mut of_dtype = None;
    let mut unseen = vec![("eos", config.eos), ("bos", config.bos)];
    for file in files.iter().step_by(files.len().div_ceil(SAMPLED_FILES)) {
        let ids = file.read(0..file.tokens().min(SAMPLED_TOKENS))?;
        of_dtype = of_dtype.or_else(|| wrong_dtype(file, &ids, config));
        unseen.retain(|(_, id)| id.is_some_and(|id| !ids.contains(&id)));
    }
    let of_marks = unseen.into_iter().filter_map(|(setting, id)| {
        Some(Finding::warning(format!(
            "the id {}, which is `{setting}`, is not among the first {SAMPLED_TOKENS} tokens of any \
             sampled file, so documents would run into each other; is it this tokenizer's?",
            id?
        )))
    });
    Ok(of_dtype.into_iter().chain(of_marks).chain(copy_among(&files)).collect())
}

fn wrong_dtype(file: &TokenFile, ids: &[u32], config: &TokenConfig) -> Option<Finding> {
    if file.format() != Format::Bare || ids.len() < FEWEST_TOKENS {
        return None;
    }
    let top_of = |first: usize| ids.iter().copied().skip(first).step_by(2).max().unwrap_or(0);
    let distinct = |first: usize| HashSet::<_>::from_iter(ids.iter().skip(first).step_by(2)).len();
    let largest = config.vocab_size.unwrap_or(LARGEST_VOCABULARY);
    let seen = if top_of(0).max(top_of(1)) >= largest {
        format!("its ids reach {}, so they are likely narrower", top_of(0).max(top_of(1)))
    } else if file.dtype() != Dtype::U8 && top_of(1) < 8 && distinct(0) > 2 * 8 {
        format!("every second id is at most {}, so they are likely wider", top_of(1))
    } else {
        return None;
    };
    let path = file.path().display();
    Some(Finding::fatal_if(
        true,
        format!("{path} is read as {}, but {seen}; fix `dtype`", file.dtype()),
    ))
}

fn copy_among(files: &[&TokenFile]) -> Option<Finding> {
    let mut by_content = HashMap::new();
    files.iter().filter(|file| file.tokens() > 0).find_map(|file| {
        let first = *by_content.entry(file.fingerprint()).or_insert(file.path());
        (first != file.path()).then(|| {
            Finding::warning(format!(
                "{} has the size and excerpts of {}, so it is likely a copy; remove one",
                file.path().display(),
                first.display()
            ))
        })
    })
}
