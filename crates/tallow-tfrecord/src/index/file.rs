//! One file with the indexes of many shards. A table comes first, so only those wanted are read.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

use rayon::prelude::*;
use tallow_files::{AtomicFile, Error, Format, PathContext, StoredFile};

use super::records::{ENTRY_BYTES, Index};
use super::signature::{Signature, Wanted};
use crate::frame;

const FORMAT: Format = Format::new("record index", *b"TLWINDEX", 2);
/// The format's header, followed by the number of shards.
const HEAD_BYTES: usize = Format::HEADER_BYTES + 8;
const ROW_BYTES: usize = 6 * 8;
const MAX_SHARDS: u64 = 1 << 24;

/// What the table says of a shard.
struct Row {
    signature: Signature,
    name: u64,
    records: u64,
    compression: u8,
    checksum: u32,
    /// Where the shard's entries begin in the index file.
    offset: u64,
}

/// What a shard must share with a row.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Matching {
    /// In a file that was made for these shards, which may have been renamed since.
    Signature,
    SignatureAndName,
}

pub(super) struct IndexFile {
    file: StoredFile,
    rows: Vec<Row>,
}

impl IndexFile {
    pub(super) fn open(path: &Path) -> Result<Self, Error> {
        let file = StoredFile::open(path)?;
        let mut head = vec![0; file.size().min(HEAD_BYTES as u64) as usize];
        file.read_at(0, &mut head).at(path, "read")?;
        let version = FORMAT.check_header(path, &head)?;
        let rows = if version == 2 { read_table(&file, &head) } else { None };
        let rows = rows.ok_or_else(|| Error::WrongKind {
            path: path.into(),
            expected: "a record index".into(),
            found: "one that is damaged or cut short".into(),
        })?;
        Ok(Self { file, rows })
    }

    /// Gives an index to each shard that has none. A stored index is passed over if it is damaged or
    /// has a record over the limit: rebuilding it then mends the damage, or reports the record.
    pub(super) fn fill(
        &self,
        shards: &mut [&mut Wanted],
        matching: Matching,
        max_record_bytes: u64,
    ) {
        let by_name: HashMap<_, _> =
            self.rows.iter().map(|row| ((row.signature, row.name), row)).collect();
        let by_signature =
            if matching == Matching::Signature { self.unambiguous(shards) } else { HashMap::new() };
        shards.par_iter_mut().filter(|shard| shard.index.is_none()).for_each(|shard| {
            let row =
                by_name.get(&(shard.signature, shard.name)).or(by_signature.get(&shard.signature));
            shard.index = row.and_then(|row| self.read(row, max_record_bytes));
        });
    }

    /// Shards that differ only between the excerpts must not get each other's index. So a signature
    /// alone decides only if its rows here are all alike, and no fewer than its shards.
    fn unambiguous(&self, shards: &[&mut Wanted]) -> HashMap<Signature, &Row> {
        let mut rows = HashMap::<_, Vec<_>>::new();
        for row in &self.rows {
            rows.entry(row.signature).or_default().push(row);
        }
        rows.retain(|_, rows| rows.iter().all(|row| row.checksum == rows[0].checksum));
        for shard in shards {
            // Each shard uses up one row. A signature whose rows run out is ambiguous.
            if let Some(unused) = rows.get_mut(&shard.signature)
                && unused.pop().is_none()
            {
                rows.remove(&shard.signature);
            }
        }
        let kept = self.rows.iter().filter(|row| rows.contains_key(&row.signature));
        kept.map(|row| (row.signature, row)).collect()
    }

    /// Rewrites the file without the shards of this signature, if it has any.
    pub(super) fn remove(&self, signature: Signature) -> Result<(), Error> {
        if self.rows.iter().all(|row| row.signature != signature) {
            return Ok(());
        }
        let others = self.rows.iter().filter(|row| row.signature != signature);
        let others: Vec<_> =
            others.filter_map(|row| Some((row, self.read(row, u64::MAX)?))).collect();
        write_rows(
            self.file.path(),
            others.iter().map(|(row, index)| (row.signature, row.name, index)),
        )
    }

    fn read(&self, row: &Row, max_record_bytes: u64) -> Option<Index> {
        let mut entries = vec![[0; ENTRY_BYTES]; row.records as usize];
        self.file.read_at(row.offset, entries.as_flattened_mut()).ok()?;
        if frame::checksum(entries.as_flattened()) != row.checksum {
            return None;
        }
        Index::from_stored(row.compression, entries, row.signature.size, max_record_bytes)
    }
}

/// `None` unless the table is sound, and its entries fill the rest of the file.
fn read_table(file: &StoredFile, head: &[u8]) -> Option<Vec<Row>> {
    let shards = u64::from_le_bytes(head.get(Format::HEADER_BYTES..)?.try_into().ok()?);
    if shards > MAX_SHARDS.min(file.size() / ROW_BYTES as u64) {
        return None;
    }
    let mut bytes = vec![0; HEAD_BYTES + shards as usize * ROW_BYTES + 4];
    file.read_at(0, &mut bytes).ok()?;
    let (table, checksum) = bytes.split_last_chunk()?;
    let mut offset = bytes.len() as u64;
    let mut rows = Vec::new();
    for row in table[HEAD_BYTES..].chunks(ROW_BYTES) {
        let [size, excerpts, name, records, compression, checksum] =
            row.as_chunks().0.first_chunk()?.map(u64::from_le_bytes);
        rows.push(Row {
            signature: Signature { size, excerpts },
            name,
            records,
            compression: compression.try_into().ok()?,
            checksum: checksum.try_into().ok()?,
            offset,
        });
        offset = offset.checked_add(records.checked_mul(ENTRY_BYTES as u64)?)?;
    }
    (offset == file.size() && frame::checksum(table).to_le_bytes() == *checksum).then_some(rows)
}

/// Fails if `path` holds something else.
pub(super) fn check_replaceable(path: &Path) -> Result<(), Error> {
    FORMAT.check_replaceable(path)
}

/// Writes an index file for those of the shards that have an index.
pub(super) fn write<'a>(
    path: &Path,
    shards: impl Iterator<Item = &'a Wanted> + Clone,
) -> Result<(), Error> {
    write_rows(
        path,
        shards.filter_map(|shard| Some((shard.signature, shard.name, shard.index.as_ref()?))),
    )
}

fn write_rows<'a>(
    path: &Path,
    shards: impl Iterator<Item = (Signature, u64, &'a Index)> + Clone,
) -> Result<(), Error> {
    let mut table = FORMAT.header().to_vec();
    table.extend((shards.clone().count() as u64).to_le_bytes());
    for (Signature { size, excerpts }, name, index) in shards.clone() {
        let checksum = frame::checksum(index.stored()).into();
        let row = [size, excerpts, name, index.records(), index.compression as u64, checksum];
        table.extend(row.map(u64::to_le_bytes).as_flattened());
    }
    table.extend(frame::checksum(&table).to_le_bytes());
    let mut file = AtomicFile::create(path)?;
    file.write_all(&table).at(path, "write")?;
    for (_, _, index) in shards {
        file.write_all(index.stored()).at(path, "write")?;
    }
    file.commit()
}
