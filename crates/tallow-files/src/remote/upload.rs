use std::io::ErrorKind;
use std::path::Path;

use bytes::Bytes;
use object_store::ObjectStoreExt;
use tokio::sync::mpsc::{Receiver, channel};

use super::client::Client;
use super::fault::{Fault, at};
use super::location::Location;
use super::lookup::{files_under, forget};
use super::multipart::{Multipart, NOTE_PREFIX};
use super::service::Service;
use super::shared::Shared;
use crate::{Error, PathContext, StoredFile, check_url};

/// A longer file goes in parts of this size, or larger ones if there would be too many.
const PART_BYTES: u64 = 16 << 20;
const MOST_PARTS: u64 = 9_000;

pub(crate) fn upload(file: &StoredFile, url: &Path) -> Result<(), Error> {
    let (shared, location) = writable(url)?;
    let bucket = at(url, "write", shared.bucket(&location))?;
    let client =
        at(url, "write", shared.wait_for(async move { bucket.client_for_upload().await }))?;
    let part_bytes = PART_BYTES.max(file.size().div_ceil(MOST_PARTS));
    let (parts, receiver) = channel(1);
    let sending = shared.runtime.spawn(send(client, location, receiver, file.size(), part_bytes));

    let mut read = Ok(());
    for start in (0..file.size().max(1)).step_by(part_bytes as usize) {
        let mut part = vec![0; part_bytes.min(file.size() - start) as usize];
        read = file.read_at(start, &mut part).at(file.path(), "read");
        let parts = parts.clone();
        let hand_over = async move { Ok(parts.send(part.into()).await.is_ok()) };
        if read.is_err() || !at(url, "write", shared.wait_for(hand_over))? {
            break;
        }
    }
    drop(parts);
    let sent = shared.wait_for(async { sending.await.unwrap_or_else(|_| Err(Fault::panicked())) });
    forget(url);
    read.and(at(url, "write", sent))
}

/// The object appears only if `size` bytes come.
async fn send(
    client: Client,
    location: Location,
    mut parts: Receiver<Bytes>,
    size: u64,
    part_bytes: u64,
) -> Result<(), Fault> {
    if size > part_bytes {
        let count = size.div_ceil(part_bytes) as usize;
        return Multipart::new(client, location)?.send(parts, count).await;
    }
    let whole = parts.recv().await.ok_or_else(Fault::source_ended)?;
    let sent = client.store.put(&location.key, whole.into()).await;
    sent.map(drop).map_err(|error| Fault::of(&error, location.service))
}

/// Aborts the uploads into a folder that were killed.
pub(crate) fn remove_unfinished(folder: &Path) -> Result<(), Error> {
    for note in files_under(folder)? {
        let name = note.file_name().and_then(|name| name.to_str()?.strip_prefix(NOTE_PREFIX));
        let Some(name) = name else { continue };
        let (shared, location) = writable(&note.with_file_name(name))?;
        let bucket = at(&note, "remove", shared.bucket(&location))?;
        let aborted = shared.wait_for(async move {
            Multipart::new(bucket.client_for_upload().await?, location)?.abort_earlier().await
        });
        forget(&note);
        at(&note, "remove", aborted)?;
    }
    Ok(())
}

pub(crate) fn remove(url: &Path) -> Result<(), Error> {
    let (shared, location) = writable(url)?;
    let bucket = at(url, "remove", shared.bucket(&location))?;
    let removed = shared.wait_for(async move { bucket.delete(&location.key).await });
    forget(url);
    match removed {
        Err(fault) if fault.kind == ErrorKind::NotFound => Ok(()),
        outcome => at(url, "remove", outcome),
    }
}

fn writable(url: &Path) -> Result<(&'static Shared, Location), Error> {
    check_url(url)?;
    let location = at(url, "write", Location::of(url))?;
    if location.service == Service::Web {
        return at(url, "write", Err(Fault::only_read()));
    }
    Ok((at(url, "write", Shared::get())?, location))
}
