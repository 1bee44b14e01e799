//! Megatron's `.bin` and `.idx`.
//!
//! After its header the index has each sequence's length in tokens, each sequence's offset in
//! bytes, and the sequence at which each document begins, with the number of sequences last.

use std::path::Path;

use tallow_files::StoredFile;

use super::array::Array;
use super::{Contents, Documents, Format};
use crate::blob::{Blob, MapBudget};
use crate::{Dtype, Error};

pub(crate) const MAGIC: [u8; 9] = *b"MMIDIDX\0\0";
pub(crate) const VERSION: u64 = 1;
/// Codes 6 and 7 are floats.
pub(crate) const DTYPES: [(u8, Dtype); 6] = [
    (1, Dtype::U8),
    (2, Dtype::I8),
    (3, Dtype::I16),
    (4, Dtype::I32),
    (5, Dtype::I64),
    (8, Dtype::U16),
];
const HEADER_BYTES: u64 = 34;

pub(super) fn open(file: StoredFile, index: &Path, budget: &MapBudget) -> Result<Contents, Error> {
    let index = Index::open(index, budget)?;
    let stated = index.byte_after(index.sequences)?;
    if stated != file.size() {
        let cause = format!(
            "it has {} bytes, but {} accounts for {stated}: one is cut short, or they are no pair",
            file.size(),
            index.path().display()
        );
        return Err(Error::invalid(file.path(), cause));
    }
    let array = Array::whole(Blob::new(file, budget), index.dtype)?;
    Ok(Contents { documents: Some(Box::new(index)), ..Contents::of(Format::Megatron, array) })
}

pub(crate) fn is_index(path: &Path) -> bool {
    let head = tallow_files::FileStream::open(path).ok().and_then(|mut file| file.head(9).ok());
    head.is_some_and(|head| head == MAGIC)
}

#[derive(Debug)]
struct Index {
    blob: Blob,
    dtype: Dtype,
    sequences: u64,
    documents: u64,
    fingerprint: u64,
}

impl Index {
    fn open(path: &Path, budget: &MapBudget) -> Result<Self, Error> {
        let blob = Blob::open(path, budget)?;
        let dtype = dtype_in_header(&blob)?;
        let sequences = u64::from_le_bytes(blob.array(18)?);
        let starts = u64::from_le_bytes(blob.array(26)?);
        let needed = u128::from(HEADER_BYTES) + 12 * u128::from(sequences) + 8 * u128::from(starts);
        let with_modes = needed + u128::from(sequences);
        if starts == 0 || ![needed, with_modes].contains(&blob.size().into()) {
            return Err(blob.invalid(format!(
                "{sequences} sequences and {starts} document starts make {needed} bytes, but it has {}",
                blob.size()
            )));
        }
        let fingerprint = blob.fingerprint()?;
        let index = Self { blob, dtype, sequences, documents: starts - 1, fingerprint };
        if index.first_sequence(0)? != 0 || index.first_sequence(index.documents)? != sequences {
            return Err(index.blob.invalid("its documents do not cover its sequences"));
        }
        index.border(0)?;
        Ok(index)
    }

    fn first_sequence(&self, document: u64) -> Result<u64, Error> {
        let at = HEADER_BYTES + 12 * self.sequences + 8 * document;
        match u64::from_le_bytes(self.blob.array(at)?) {
            sequence if sequence <= self.sequences => Ok(sequence),
            sequence => Err(self.blob.invalid(format!(
                "document {document} begins at sequence {sequence}, but there are {}",
                self.sequences
            ))),
        }
    }

    fn offset(&self, sequence: u64) -> Result<u64, Error> {
        self.blob.array(HEADER_BYTES + 4 * self.sequences + 8 * sequence).map(u64::from_le_bytes)
    }

    /// Where the first so many sequences end, by the offset and the length of the last.
    fn byte_after(&self, sequences: u64) -> Result<u64, Error> {
        let Some(last) = sequences.checked_sub(1) else { return Ok(0) };
        let length = u32::from_le_bytes(self.blob.array(HEADER_BYTES + 4 * last)?);
        Ok(self.offset(last)?.saturating_add(u64::from(length) * self.dtype.bytes()))
    }

    /// Where a sequence begins, which must be where the one before it ends.
    fn border(&self, sequence: u64) -> Result<u64, Error> {
        let end = self.byte_after(sequence)?;
        let start = if sequence < self.sequences { self.offset(sequence)? } else { end };
        if start != end {
            return Err(self.blob.invalid(format!(
                "sequence {sequence} begins at byte {start}, but those before it end at byte {end}"
            )));
        }
        Ok(start)
    }
}

fn dtype_in_header(blob: &Blob) -> Result<Dtype, Error> {
    let head = blob.bytes(0..blob.size().min(256))?;
    if !head.starts_with(&MAGIC) {
        let found = tallow_files::identify(&head).unwrap_or("another kind of file");
        return Err(blob.invalid(format!("expected Megatron's index, found {found}")));
    }
    let version = u64::from_le_bytes(blob.array(9)?);
    if version != VERSION {
        return Err(blob.invalid(format!("version {version} of Megatron's index is unknown")));
    }
    let [code] = blob.array(17)?;
    let known = DTYPES.into_iter().find(|&(known, _)| known == code);
    let no_integer = || blob.invalid(format!("its type code {code} is of no integer"));
    known.map(|(_, dtype)| dtype).ok_or_else(no_integer)
}

impl Documents for Index {
    fn path(&self) -> &Path {
        self.blob.path()
    }

    fn count(&self) -> u64 {
        self.documents
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    fn end(&self, document: u64) -> Result<u64, Error> {
        Ok(self.border(self.first_sequence(document + 1)?)? / self.dtype.bytes())
    }

    fn verify(&self) -> Result<(), Error> {
        (0..self.sequences).try_for_each(|sequence| self.border(sequence).map(drop))
    }
}
