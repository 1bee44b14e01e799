//! Files that a tool has left beside its result, and that hold the same tokens.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use tallow_files::{PathContext, StoredFile, has_extension};

use crate::Error;
use crate::formats::megatron;
use crate::names::{is_number, stem};

/// datatrove copies each of these into the next. Early versions have `_shuffled` for the second.
const STAGES: [(&str, u8); 4] =
    [("_unshuffled", 0), ("_doc_shuffled", 1), ("_chunk_shuffled", 2), ("_shuffled", 1)];
const COMPARED_BYTES: u64 = 1024;

/// Takes the files whose tokens others hold too out of `files`, which are sorted.
pub(super) fn take_copies(files: &mut Vec<PathBuf>) -> Result<Vec<PathBuf>, Error> {
    let mut copies = shuffling_stages(files)?;
    copies.extend(merged_parts(files)?);
    Ok(files.extract_if(.., |file| copies.contains(file)).collect())
}

/// Of each datatrove worker's files, all but the last stage that has every token.
fn shuffling_stages(files: &[PathBuf]) -> Result<HashSet<PathBuf>, Error> {
    let mut workers = BTreeMap::<PathBuf, BTreeMap<u8, Vec<&PathBuf>>>::new();
    for file in files {
        if let Some((worker, stage)) = worker_and_stage(file) {
            workers.entry(worker).or_default().entry(stage).or_default().push(file);
        }
    }
    let mut copies = HashSet::new();
    for stages in workers.values().filter(|stages| stages.len() > 1) {
        // A worker that was stopped leaves a copy that is not whole.
        let mut fullest = (0, 0);
        for (&stage, files) in stages {
            let mut bytes = 0;
            for file in files {
                bytes += StoredFile::among_many(file)?.size();
            }
            fullest = fullest.max((bytes, stage));
        }
        let (_, kept) = fullest;
        let others = stages.iter().filter(|&(&stage, _)| stage != kept);
        copies.extend(others.flat_map(|(_, files)| files).map(|&file| file.clone()));
    }
    Ok(copies)
}

/// The names are `[NAME_]RANK_unshuffled.ds`, and `[NAME_]RANK_[NUMBER_]doc_shuffled.ds` for a copy.
fn worker_and_stage(file: &Path) -> Option<(PathBuf, u8)> {
    if !has_extension(file, &["ds"]) {
        return None;
    }
    let stem = stem(file);
    let (mut worker, stage) =
        STAGES.into_iter().find_map(|(end, stage)| Some((stem.strip_suffix(end)?, stage)))?;
    let is_counter = |word: &str| word.len() == 5 && is_number(word);
    if let Some((before, number)) = worker.rsplit_once('_')
        && stage > 0
        && is_counter(number)
        && before.rsplit('_').next().is_some_and(is_counter)
    {
        worker = before;
    }
    Some((file.with_file_name(worker), stage))
}

/// The numbered files that lie one after another in a file whose name lacks their number, as
/// Megatron's `preprocess_data.py --partitions` leaves them.
fn merged_parts(files: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let mut by_whole = BTreeMap::<PathBuf, Vec<(u64, &PathBuf)>>::new();
    for file in files.iter().filter(|file| has_extension(file, &["bin"])) {
        for (name, number) in names_without_a_number(file) {
            let whole = file.with_file_name(name + ".bin");
            if files.binary_search(&whole).is_ok() {
                by_whole.entry(whole).or_default().push((number, file));
            }
        }
    }
    let mut copies = Vec::new();
    for (whole, mut parts) in by_whole {
        let whole = StoredFile::among_many(&whole)?;
        parts.sort();
        let parts = parts.iter().map(|(_, path)| StoredFile::among_many(path));
        let parts = parts.collect::<Result<Vec<_>, _>>()?;
        // From both ends, since the offsets past a part that has been deleted are unknown.
        let mut start = 0;
        for part in &parts {
            if lies_at(part, &whole, start)? {
                start += part.size();
                copies.push(part.path().into());
            }
        }
        let mut end = whole.size();
        for part in parts.iter().rev() {
            if end > start && lies_at(part, &whole, end.saturating_sub(part.size()))? {
                end = end.saturating_sub(part.size());
                copies.push(part.path().into());
            }
        }
    }
    Ok(copies)
}

/// For each number in a file's stem, the stem without it.
fn names_without_a_number(file: &Path) -> Vec<(String, u64)> {
    let mut names = Vec::from_iter(megatron::piece_of(file));
    let stem = stem(file);
    let words: Vec<_> = stem.split('_').collect();
    for (position, word) in words.iter().enumerate() {
        if let Ok(number) = word.parse() {
            names.push(([&words[..position], &words[position + 1..]].concat().join("_"), number));
        }
    }
    names
}

/// Judged by the part's first and last bytes.
fn lies_at(part: &StoredFile, whole: &StoredFile, offset: u64) -> Result<bool, Error> {
    if offset + part.size() > whole.size() {
        return Ok(false);
    }
    let length = part.size().min(COMPARED_BYTES);
    for start in [0, part.size() - length] {
        let of_part = part.read(start..start + length).at(part.path(), "read")?;
        let in_whole = offset + start..offset + start + length;
        let of_whole = whole.read(in_whole).at(whole.path(), "read")?;
        if *of_part != *of_whole {
            return Ok(false);
        }
    }
    Ok(true)
}
