//! Megatron's `.bin` and `.idx`, and fairseq's, from which they come.
//!
//! After its header the index has each sequence's length in tokens, and each sequence's offset in
//! bytes. Megatron's goes on with the sequence at which each document begins, and the number of
//! sequences last. Its header is longer by the count of those.

use std::path::{Path, PathBuf};

use tallow_files::{FileSet, StoredFile, has_extension, is_url};

use super::array::Array;
use super::contents::{Contents, Documents, Format};
use super::pieces::Pieces;
use crate::blob::{Blob, MapBudget};
use crate::names::{is_number, stem};
use crate::{Dtype, Error};

pub(crate) const MAGIC: [u8; 9] = *b"MMIDIDX\0\0";
pub(crate) const VERSION: u64 = 1;
/// Codes 6 and 7 are floats. Only fairseq writes the last two.
pub(crate) const DTYPES: [(u8, Dtype); 8] = [
    (1, Dtype::U8),
    (2, Dtype::I8),
    (3, Dtype::I16),
    (4, Dtype::I32),
    (5, Dtype::I64),
    (8, Dtype::U16),
    (9, Dtype::U32),
    (10, Dtype::U64),
];
const FAIRSEQ_HEADER_BYTES: u64 = 26;
const MEGATRON_HEADER_BYTES: u64 = 34;

pub(super) fn open(file: StoredFile, index: &Path, budget: &MapBudget) -> Result<Contents, Error> {
    let index = Index::open(index, budget)?;
    index.check_size(file.path(), "it has", file.size())?;
    let array = Array::whole(Blob::new(file, budget), index.dtype)?;
    Ok(Contents::of(index.format, array).with_documents(index))
}

pub(super) fn open_pieces(
    paths: &[PathBuf],
    index: &Path,
    budget: &MapBudget,
) -> Result<Contents, Error> {
    let index = Index::open(index, budget)?;
    let pieces = Pieces::open(paths, index.dtype, budget)?;
    let subject = format!("it and the other pieces, {} in all, have", paths.len());
    index.check_size(&paths[0], &subject, pieces.bytes())?;
    Ok(Contents::of(index.format, pieces).with_documents(index))
}

/// The entries of the [`FileSet`](tallow_files::FileSet) that `convert` writes for a prefix's name.
pub(crate) fn converted_names(name: &str) -> [String; 3] {
    ["idx", "bin.loss", "bin"].map(|extension| format!("{name}.{extension}"))
}

/// If a `convert` to this `.bin` was killed after its commit, moves its files into place. Says
/// whether it was.
pub(crate) fn finish_convert(bin: &Path) -> Result<bool, Error> {
    let Some(folder) = bin.parent().filter(|_| !is_url(bin)) else { return Ok(false) };
    let name = stem(bin);
    Ok(FileSet::finish_moves(folder, &name, &converted_names(&name))?)
}

/// For a name like `WHOLE-00003-of-00020.bin`: the stem of the whole, and the piece's number.
pub(crate) fn piece_of(path: &Path) -> Option<(String, u64)> {
    if !has_extension(path, &["bin"]) {
        return None;
    }
    let stem = stem(path);
    let (rest, total) = stem.rsplit_once("-of-")?;
    let (whole, number) = rest.rsplit_once('-')?;
    let number = number.parse().ok()?;
    is_number(total).then(|| (whole.into(), number))
}

pub(crate) fn is_index(path: &Path) -> bool {
    let head = tallow_files::FileStream::open(path).ok().and_then(|mut file| file.head(9).ok());
    head.is_some_and(|head| head == MAGIC)
}

#[derive(Debug)]
struct Index {
    blob: Blob,
    /// Megatron or fairseq.
    format: Format,
    dtype: Dtype,
    sequences: u64,
    documents: u64,
    fingerprint: u64,
}

impl Index {
    fn open(path: &Path, budget: &MapBudget) -> Result<Self, Error> {
        let blob = Blob::index(StoredFile::among_many(path)?, budget);
        check_magic_and_version(&blob)?;
        let dtype = dtype_at(&blob, 17)?;
        let sequences = u64::from_le_bytes(blob.array(18)?);
        let fairseq_bytes = u128::from(FAIRSEQ_HEADER_BYTES) + 12 * u128::from(sequences);
        let (format, documents) = if fairseq_bytes == u128::from(blob.size()) {
            (Format::Fairseq, sequences)
        } else {
            (Format::Megatron, documents_in_header(&blob, sequences)?)
        };
        let fingerprint = blob.fingerprint()?;
        let index = Self { blob, format, dtype, sequences, documents, fingerprint };
        if index.first_sequence(0)? != 0 || index.first_sequence(index.documents)? != sequences {
            return Err(index.blob.invalid("its documents do not cover its sequences"));
        }
        index.border(0)?;
        Ok(index)
    }

