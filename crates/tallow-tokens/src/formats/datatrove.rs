//! datatrove's `.ds`, whose side files `.metadata`, `.index` and `.loss` are each optional.

use std::path::Path;

use tallow_files::StoredFile;

use super::array::Array;
use super::bare;
use super::contents::{Contents, Documents, Format, Ids};
use crate::blob::{Blob, MapBudget};
use crate::names::{is_there, with_suffix};
use crate::{Dtype, Error, TokenConfig};

/// Its `.loss` is opened with the masks of other formats.
pub(super) fn open(
    file: StoredFile,
    head: &[u8],
    config: &TokenConfig,
    budget: &MapBudget,
) -> Result<Contents, Error> {
    let path = file.path().to_owned();
    // A worker that got no document leaves an empty file.
    if !head.is_empty() {
        bare::refuse_other_kinds(&path, head)?;
    }
    let metadata_path = with_suffix(&path, ".metadata");
    let metadata =
        if is_there(&metadata_path)? { Some(Metadata::read(&metadata_path)?) } else { None };
    let dtype = match metadata {
        Some(Metadata { dtype: Some(stated), .. }) => stated,
        _ => bare::configured_dtype(&path, head, config)?,
    };
    let array = Array::whole(Blob::new(file, budget), dtype)?;
    if let Some(metadata) = metadata {
        check_count(&array, ".metadata", metadata.tokens)?;
    }
    let index_path = with_suffix(&path, ".index");
    if !is_there(&index_path)? {
        return Ok(Contents::of(Format::Datatrove, array));
    }
    let index = Index::open(&index_path, budget)?;
    check_count(&array, ".index", index.tokens()?)?;
    Ok(Contents::of(Format::Datatrove, array).with_documents(index))
}

fn check_count(array: &Array, side_file: &str, stated: u64) -> Result<(), Error> {
    if array.tokens() == stated {
        return Ok(());
    }
    let cause = format!(
        "it holds {} tokens of {}, but its {side_file} file counts {stated}",
        array.tokens(),
        array.dtype()
    );
    Err(Error::invalid(array.path(), cause))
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
        let blob = Blob::index(StoredFile::among_many(path)?, budget);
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
    fn check_unchanged(&self) -> Result<(), Error> {
        self.blob.check_unchanged()
    }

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
