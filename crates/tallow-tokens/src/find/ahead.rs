//! Asks object storage about many paths at once, before the search asks about each in turn.

use std::path::Path;

use rayon::prelude::*;
use tallow_files::{Entry, has_extension, is_url};
use tallow_loader::opening;

use super::masks;
use crate::TokenConfig;

/// Looks at the remote sources, and at the usual side files of those that name a file. Storage
/// remembers each answer, so the search then waits for no round trip of its own for them.
pub(crate) fn look_ahead<'a>(sources: impl Iterator<Item = &'a Path>, config: &TokenConfig) {
    let mut paths = Vec::new();
    for source in sources.filter(|source| is_url(source)) {
        paths.push(source.to_owned());
        if has_extension(source, &["bin"]) {
            paths.push(source.with_extension("idx"));
        }
        if config.loss_masks && has_extension(source, &["bin", "ds", "npy"]) {
            paths.extend(masks::usual_masks(source).into_iter().map(|(mask, _)| mask));
        }
    }
    if paths.len() > 1 {
        // The search meets any failure again, and reports it.
        opening(true, || paths.par_iter().for_each(|path| drop(Entry::at(path))));
    }
}
