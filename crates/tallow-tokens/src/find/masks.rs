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

/// The words of a `.bin`'s or `.npy`'s name, in lower case and without its numbers.
fn words_of(path: &Path) -> Vec<String> {
    if !has_extension(path, &["bin", "npy"]) {
        return Vec::new();
    }
    let stem = stem(path).to_lowercase();
    let words = stem.split(|letter: char| !letter.is_alphabetic());
    words.filter(|word| !word.is_empty()).map(Into::into).collect()
}

/// The kind of mask that the last of these words names, if it does.
fn kind_at_end(words: &[String]) -> Option<MaskKind> {
    let mut from_the_end = words.iter().rev().map(String::as_str);
    match (from_the_end.next()?, from_the_end.next()) {
        ("mask" | "masks", Some("attention" | "input")) => Some(MaskKind::Padding),
        ("mask" | "masks", _) => Some(MaskKind::Loss),
        ("label" | "labels" | "targets", _) => Some(MaskKind::Labels),
        _ => None,
    }
}

/// For a name that says by itself that the file is a mask, as `labels_mask_part_0000.npy` does.
fn kind_by_name(path: &Path) -> Option<MaskKind> {
    let words = words_of(path);
    let is_trailing =
        |word: &String| TRAILING_WORDS.contains(&word.as_str()) || Split::named(word).is_some();
    let last = words.iter().rposition(|word| !is_trailing(word))?;
    kind_at_end(&words[..=last])
}

/// For a name with a mask's word anywhere, such as `loss_mask_rank_0.npy`. That makes the file a mask
/// only beside its ids, since `face_mask_reviews.bin` is text.
fn kind_by_any_word(path: &Path) -> Option<MaskKind> {
    let words = words_of(path);
    (1..=words.len()).rev().find_map(|count| kind_at_end(&words[..count]))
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
    let kinds: Vec<_> = files.iter().map(|file| kind_by_any_word(file)).collect();
    if kinds.iter().all(Option::is_none) {
        return Vec::new();
    }
    let ids = files.iter().zip(&kinds).filter(|(_, kind)| kind.is_none());
    let owners: HashSet<_> = ids.map(|(file, _)| without_role(file)).collect();
    let mut masks = Vec::new();
    for (file, kind) in std::mem::take(files).into_iter().zip(kinds) {
        match kind {
            Some(kind)
                if kind_by_name(&file).is_some() || owners.contains(&without_role(&file)) =>
            {
                masks.push((file, kind));
            }
            _ => files.push(file),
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
    let tried = usual_masks(ids);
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

/// The paths at which a file's masks usually are.
pub(super) fn usual_masks(ids: &Path) -> Vec<(PathBuf, MaskKind)> {
    let mut masks = vec![(with_suffix(ids, ".loss"), MaskKind::Loss)];
    for name in usual_stems(&stem(ids)) {
        let mut path = with_suffix(&ids.with_file_name(name), ".");
        path.as_mut_os_string().push(ids.extension().unwrap_or_default());
        if let Some(kind) = kind_by_any_word(&path) {
            masks.push((path, kind));
        }
    }
    masks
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
