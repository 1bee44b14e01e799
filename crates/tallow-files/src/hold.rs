use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::StoredFile;
use crate::remote::Piece;
use crate::traffic::READ_BYTES;

/// Bytes of files that will be read for a while, such as a block of the block order.
///
/// Those from object storage stay in memory until this is dropped, and no longer. A local file's
/// are left to the page cache.
#[derive(Default)]
pub struct Hold(Vec<Arc<Piece>>);

impl Hold {
    /// Asks for these bytes too, without waiting for them.
    pub fn add(&mut self, file: &StoredFile, bytes: Range<u64>) {
        match file.object() {
            Some(object) => self.0.extend(object.hold(bytes)),
            None => file.will_read(bytes),
        }
    }

    /// These bytes of the file, if they lie within one held piece that has arrived.
    pub fn get(&self, file: &StoredFile, bytes: Range<u64>) -> Option<&[u8]> {
        file.object()?.among(&self.0, bytes)
    }

    /// As [`get`](Self::get), in place of a read: the bytes count as [read](crate::Traffic).
    pub fn read(&self, file: &StoredFile, bytes: Range<u64>) -> Option<&[u8]> {
        let held = self.get(file, bytes)?;
        READ_BYTES.fetch_add(held.len() as u64, Ordering::Relaxed);
        Some(held)
    }
}

impl fmt::Debug for Hold {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Hold").field("pieces", &self.0.len()).finish()
    }
}
