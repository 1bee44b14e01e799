//! What is at each URL. A place is looked at once, so all readers of a run agree on its version.

use std::collections::{BTreeMap, HashSet};
use std::io::ErrorKind;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use super::bucket::Version;
use super::location::{Location, Service};
use super::{Fault, Shared, at, lock};
use crate::file_list::{self, FILE_LIST};
use crate::{Entry, Error, check_url};

/// Its keys are paths, so they sort as a folder's files do, and a final slash makes no difference.
#[derive(Default)]
pub(super) struct Catalog {
    /// `None` for one that a list names, until it is asked for.
    files: BTreeMap<PathBuf, Option<Version>>,
    /// Everything at and below these is in `files`.
    complete: HashSet<PathBuf>,
}

enum Known {
    File(Option<Version>),
    Folder,
    Nothing,
}

impl Catalog {
    /// `None` if nobody has looked.
    fn known(&self, url: &Path) -> Option<Known> {
        let is_complete = url.ancestors().any(|place| self.complete.contains(place));
        // Some tools mark a folder with an empty object of its name.
        if is_complete && self.below(url).next().is_some() {
            return Some(Known::Folder);
        }
        self.files.get(url).cloned().map(Known::File).or(is_complete.then_some(Known::Nothing))
    }

    fn below(&self, url: &Path) -> impl Iterator<Item = &PathBuf> {
        let later = self.files.range::<Path, _>((Bound::Excluded(url), Bound::Unbounded));
        later.map(|(file, _)| file).take_while(move |file| file.starts_with(url))
    }

    /// The version that was seen first stays.
    fn add(&mut self, url: PathBuf, version: Option<Version>) {
        let known = self.files.entry(url).or_default();
        *known = known.take().or(version);
    }
}

pub(crate) fn entry(url: &Path) -> Result<Entry, Error> {
    Ok(version_at(url)?.map_or(Entry::Folder, |version| Entry::File(version.size)))
}

/// `None` for a folder.
pub(super) fn version_at(url: &Path) -> Result<Option<Version>, Error> {
    check_url(url)?;
    let shared = at(url, "open", Shared::get())?;
    let location = at(url, "open", Location::of(url))?;
    at(url, "open", shared.bucket(&location).and_then(|bucket| bucket.check_not_given_up()))?;
    loop {
        let known = lock(&shared.catalog).known(url);
        match known {
            Some(Known::File(Some(version))) => return Ok(Some(version)),
            Some(Known::Folder) => return Ok(None),
            Some(Known::Nothing) => return at(url, "open", Err(nothing(location.service))),
            Some(Known::File(None)) => at(url, "open", look_at_file(shared, url, &location))?,
            None if location.service == Service::Web => look_on_web(shared, url, &location)?,
            None => at(url, "open", look_in_bucket(shared, url, &location))?,
        }
    }
}

/// At any depth, sorted.
pub(crate) fn files_under(url: &Path) -> Result<Vec<PathBuf>, Error> {
    if version_at(url)?.is_some() {
        let cause = format!(
            "it is one file; over HTTPS a folder needs the {FILE_LIST} of `tallow list-files`"
        );
        return at(url, "list", Err(Fault::lasting(ErrorKind::NotADirectory, cause)));
    }
    let catalog = lock(&at(url, "list", Shared::get())?.catalog);
    Ok(catalog.below(url).filter(|file| catalog.below(file).next().is_none()).cloned().collect())
}

pub(crate) fn forget(url: &Path) {
    let Ok(shared) = Shared::get() else { return };
    let mut catalog = lock(&shared.catalog);
    catalog.files.retain(|file, _| !file.starts_with(url));
    catalog.complete.retain(|place| !place.starts_with(url) && !url.starts_with(place));
}

fn nothing(service: Service) -> Fault {
    let text = match service {
        Service::Web => format!(
            "there is no such file, or it is not public; HTTPS has no listing, so a folder needs the {FILE_LIST} of `tallow list-files`"
        ),
        _ => "the bucket has no object of that name, and none below that prefix".into(),
    };
    Fault::lasting(ErrorKind::NotFound, text)
}

fn look_at_file(shared: &Shared, url: &Path, location: &Location) -> Result<(), Fault> {
    let bucket = shared.bucket(location)?;
    let key = location.key.clone();
    let version = shared.wait_for(async move { bucket.head(&key).await })?;
    lock(&shared.catalog).add(url.into(), Some(version));
    Ok(())
}

fn look_in_bucket(shared: &Shared, url: &Path, location: &Location) -> Result<(), Fault> {
    let size =
        || lock(&shared.catalog).files.get(url).cloned().flatten().map(|version| version.size);
    if location.key.parts().next().is_some() {
        match look_at_file(shared, url, location) {
            Ok(()) if size() != Some(0) => return Ok(()),
            Err(fault) if fault.kind == ErrorKind::TimedOut => return Err(fault),
            // A reply to HEAD has no body, so it is the listing's that says what is wrong.
            _ => {}
        }
    }
    let bucket = shared.bucket(location)?;
    let prefix = location.key.clone();
    let objects = shared.wait_for(async move { bucket.list(&prefix).await })?;
    let mut catalog = lock(&shared.catalog);
    for object in objects {
        catalog.add(location.url_of(&object.location), Some(Version::from(&object)));
    }
    catalog.complete.insert(url.into());
    Ok(())
}

fn look_on_web(shared: &Shared, url: &Path, location: &Location) -> Result<(), Error> {
    let is_there = |url: &Path, location: &Location| match look_at_file(shared, url, location) {
        // Hosts that front a bucket say "forbidden" for what is missing.
        Err(fault) if matches!(fault.kind, ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
            Ok(false)
        }
        outcome => at(url, "open", outcome.map(|()| true)),
    };
    let list = url.join(FILE_LIST);
    if location.key.parts().next().is_some() && is_there(url, location)? {
        return Ok(());
    }
    if !is_there(&list, &at(url, "open", Location::of(&list))?)? {
        return at(url, "open", Err(nothing(Service::Web)));
    }
    let files = file_list::read(&list)?;
    let mut catalog = lock(&shared.catalog);
    files.into_iter().for_each(|file| catalog.add(file, None));
    catalog.complete.insert(url.into());
    Ok(())
}
