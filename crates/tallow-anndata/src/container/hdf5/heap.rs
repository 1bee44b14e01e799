//! The global heap, which holds strings of any length. A dataset has only references to it.
//!
//! The heap is read here for two reasons: the HDF5 library cannot follow references that this crate
//! has decompressed, and it takes a read call for each string.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;

use tallow_files::StoredFile;

use super::guard::read_within;

/// A reference is a length (`u32`), a collection's address (`u64`) and an object's number (`u32`).
const REFERENCE_BYTES: usize = 16;
/// The size of a collection's header, and of each object's. Both end in a length (`u64`).
const HEADER_BYTES: usize = 16;

pub(super) struct Heap {
    /// The byte of the file that addresses count from.
    base: u64,
}

struct Collection {
    bytes: Vec<u8>,
    /// Where each object lies in `bytes`, by its number.
    objects: HashMap<u32, Range<usize>>,
}

impl Heap {
    /// `None` if addresses or lengths have other than the usual 8 bytes.
    pub(super) fn of(file: &hdf5_pure::File) -> Option<Self> {
        let superblock = file.superblock();
        let is_usual = [superblock.offset_size, superblock.length_size] == [8, 8];
        is_usual.then(|| Self { base: superblock.base_address.get() })
    }

    /// The strings that some references point to.
    pub(super) fn strings(
        &self,
        file: &StoredFile,
        references: &[u8],
    ) -> Result<Vec<String>, String> {
        let references = references.as_chunks::<REFERENCE_BYTES>().0;
        let mut strings = Vec::with_capacity(references.len());
        let mut collections = HashMap::new();
        // The collections together may not exceed the file's size, or overlapping ones could take
        // any memory.
        let mut unread_bytes = file.size();
        for reference in references {
            let fields = u128::from_le_bytes(*reference);
            let length = fields as u32 as usize;
            let address = self.base.saturating_add((fields >> 32) as u64);
            let number = (fields >> 96) as u32;
            if length == 0 {
                strings.push(String::new());
                continue;
            }
            let collection = match collections.entry(address) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    new.insert(Collection::read(file, address, &mut unread_bytes)?)
                }
            };
            let object = collection.objects.get(&number).ok_or_else(|| damaged(address))?;
            let bytes =
                collection.bytes[object.clone()].get(..length).ok_or_else(|| damaged(address))?;
            strings.push(String::from_utf8_lossy(bytes).into_owned());
        }
        Ok(strings)
    }
}

impl Collection {
    /// Reads the collection at an address, and takes its length off `unread_bytes`.
    fn read(file: &StoredFile, address: u64, unread_bytes: &mut u64) -> Result<Self, String> {
        let header = read_within(file, address, HEADER_BYTES as u64)?;
        let length = length_in(&header);
        if !header.starts_with(b"GCOL\x01") || length > *unread_bytes {
            return Err(damaged(address));
        }
        let bytes = read_within(file, address, length)?;
        *unread_bytes -= length;
        let mut objects = HashMap::new();
        let mut next = HEADER_BYTES;
        while let Some(header) = bytes.get(next..next + HEADER_BYTES) {
            let number = u16::from_le_bytes([header[0], header[1]]);
            // Object 0 is the free space at the end.
            if number == 0 {
                break;
            }
            let first = next + HEADER_BYTES;
            let length = length_in(header) as usize;
            if length > bytes.len() - first {
                return Err(damaged(address));
            }
            objects.insert(number.into(), first..first + length);
            next = first + length.next_multiple_of(8);
        }
        Ok(Self { bytes, objects })
    }
}

/// The length with which a header ends.
fn length_in(header: &[u8]) -> u64 {
    header.last_chunk().copied().map_or(0, u64::from_le_bytes)
}

fn damaged(address: u64) -> String {
    format!("the heap of strings at byte {address} is damaged")
}
