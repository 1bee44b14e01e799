//! An upload in parts.
//!
//! The parts of one that was killed are charged for, and no listing of objects shows them. So while
//! it lasts, a hidden note beside the object holds its id, by which a later job can abort it.

use std::io::ErrorKind;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::multipart::MultipartStore;
use object_store::path::Path as Key;
use object_store::{MultipartId, ObjectStore, ObjectStoreExt};
use tokio::sync::mpsc::Receiver;

use super::client::Client;
use super::fault::Fault;
use super::location::Location;
use super::service::Service;

/// A note's name is this, and then the object's.
pub(super) const NOTE_PREFIX: &str = ".tallow-upload-";
const MAX_NOTE_BYTES: u64 = 4096;
const PARTS_AT_ONCE: usize = 4;

pub(super) struct Multipart {
    store: Arc<dyn ObjectStore>,
    parts: Arc<dyn MultipartStore>,
    service: Service,
    key: Key,
    note: Key,
}

impl Multipart {
    pub(super) fn new(client: Client, location: Location) -> Result<Self, Fault> {
        let Location { service, key, .. } = location;
        let name = key.filename().unwrap_or_default();
        let folder = key.as_ref().strip_suffix(name).unwrap_or_default();
        let note = Key::parse(format!("{folder}{NOTE_PREFIX}{name}"));
        let note = note.map_err(|cause| Fault::lasting(ErrorKind::InvalidInput, cause))?;
        let parts = client.parts.ok_or_else(Fault::only_read)?;
        Ok(Self { store: client.store, parts, service, key, note })
    }

    /// The object appears only if `count` parts come.
    pub(super) async fn send(&self, parts: Receiver<Bytes>, count: usize) -> Result<(), Fault> {
        // A key that may only write can neither read nor remove a note, and must still upload.
        let _ = self.abort_earlier().await;
        let id =
            self.parts.create_multipart(&self.key).await.map_err(|error| self.fault(&error))?;
        let _ = self.store.put(&self.note, id.clone().into()).await;
        let sent = self.send_parts(&id, parts, count).await;
        if sent.is_ok() || self.parts.abort_multipart(&self.key, &id).await.is_ok() {
            let _ = self.store.delete(&self.note).await;
        }
        sent
    }

    async fn send_parts(
        &self,
        id: &MultipartId,
        mut parts: Receiver<Bytes>,
        count: usize,
    ) -> Result<(), Fault> {
        let arriving = stream::poll_fn(|context| parts.poll_recv(context)).enumerate();
        let sending =
            arriving.map(|(number, part)| self.parts.put_part(&self.key, id, number, part.into()));
        let sent = sending.buffered(PARTS_AT_ONCE).try_collect::<Vec<_>>().await;
        let sent = sent.map_err(|error| self.fault(&error))?;
        if sent.len() != count {
            return Err(Fault::source_ended());
        }
        let completed = self.parts.complete_multipart(&self.key, id, sent).await;
        completed.map(drop).map_err(|error| self.fault(&error))
    }

    /// Aborts the upload that the note names, and removes the note.
    pub(super) async fn abort_earlier(&self) -> Result<(), Fault> {
        let note = self.store.get(&self.note).await.map_err(|error| self.fault(&error))?;
        if note.meta.size <= MAX_NOTE_BYTES {
            let id = note.bytes().await.map_err(|error| self.fault(&error))?;
            let id = String::from_utf8_lossy(&id).into_owned();
            let aborted = self.parts.abort_multipart(&self.key, &id).await;
            match aborted.map_err(|error| self.fault(&error)) {
                // Not found means that it was completed, or that a rule of the bucket has removed it.
                Err(fault) if fault.kind != ErrorKind::NotFound => return Err(fault),
                _ => {}
            }
        }
        self.store.delete(&self.note).await.map_err(|error| self.fault(&error))
    }

    fn fault(&self, error: &object_store::Error) -> Fault {
        Fault::of(error, self.service)
    }
}
