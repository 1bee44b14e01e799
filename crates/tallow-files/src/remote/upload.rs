use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use object_store::{ObjectStore, ObjectStoreExt, WriteMultipart};
use tokio::sync::mpsc::{Receiver, channel};

use super::fault::{Fault, at};
use super::location::Location;
use super::lookup::forget;
use super::service::Service;
use super::shared::Shared;
use crate::{Error, PathContext, StoredFile, check_url};

/// A longer file goes in parts of this size, or larger ones if there would be too many.
const PART_BYTES: u64 = 16 << 20;
const MOST_PARTS: u64 = 9_000;
const PARTS_AT_ONCE: usize = 4;

pub(crate) fn upload(file: &StoredFile, url: &Path) -> Result<(), Error> {
    let (shared, location) = writable(url)?;
    let bucket = at(url, "write", shared.bucket(&location))?;
    let store = at(url, "write", shared.wait_for(async move { bucket.store_for_upload().await }))?;
    let part_bytes = PART_BYTES.max(file.size().div_ceil(MOST_PARTS));
    let (parts, receiver) = channel(1);
    let sending = shared.runtime.spawn(send(store, location, receiver, file.size(), part_bytes));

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
    store: Arc<dyn ObjectStore>,
    location: Location,
    mut parts: Receiver<Bytes>,
    size: u64,
    part_bytes: u64,
) -> Result<(), Fault> {
    let fault = |error| Fault::of(&error, location.service);
    let cut = || Fault::lasting(ErrorKind::UnexpectedEof, "its source ended early");
    if size <= part_bytes {
        let whole = parts.recv().await.ok_or_else(cut)?;
        return store.put(&location.key, whole.into()).await.map(drop).map_err(fault);
    }
    let upload = store.put_multipart(&location.key).await.map_err(fault)?;
    let mut upload = WriteMultipart::new_with_chunk_size(upload, part_bytes as usize);
    for _ in 0..size.div_ceil(part_bytes) {
        let room = upload.wait_for_capacity(PARTS_AT_ONCE).await.map_err(fault);
        match room.and(parts.recv().await.ok_or_else(cut)) {
            Ok(part) => upload.put(part),
            Err(fault) => {
                let _ = upload.abort().await;
                return Err(fault);
            }
        }
    }
    upload.finish().await.map(drop).map_err(fault)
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
        return at(url, "write", Err(Fault::lasting(ErrorKind::Unsupported, "HTTPS is only read")));
    }
    Ok((at(url, "write", Shared::get())?, location))
}
