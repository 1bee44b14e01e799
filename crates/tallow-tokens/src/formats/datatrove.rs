//! datatrove's `.ds`, whose side files `.metadata`, `.index` and `.loss` are each optional.

use std::path::Path;

use tallow_files::StoredFile;

use super::array::Array;
use super::{Contents, Documents, Format, Ids, is_there, refuse_other_kinds, with_suffix};
use crate::blob::{Blob, MapBudget};
use crate::{Dtype, Error};

pub(super) fn open(
    file: StoredFile,
    head: &[u8],
    dtype: Option<Dtype>,
    budget: &MapBudget,
) -> Result<Contents, Error> {
    let path = file.path().to_owned();
    let side_file = |suffix| Some(with_suffix(&path, suffix)).filter(|side| is_there(side));
    // A worker that got no document leaves an empty file.
    if !head.is_empty() {
        refuse_other_kinds(&path, head)?;
    }
    let metadata = side_file(".metadata").map(|side| Metadata::read(&side)).transpose()?;
    let dtype = metadata.as_ref().and_then(|metadata| metadata.dtype).or(dtype);
    let dtype = dtype.ok_or_else(|| Error::NeedsDtype { path: path.clone() })?;
    let array = Array::whole(Blob::new(file, budget), dtype)?;

    let agree = |suffix: &str, stated: u64| match array.tokens() {
        tokens if tokens == stated => Ok(()),
        tokens => Err(Error::invalid(
            &path,
            format!("it holds {tokens} tokens of {dtype}, but its {suffix} file counts {stated}"),
        )),
    };
    metadata.map_or(Ok(()), |metadata| agree(".metadata", metadata.tokens))?;
    let index = side_file(".index").map(|side| Index::open(&side, budget)).transpose()?;
    index.as_ref().map_or(Ok(()), |index| agree(".index", index.tokens()?))?;
    let loss = side_file(".loss").map(|side| Blob::open(&side, budget)).transpose()?;
    loss.as_ref().map_or(Ok(()), |loss| agree(".loss", loss.size()))?;

    let documents = index.map(|index| Box::new(index) as Box<dyn Documents>);
    Ok(Contents { documents, loss, ..Contents::of(Format::Datatrove, array) })
}

struct Metadata {
    /// Early versions name the tokenizer alone.
    dtype: Option<Dtype>,
    tokens: u64,
}

impl Metadata {
    fn read(path: &Path) -> Result<Self, Error> {
        let lines = tallow_files::read_lines(path)?;
        let [tokenizer, count, ..] = &lines[..] else {
            return Err(Error::invalid(
                path,
                "expected `tokenizer|bytes`, and the count on line 2",
            ));
        };
        let dtype = match tokenizer.rsplit_once('|').map(|(_, bytes)| bytes.trim()) {
            None => None,
            Some("2") => Some(Dtype::U16),
            Some("4") => Some(Dtype::U32),
            Some(_) => return Err(Error::invalid(path, "line 1 should end in |2 or |4")),
        };
        let tokens =
            count.parse().map_err(|_| Error::invalid(path, "line 2 is no count of tokens"))?;
        Ok(Self { dtype, tokens })
    }
}

/// Each document's end, in tokens.
#[derive(Debug)]
struct Index {
    blob: Blob,
    fingerprint: u64,
}

impl Index {
    fn open(path: &Path, budget: &MapBudget) -> Result<Self, Error> {
        let blob = Blob::open(path, budget)?;
        if !blob.size().is_multiple_of(8) {
            return Err(blob.invalid("it is cut short within its last entry"));
        }
        Ok(Self { fingerprint: blob.fingerprint()?, blob })
    }

    fn tokens(&self) -> Result<u64, Error> {
        self.count().checked_sub(1).map_or(Ok(0), |last| self.end(last))
    }
}

impl Documents for Index {
    fn path(&self) -> &Path {
        self.blob.path()
    }

    fn count(&self) -> u64 {
        self.blob.size() / 8
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    fn end(&self, document: u64) -> Result<u64, Error> {
        self.blob.array(8 * document).map(u64::from_le_bytes)
    }
}
