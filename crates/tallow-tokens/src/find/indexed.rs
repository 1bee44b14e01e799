//! Files that one index describes together: litData's chunks, and the pieces of Megatron's `.bin`.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use crate::Error;
use crate::formats::{Beside, Found, litdata, megatron};

/// `None` if the file is not litData's index.
pub(super) fn chunks_of(index: &Path) -> Result<Option<Vec<Found>>, Error> {
    let Some(chunks) = litdata::read_index(index)? else { return Ok(None) };
    let found = chunks.into_iter().map(|(path, chunk)| Found::new(path, Beside::Listed(chunk)));
    Ok(Some(found.collect()))
}

/// Takes litData's indexes out of `others`, and their chunks out of `files`.
pub(super) fn take_chunks(
    files: &mut Vec<PathBuf>,
    others: &mut Vec<PathBuf>,
) -> Result<Vec<Found>, Error> {
    let mut found = Vec::new();
    let indexes: Vec<_> = others.extract_if(.., |path| path.ends_with(litdata::INDEX)).collect();
    for index in indexes {
        match chunks_of(&index)? {
            Some(chunks) => found.extend(chunks),
            None => others.push(index),
        }
    }
    if !found.is_empty() {
        let listed: HashSet<_> = found.iter().map(|chunk| &chunk.path).collect();
        files.retain(|file| !listed.contains(file));
    }
    Ok(found)
}

/// Takes each index that has pieces in place of its `.bin` out of `others`, and those out of `files`.
pub(super) fn take_pieces(files: &mut Vec<PathBuf>, others: &mut Vec<PathBuf>) -> Vec<Found> {
    let mut by_index = BTreeMap::<PathBuf, Vec<(u64, PathBuf)>>::new();
    for file in files.iter() {
        if let Some((whole, number)) = megatron::piece_of(file) {
            let index = file.with_file_name(whole + ".idx");
            by_index.entry(index).or_default().push((number, file.clone()));
        }
    }
    let mut found = Vec::new();
    for (index, mut numbered) in by_index {
        let Some(position) = others.iter().position(|other| *other == index) else { continue };
        others.remove(position);
        numbered.sort();
        let pieces: Vec<_> = numbered.into_iter().map(|(_, piece)| piece).collect();
        let taken: HashSet<_> = pieces.iter().collect();
        files.retain(|file| !taken.contains(file));
        found.push(Found::new(index, Beside::Pieces(pieces)));
    }
    found
}
