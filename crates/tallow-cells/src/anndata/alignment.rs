//! The genes that several files share.

use std::collections::HashMap;
use std::sync::Arc;

use super::{File, Frame};
use crate::Error;
use crate::error::listed;

/// In place of the column of a gene that is left out.
pub(crate) const LEFT_OUT: u32 = u32::MAX;

pub(crate) struct Alignment {
    /// In the first file's order.
    pub(crate) names: Vec<String>,
    pub(crate) files: Vec<GenesOfFile>,
}

#[derive(Clone)]
pub(crate) struct GenesOfFile {
    /// The frame that names them.
    pub(crate) frame: &'static str,
    pub(crate) count: usize,
    /// Each one's column among the shared genes, unless that is its own.
    pub(crate) columns: Option<Arc<[u32]>>,
}

impl Alignment {
    pub(super) fn new(files: &[File], frames: &[&'static str]) -> Result<Self, Error> {
        let read = |(file, frame): (&File, &&str)| {
            let names = Frame::open(&*file.container, frame)?.names()?;
            Ok((0..names.len()).map(|gene| names.get(gene).to_owned()).collect())
        };
        let lists: Vec<Vec<_>> =
            files.iter().zip(frames).map(read).collect::<Result<_, Error>>()?;
        let are_alike = lists.iter().all(|list| *list == lists[0]);
        let names = if are_alike { lists[0].clone() } else { shared(files, frames, &lists)? };
        let columns: HashMap<_, _> = names.iter().zip(0..).collect();
        let of_file = |(list, &frame): (&Vec<String>, _)| {
            let column = |name| columns.get(name).copied().unwrap_or(LEFT_OUT);
            let columns = (*list != names).then(|| list.iter().map(column).collect());
            GenesOfFile { frame, count: list.len(), columns }
        };
        Ok(Self { files: lists.iter().zip(frames).map(of_file).collect(), names })
    }
}

/// A gene that a file lacks was not measured there, so it is left out rather than taken as zero.
fn shared(files: &[File], frames: &[&str], lists: &[Vec<String>]) -> Result<Vec<String>, Error> {
    let mut counts = HashMap::new();
    for (number, list) in lists.iter().enumerate() {
        let mut in_all_so_far = 0;
        for name in list {
            let (count, last_file) = counts.entry(name).or_insert((0, None));
            if last_file.replace(number) == Some(number) {
                let cause = format!(
                    "the files' genes differ, and cannot be matched by name since two are called \
                     {name:?}; use var_names_make_unique()"
                );
                return Err(files[number].container.invalid(frames[number], cause));
            }
            *count += 1;
            in_all_so_far += usize::from(*count == number + 1);
        }
        if in_all_so_far == 0 {
            let cause = format!(
                "it has no gene that all files before it have; its own are {}",
                listed(list)
            );
            return Err(files[number].container.invalid(frames[number], cause));
        }
    }
    let is_shared = |name: &&String| counts[name].0 == lists.len();
    for (file, list) in files.iter().zip(lists) {
        let others: Vec<_> = list.iter().filter(|name| !is_shared(name)).collect();
        if !others.is_empty() {
            log::warn!(
                "{}: {} of its {} genes are left out, since another file lacks them: {}",
                file.path().display(),
                others.len(),
                list.len(),
                listed(&others)
            );
        }
    }
    Ok(lists[0].iter().filter(is_shared).cloned().collect())
}
