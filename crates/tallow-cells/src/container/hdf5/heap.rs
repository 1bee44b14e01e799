//! The global heap, which holds strings of any length. A dataset has only references to it, and the
//! library follows none that we have decoded.

use std::collections::HashMap;

use tallow_files::StoredFile;

use super::{Hdf5, read_within};

/// A reference is a length (`u32`), a collection's address (`u64`) and an object's number (`u32`).
const REFERENCE_BYTES: usize = 16;
/// Of a collection, and of each object in it. Both end in a length (`u64`).
const HEADER_BYTES: usize = 16;

pub(super) struct Heap {
    /// What addresses count from. `None` if they or lengths have other than the usual 8 bytes.
    base: Option<u64>,
}

struct Collection {
    address: u64,
    objects: HashMap<u32, Vec<u8>>,
}

impl Heap {
    pub(super) fn of(file: &Hdf5) -> Self {
        let superblock = file.file.superblock();
        let is_usual = [superblock.offset_size, superblock.length_size] == [8, 8];
        Self { base: is_usual.then(|| superblock.base_address.get()) }
    }

    pub(super) fn strings(
        &self,
        file: &StoredFile,
        references: &[u8],
    ) -> Result<Vec<String>, String> {
        let base = self.base.ok_or("compressed strings are read only with addresses of 8 bytes")?;
        let mut last = None::<Collection>;
        let string = |reference: &[u8; REFERENCE_BYTES]| {
            let fields = u128::from_le_bytes(*reference);
            let length = fields as u32 as usize;
            let address = base.saturating_add((fields >> 32) as u64);
            if length == 0 {
                return Ok(String::new());
            }
            let collection = match last.take().filter(|last| last.address == address) {
                Some(same) => last.insert(same),
                None => last.insert(Collection::read(file, address)?),
            };
            let object = collection.objects.get(&((fields >> 96) as u32));
            let bytes =
                object.and_then(|bytes| bytes.get(..length)).ok_or_else(|| damaged(address))?;
            Ok(String::from_utf8_lossy(bytes).into_owned())
        };
        references.as_chunks().0.iter().map(string).collect()
    }
}

impl Collection {
    fn read(file: &StoredFile, address: u64) -> Result<Self, String> {
        let header = read_within(file, address, HEADER_BYTES as u64)?;
        let length = length_in(&header).filter(|_| header.starts_with(b"GCOL\x01"));
        let bytes = read_within(file, address, length.ok_or_else(|| damaged(address))?)?;
        let mut rest = bytes.get(HEADER_BYTES..).unwrap_or_default();
        let mut objects = HashMap::new();
        // Object 0 is the free space at the end.
        while let Some(header) = rest.split_off(..HEADER_BYTES)
            && let number @ 1.. = u16::from_le_bytes([header[0], header[1]])
        {
            let object = length_in(header).and_then(|length| rest.get(..length as usize));
            let object = object.ok_or_else(|| damaged(address))?;
            objects.insert(number.into(), object.into());
            rest = rest.get(object.len().next_multiple_of(8)..).unwrap_or_default();
        }
        Ok(Self { address, objects })
    }
}

fn length_in(header: &[u8]) -> Option<u64> {
    header.last_chunk().copied().map(u64::from_le_bytes)
}

fn damaged(address: u64) -> String {
    format!("the heap of strings at byte {address} is damaged")
}
