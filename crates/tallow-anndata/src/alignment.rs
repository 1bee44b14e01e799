//! The genes that several files share.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::Error;
use crate::error::listed;
use crate::file::File;
use crate::frame::Frame;

/// Stands in for the column of a gene that is left out.
pub(crate) const LEFT_OUT: u32 = u32::MAX;

/// The shared genes, and where each file has them.
pub(crate) struct Alignment {
    /// The shared genes, in the first file's order.
    pub(crate) names: Vec<String>,
    pub(crate) files: Vec<GenesOfFile>,
}

#[derive(Clone)]
pub(crate) struct GenesOfFile {
    /// The frame that names the genes: `var`, or that of `raw`.
    pub(crate) frame: &'static str,
    pub(crate) count: usize,
    /// Each gene's column among the shared genes. `None` if the file has exactly those, in order.
    pub(crate) columns: Option<Arc<[u32]>>,
}

impl Alignment {
    /// Matches the genes of the files by name. `frames` has the frame to read in each file.
    pub(crate) fn new(files: &[File], frames: &[&'static str]) -> Result<Self, Error> {
        let mut lists = Vec::<Vec<String>>::new();
        for (file, frame) in files.iter().zip(frames) {
            let names = Frame::open(&*file.container, frame)?.names()?;
            lists.push((0..names.len()).map(|gene| names.get(gene).to_owned()).collect());
        }
        let are_alike = lists.iter().all(|list| *list == lists[0]);
        let names = if are_alike { lists[0].clone() } else { shared(files, frames, &lists)? };

        let column_by_name: HashMap<_, _> = names.iter().zip(0..).collect();
        let column_of = |name| column_by_name.get(name).copied().unwrap_or(LEFT_OUT);
        let mut genes_of_files = Vec::new();
        for (list, &frame) in lists.iter().zip(frames) {
            let columns =
                if *list == names { None } else { Some(list.iter().map(column_of).collect()) };
            genes_of_files.push(GenesOfFile { frame, count: list.len(), columns });
        }
        Ok(Self { names, files: genes_of_files })
    }
}

/// The names that are in every list. A gene that a file lacks was not measured there, so it is left
/// out rather than taken as zero.
fn shared(files: &[File], frames: &[&str], lists: &[Vec<String>]) -> Result<Vec<String>, Error> {
    let mut shared = lists[0].clone();
    for ((file, frame), list) in files.iter().zip(frames).zip(lists) {
        let mut own = HashSet::new();
        for name in list {
            if !own.insert(name) {
                let cause = format!(
                    "the files' genes differ, and cannot be matched by name since two are called \
                     {name:?}; use var_names_make_unique()"
                );
                return Err(file.container.invalid(frame, cause));
            }
        }
        shared.retain(|name| own.contains(name));
        if shared.is_empty() {
            let cause = format!(
                "it has no gene that all files before it have; its own are {}",
                listed(list)
            );
            return Err(file.container.invalid(frame, cause));
        }
    }
    warn_of_left_out(files, lists, &shared);
    Ok(shared)
}

fn warn_of_left_out(files: &[File], lists: &[Vec<String>], shared: &[String]) {
    let shared: HashSet<_> = shared.iter().collect();
    for (file, list) in files.iter().zip(lists) {
        let others: Vec<_> = list.iter().filter(|name| !shared.contains(name)).collect();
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
}
