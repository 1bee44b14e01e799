//! What is at each URL. A place is looked at once, so all readers of a run agree on its version.

use std::collections::{BTreeMap, HashSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};

use super::bucket::Version;

/// Its keys are paths, so they sort as a folder's files do, and a final slash makes no difference.
#[derive(Default)]
pub(super) struct Catalog {
    /// The version is `None` for a file that a `tallow.files` names, until the server is asked for
    /// it.
    pub(super) files: BTreeMap<PathBuf, Option<Version>>,
    /// Everything at and below these is in `files`.
    pub(super) complete: HashSet<PathBuf>,
}

pub(super) enum Known {
    File(Option<Version>),
    Folder,
    Nothing,
}

impl Catalog {
    /// `None` if nobody has looked.
    pub(super) fn known(&self, url: &Path) -> Option<Known> {
        let is_complete = url.ancestors().any(|place| self.complete.contains(place));
        // Some tools mark a folder with an empty object of its name.
        if is_complete && self.below(url).next().is_some() {
            return Some(Known::Folder);
        }
        match self.files.get(url) {
            Some(version) => Some(Known::File(version.clone())),
            None if is_complete => Some(Known::Nothing),
            None => None,
        }
    }

    pub(super) fn below(&self, url: &Path) -> impl Iterator<Item = &PathBuf> {
        let later = self.files.range::<Path, _>((Bound::Excluded(url), Bound::Unbounded));
        later.map(|(file, _)| file).take_while(move |file| file.starts_with(url))
    }

    /// The version that was seen first stays.
    pub(super) fn add(&mut self, url: PathBuf, version: Option<Version>) {
        let known = self.files.entry(url).or_default();
        if known.is_none() {
            *known = version;
        }
    }
}
