//! Finds out what is at a URL, from the catalog or else from the server.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::bucket::Version;
use super::catalog::Known;
use super::fault::{Fault, at};
use super::location::Location;
use super::lock::lock;
use super::object::Object;
use super::service::Service;
use super::shared::Shared;
use crate::encoding::{MAX_TEXT_BYTES, decode_text};
use crate::file_list::{self, FILE_LIST};
use crate::{Error, PathContext, check_url};

pub(crate) fn open(url: &Path) -> Result<Object, Error> {
    let found = "a folder".into();
    let folder = Error::WrongKind { path: url.into(), expected: "a file".into(), found };
    Object::new(url, version_at(url)?.ok_or(folder)?)
}

/// `None` for a folder.
pub(crate) fn file_size(url: &Path) -> Result<Option<u64>, Error> {
    Ok(version_at(url)?.map(|version| version.size))
}

/// `None` for a folder.
fn version_at(url: &Path) -> Result<Option<Version>, Error> {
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
            "there is no such file, or it is not public (Hugging Face takes HF_TOKEN); HTTPS has no listing, so a folder needs the {FILE_LIST} of `tallow list-files`"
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
            // A reply to HEAD has no body, so the reply to the listing below will say what is
            // wrong.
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
    let files = read_file_list(&list)?;
    let mut catalog = lock(&shared.catalog);
    for file in files {
        catalog.add(file, None);
    }
    catalog.complete.insert(url.into());
    Ok(())
}

/// The paths that a web folder's list of files names.
fn read_file_list(list: &Path) -> Result<Vec<PathBuf>, Error> {
    let object = open(list)?;
    if object.size() > MAX_TEXT_BYTES {
        return Err(Error::TooLarge { path: list.into(), limit_bytes: MAX_TEXT_BYTES });
    }
    let mut bytes = vec![0; object.size() as usize];
    object.read_at(0, &mut bytes).at(list, "read")?;
    file_list::parse(list, &decode_text(list, &bytes)?)
}