    /// `subject` begins the error's sentence about the data.
    fn check_size(&self, data: &Path, subject: &str, bytes: u64) -> Result<(), Error> {
        let stated = self.byte_after(self.sequences)?;
        if stated == bytes {
            return Ok(());
        }
        let cause = format!(
            "{subject} {bytes} bytes, but {} accounts for {stated}: one is cut short, or they are no pair",
            self.path().display()
        );
        Err(Error::invalid(data, cause))
    }

    /// Where the sequences' lengths begin.
    fn header_bytes(&self) -> u64 {
        if self.format == Format::Fairseq { FAIRSEQ_HEADER_BYTES } else { MEGATRON_HEADER_BYTES }
    }

    fn first_sequence(&self, document: u64) -> Result<u64, Error> {
        if self.format == Format::Fairseq {
            return Ok(document);
        }
        let sequence = self.stored_start(document)?;
        if sequence > self.sequences {
            return Err(self.blob.invalid(format!(
                "document {document} begins at sequence {sequence}, but there are {}",
                self.sequences
            )));
        }
        if sequence != document && (1..self.documents).contains(&document) {
            self.check_between_neighbours(document, sequence)?;
        }
        Ok(sequence)
    }

    fn stored_start(&self, document: u64) -> Result<u64, Error> {
        let at = MEGATRON_HEADER_BYTES + 12 * self.sequences + 8 * document;
        self.blob.array(at).map(u64::from_le_bytes)
    }

    /// The index has no checksum, but its documents begin in order. Most often each is one sequence,
    /// and then a lone exception is damage too.
    fn check_between_neighbours(&self, document: u64, sequence: u64) -> Result<(), Error> {
        let before = self.stored_start(document - 1)?;
        let after = self.stored_start(document + 1)?;
        let is_lone_exception =
            self.documents == self.sequences && before == document - 1 && after == document + 1;
        if (before..=after).contains(&sequence) && !is_lone_exception {
            return Ok(());
        }
        Err(self.blob.invalid(format!(
            "it is damaged: document {document} begins at sequence {sequence}, and its neighbours at \
             {before} and {after}"
        )))
    }

    fn offset(&self, sequence: u64) -> Result<u64, Error> {
        let at = self.header_bytes() + 4 * self.sequences + 8 * sequence;
        let offset = i64::from_le_bytes(self.blob.array(at)?);
        u64::try_from(offset).map_err(|_| {
            self.blob.invalid(format!(
                "sequence {sequence} has the negative offset {offset}: its writer's sum of 32 bits \
                 overflowed, or it is damaged; write the index again"
            ))
        })
    }

    /// Where the first so many sequences end, by the offset and the length of the last.
    fn byte_after(&self, sequences: u64) -> Result<u64, Error> {
        let Some(last) = sequences.checked_sub(1) else { return Ok(0) };
        let length = u32::from_le_bytes(self.blob.array(self.header_bytes() + 4 * last)?);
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

fn check_magic_and_version(blob: &Blob) -> Result<(), Error> {
    let head = blob.bytes(0..blob.size().min(256))?;
    if !head.starts_with(&MAGIC) {
        let found = tallow_files::identify(&head).unwrap_or("another kind of file");
        return Err(blob.invalid(format!("expected Megatron's index, found {found}")));
    }
    let version = u64::from_le_bytes(blob.array(9)?);
    if version != VERSION {
        return Err(blob.invalid(format!("version {version} of Megatron's index is unknown")));
    }
    Ok(())
}

fn documents_in_header(blob: &Blob, sequences: u64) -> Result<u64, Error> {
    let starts = u64::from_le_bytes(blob.array(26)?);
    let needed =
        u128::from(MEGATRON_HEADER_BYTES) + 12 * u128::from(sequences) + 8 * u128::from(starts);
    // A multimodal index ends in a byte for each sequence.
    let with_modes = needed + u128::from(sequences);
    if starts == 0 || ![needed, with_modes].contains(&blob.size().into()) {
        return Err(blob.invalid(format!(
            "{sequences} sequences and {starts} document starts make {needed} bytes, but it has {}",
            blob.size()
        )));
    }
    Ok(starts - 1)
}

/// The type whose code is at a byte of a header.
pub(super) fn dtype_at(blob: &Blob, byte: u64) -> Result<Dtype, Error> {
    let [code] = blob.array(byte)?;
    let known = DTYPES.into_iter().find(|&(known, _)| known == code);
    let no_integer = || blob.invalid(format!("its type code {code} is of no integer"));
    known.map(|(_, dtype)| dtype).ok_or_else(no_integer)
}

impl Documents for Index {
    fn check_unchanged(&self) -> Result<(), Error> {
        self.blob.check_unchanged()
    }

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
