//! Which files are masks, and of which ids.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use tallow_files::{Split, has_extension, is_url};
use tallow_loader::opening;

use crate::Error;
use crate::formats::Found;
use crate::mask::{MASK_NAMES, MaskKind};
use crate::names::{is_there, stem, with_suffix};

/// These say what an array holds. Two files whose names differ only in them belong together.
const ROLE_WORDS: [&str; 17] = [
    "token",
    "tokens",
    "input",
    "inputs",
    "id",
    "ids",
    "text",
    "label",
    "labels",
    "targets",
    "mask",
    "masks",
    "loss",
    "attention",
    "assistant",
    "completion",
    "data",
];
/// These may follow the role in a name, as numbers and the names of splits may.
const TRAILING_WORDS: [&str; 4] = ["part", "shard", "of", "document"];

/// What a file is if its name says that it is a mask, as `labels_mask_part_0000.npy` does.
fn kind_by_name(path: &Path) -> Option<MaskKind> {
    if !has_extension(path, &["bin", "npy"]) {
        return None;
    }
    let stem = stem(path).to_lowercase();
    let is_trailing = |word: &&str| {
        word.is_empty() || TRAILING_WORDS.contains(word) || Split::named(word).is_some()
    };
    let mut words = stem.rsplit(|letter: char| !letter.is_alphabetic()).skip_while(is_trailing);
    match (words.next()?, words.next()) {
        ("mask" | "masks", Some("attention" | "input")) => Some(MaskKind::Padding),
        ("mask" | "masks", _) => Some(MaskKind::Loss),
        ("label" | "labels" | "targets", _) => Some(MaskKind::Labels),
        _ => None,
    }
}

/// The path without the words of its name that give its role, and without its extension.
fn without_role(path: &Path) -> PathBuf {
    let stem = stem(path).to_lowercase();
    let mut words: Vec<_> = stem.split(|letter: char| !letter.is_alphanumeric()).collect();
    words.retain(|word| !ROLE_WORDS.contains(word));
    path.with_file_name(format!("_{}", words.join("_")))
}

/// Takes the masks out of a folder's `files`.
pub(super) fn take_named_as_masks(files: &mut Vec<PathBuf>) -> Vec<(PathBuf, MaskKind)> {
    let mut masks = Vec::new();
    for file in std::mem::take(files) {
        match kind_by_name(&file) {
            Some(kind) => masks.push((file, kind)),
            None => files.push(file),
        }
    }
    masks
}

pub(super) fn belongs_to_any(mask: &Path, files: &[PathBuf]) -> bool {
    files.iter().any(|file| without_role(file) == without_role(mask))
}

/// Gives each of a folder's masks to its ids. A mask that has none, or several, is an error.
pub(super) fn attach(
    found: &mut [Found],
    masks: Vec<(PathBuf, MaskKind)>,
    loss_files: &HashSet<PathBuf>,
) -> Result<(), Error> {
    if masks.is_empty() && loss_files.is_empty() {
        return Ok(());
    }
    let mut owners = HashMap::<PathBuf, Vec<usize>>::new();
    for (number, file) in found.iter_mut().enumerate() {
        owners.entry(without_role(&file.path)).or_default().push(number);
        let loss = with_suffix(&file.path, ".loss");
        if loss_files.contains(&loss) {
            file.masks.push((loss, MaskKind::Loss));
        }
    }
    for (mask, kind) in masks {
        let Some(&[owner]) = owners.get(&without_role(&mask)).map(Vec::as_slice) else {
            let cause = "it is named as a mask or as labels, but no one file of ids beside it has \
                         the rest of its name; rename it, or set `loss_masks = false` to train \
                         without masks";
            return Err(Error::invalid(&mask, cause));
        };
        found[owner].masks.push((mask, kind));
    }
    Ok(())
}

/// The masks of a file that was named itself. Its folder may be huge or closed to listing, so the
/// usual names are tried.
pub(super) fn look_beside(ids: &Path) -> Result<Vec<(PathBuf, MaskKind)>, Error> {
    let mut tried = vec![(with_suffix(ids, ".loss"), MaskKind::Loss)];
    for name in usual_stems(&stem(ids)) {
        let mut path = with_suffix(&ids.with_file_name(name), ".");
        path.as_mut_os_string().push(ids.extension().unwrap_or_default());
        if let Some(kind) = kind_by_name(&path) {
            tried.push((path, kind));
        }
    }
    let are_there: Vec<_> = if is_url(ids) {
        opening(true, || tried.par_iter().map(|(path, _)| is_there(path)).collect())
    } else {
        tried.iter().map(|(path, _)| is_there(path)).collect()
    };
    let mut masks = Vec::new();
    for (mask, is_there) in tried.into_iter().zip(are_there) {
        if is_there? {
            masks.push(mask);
        }
    }
    Ok(masks)
}

fn usual_stems(ids: &str) -> Vec<String> {
    if let Some(prefix) = ids.strip_suffix("text_document") {
        return vec![format!("{prefix}label_document")];
    }
    let roles = MASK_NAMES.iter().map(|(name, _)| *name).chain(["mask"]);
    let own_role = ["token_ids", "input_ids", "tokens"].into_iter().find(|role| ids.contains(role));
    match own_role {
        Some(own) => roles.map(|role| ids.replacen(own, role, 1)).collect(),
        None => roles.map(|role| format!("{ids}_{role}")).collect(),
    }
}
