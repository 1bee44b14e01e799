//! The global heap, which holds strings of any length. A dataset has only references to it.
//!
//! The library follows none that we have decoded, and takes a read call for each of the others.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;

use tallow_files::StoredFile;

use super::{Hdf5, read_within};

/// A reference is a length (`u32`), a collection's address (`u64`) and an object's number (`u32`).
const REFERENCE_BYTES: usize = 16;
/// Of a collection, and of each object in it. Both end in a length (`u64`).
const HEADER_BYTES: usize = 16;

pub(super) struct Heap {
    /// What addresses count from.
    base: u64,
}

struct Collection {
    bytes: Vec<u8>,
    /// By number.
    objects: HashMap<u32, Range<usize>>,
}

impl Heap {
    /// `None` if addresses or lengths have other than the usual 8 bytes.
    pub(super) fn of(file: &Hdf5) -> Option<Self> {
        let superblock = file.file.superblock();
        let is_usual = [superblock.offset_size, superblock.length_size] == [8, 8];
        is_usual.then(|| Self { base: superblock.base_address.get() })
    }

    pub(super) fn strings(
        &self,
        file: &StoredFile,
        references: &[u8],
    ) -> Result<Vec<String>, String> {
        let mut collections = HashMap::new();
        // Collections that overlap could otherwise take any memory.
        let mut unread_bytes = file.size();
        let string = |reference: &[u8; REFERENCE_BYTES]| {
            let fields = u128::from_le_bytes(*reference);
            let length = fields as u32 as usize;
            let address = self.base.saturating_add((fields >> 32) as u64);
            let collection = match collections.entry(address) {
                _ if length == 0 => return Ok(String::new()),
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    new.insert(Collection::read(file, address, &mut unread_bytes)?)
                }
            };
            let object = collection.objects.get(&((fields >> 96) as u32));
            let bytes = object.and_then(|object| collection.bytes[object.clone()].get(..length));
            Ok(String::from_utf8_lossy(bytes.ok_or_else(|| damaged(address))?).into_owned())
        };
        references.as_chunks().0.iter().map(string).collect()
    }
}

impl Collection {
    fn read(file: &StoredFile, address: u64, unread_bytes: &mut u64) -> Result<Self, String> {
        let header = read_within(file, address, HEADER_BYTES as u64)?;
        let length = length_in(&header)
            .filter(|length| header.starts_with(b"GCOL\x01") && length <= unread_bytes);
        let bytes = read_within(file, address, length.ok_or_else(|| damaged(address))?)?;
        *unread_bytes -= bytes.len() as u64;
        let mut objects = HashMap::new();
        let mut next = HEADER_BYTES;
        // Object 0 is the free space at the end.
        while let Some(header) = bytes.get(next..next + HEADER_BYTES)
            && let number @ 1.. = u16::from_le_bytes([header[0], header[1]])
        {
            let first = next + HEADER_BYTES;
            let length = length_in(header).filter(|&length| length <= (bytes.len() - first) as u64);
            let length = length.ok_or_else(|| damaged(address))? as usize;
            objects.insert(number.into(), first..first + length);
            next = first + length.next_multiple_of(8);
        }
        Ok(Self { bytes, objects })
    }
}

fn length_in(header: &[u8]) -> Option<u64> {
    header.last_chunk().copied().map(u64::from_le_bytes)
}

fn damaged(address: u64) -> String {
    format!("the heap of strings at byte {address} is damaged")
}
