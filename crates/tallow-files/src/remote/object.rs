use std::fmt;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use xxhash_rust::xxh3::xxh3_128;

use super::bucket::Version;
use super::buffer::Buffer;
use super::disk::{Identity, PAGE_BYTES};
use super::fault::{Fault, at};
use super::location::Location;
use super::lock::lock;
use super::memory::{Keeper, Piece};
use super::shared::Shared;
use crate::Error;
use crate::traffic::READ_BYTES;

/// A long read asks for this much at a time, so that it holds no second copy of itself.
const LONGEST_READ_BYTES: usize = 64 << 20;

/// One version of an object. Any other is never read in its place.
#[derive(Clone)]
pub(crate) struct Object(Arc<Pinned>);

struct Pinned {
    opened_in: &'static Shared,
    location: Location,
    version: Version,
    identity: Identity,
}

impl Object {
    pub(super) fn new(url: &Path, version: Version) -> Result<Self, Error> {
        let location = at(url, "open", Location::of(url))?;
        let Version { size, tag } = &version;
        let opened_in = at(url, "open", Shared::get())?;
        // If the server states no version, what an earlier process cached may be stale. So this
        // process's start time becomes part of the identity.
        let reader = (!version.is_stated()).then_some(opened_in.started);
        let name = format!("{}/{} {size} {tag} {reader:?}", location.root, location.key);
        let identity = Identity { hash: xxh3_128(name.as_bytes()), size: *size };
        Ok(Self(Arc::new(Pinned { opened_in, location, version, identity })))
    }

    pub(crate) fn size(&self) -> u64 {
        self.0.version.size
    }

    pub(crate) fn will_read(&self, bytes: Range<u64>) {
        // A failure is met again by the read.
        let _ = self.pieces(bytes, Keeper::Memory);
    }

    pub(crate) fn hold(&self, bytes: Range<u64>) -> Vec<Arc<Piece>> {
        let mut pieces = self.pieces(bytes.clone(), Keeper::Caller).unwrap_or_default();
        pieces.retain(|piece| !piece.only_borders(&bytes));
        pieces
    }

    /// Bytes that have arrived in one of these pieces.
    pub(crate) fn among<'a>(
        &self,
        pieces: &'a [Arc<Piece>],
        bytes: Range<u64>,
    ) -> Option<&'a [u8]> {
        let mut own = pieces.iter().filter(|piece| piece.object == self.0.identity.hash);
        own.find_map(|piece| piece.arrived(bytes.clone()))
    }

    pub(crate) fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if offset.saturating_add(buffer.len() as u64) > self.size() && !buffer.is_empty() {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        READ_BYTES.fetch_add(buffer.len() as u64, Ordering::Relaxed);
        if self.read_if_arrived(offset, buffer).is_some() {
            return Ok(());
        }
        let mut next = offset;
        for mut rest in buffer.chunks_mut(LONGEST_READ_BYTES) {
            for piece in self.pieces(next..next + rest.len() as u64, Keeper::Memory)? {
                let bytes = piece.outcome.wait().as_ref().map_err(Fault::clone)?;
                let length =
                    io::Write::write(&mut rest, &bytes[(next - piece.bytes.start) as usize..])?;
                next += length as u64;
            }
        }
        Ok(())
    }

    /// Most reads are of a row within a piece that was asked for long before.
    fn read_if_arrived(&self, offset: u64, buffer: &mut [u8]) -> Option<()> {
        // In a forked process the lock may be held for ever.
        let piece =
            self.0.opened_in.memory.try_lock().ok()?.holding(self.0.identity.hash, offset)?;
        buffer.copy_from_slice(piece.arrived(offset..offset + buffer.len() as u64)?);
        Some(())
    }

    /// The pieces that cover `bytes`. It starts to load any that are not already in memory or
    /// loading.
    fn pieces(&self, bytes: Range<u64>, keeper: Keeper) -> Result<Vec<Arc<Piece>>, Fault> {
        let end = bytes.end.min(self.size());
        if bytes.start >= end {
            return Ok(Vec::new());
        }
        let pages = bytes.start - bytes.start % PAGE_BYTES
            ..end.next_multiple_of(PAGE_BYTES).min(self.size());
        let shared = Shared::get()?;
        Ok(lock(&shared.memory).cover(self.0.identity.hash, pages, keeper, |piece| {
            let loading = shared.runtime.spawn(self.clone().load(shared, piece.bytes.clone()));
            let piece = Arc::clone(piece);
            shared.runtime.spawn(async move {
                let _ = piece.outcome.set(loading.await.unwrap_or_else(|_| Err(Fault::panicked())));
            });
        }))
    }

    /// Loads whole pages. One request fetches from the first to the last page that the disk lacks.
    /// Pages are written to the disk before anyone reads them, so a process that ends has cached
    /// all that it used.
    async fn load(self, shared: &'static Shared, pages: Range<u64>) -> Result<Buffer, Fault> {
        let _turn = shared.turns.acquire().await;
        let identity = self.0.identity;
        let wanted = pages.clone();
        let Some((mut cached, lacking)) =
            on_disk(move || cached(shared, identity, wanted)).await??
        else {
            return self.fetch(shared, pages).await;
        };
        let Some(lacking) = lacking else { return Ok(cached) };
        let fetched = self.fetch(shared, lacking.clone()).await?;
        cached[(lacking.start - pages.start) as usize..][..fetched.len()].copy_from_slice(&fetched);
        Ok(cached)
    }

    async fn fetch(&self, shared: &'static Shared, pages: Range<u64>) -> Result<Buffer, Fault> {
        let Pinned { location, version, identity, .. } = &*self.0;
        let identity = *identity;
        let bucket = shared.bucket(location)?;
        let fetched = bucket.get(&location.key, version, pages.clone(), &shared.buffers).await?;
        on_disk(move || {
            shared.disk.write(identity, pages.start, &fetched);
            fetched
        })
        .await
    }
}

/// Pages from the disk, and the bytes that they lack.
type Cached = (Buffer, Option<Range<u64>>);

/// `None` if the disk has too few pages to be worth a second buffer: a block shares its first and
/// last page with its neighbours.
fn cached(
    shared: &'static Shared,
    object: Identity,
    pages: Range<u64>,
) -> Result<Option<Cached>, Fault> {
    let length = pages.end - pages.start;
    if shared.disk.pages_among(object, pages.clone()) <= 2.min(length / PAGE_BYTES / 8) {
        return Ok(None);
    }
    let mut buffer = shared.buffers.take(length as usize)?;
    let lacking = shared.disk.read(object, pages, &mut buffer);
    Ok(Some((buffer, lacking)))
}

impl fmt::Debug for Object {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Object").field(&self.0.location).field(&self.0.version).finish()
    }
}

async fn on_disk<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Fault> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Fault::panicked())
}
