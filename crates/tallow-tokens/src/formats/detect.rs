//! Which format a file has. It is bare only if nothing in it or beside it says otherwise.

use std::path::{Path, PathBuf};

use tallow_files::{PathContext, StoredFile, has_extension};

use super::contents::Contents;
use super::mask_file::MaskFile;
use super::{bare, datatrove, litdata, litgpt, llmc, megatron, npy};
use crate::blob::{MapBudget, ask_for_excerpts};
use crate::mask::MaskKind;
use crate::names::{is_there, needs_conversion, stem};
use crate::{Error, TokenConfig};

/// Enough for every header, and for ids to show their width.
const HEAD_BYTES: u64 = 1024;

/// A token file that is not open yet, with what its neighbours say of it.
#[derive(Clone, Debug)]
pub(crate) struct Found {
    pub(crate) path: PathBuf,
    pub(crate) beside: Beside,
    pub(crate) masks: Vec<(PathBuf, MaskKind)>,
}

#[derive(Clone, Debug)]
pub(crate) enum Beside {
    /// At most side files that share its name, which its format looks for.
    Nothing,
    /// The file is Megatron's index, and these are the pieces of its `.bin`, in order.
    Pieces(Vec<PathBuf>),
    /// litData's index lists the file.
    Listed(litdata::Chunk),
}

impl Found {
    pub(crate) fn new(path: PathBuf, beside: Beside) -> Self {
        Self { path, beside, masks: Vec::new() }
    }
}

impl AsRef<Path> for Found {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

/// `None` for TFRecord, whose files are opened together.
pub(crate) fn open(
    found: &Found,
    config: &TokenConfig,
    budget: &MapBudget,
) -> Result<Option<Contents>, Error> {
    let contents = match &found.beside {
        Beside::Nothing => open_by_content(&found.path, config, budget)?,
        Beside::Pieces(pieces) => Some(megatron::open_pieces(pieces, &found.path, budget)?),
        Beside::Listed(chunk) => Some(litdata::open(&found.path, chunk, budget)?),
    };
    let Some(mut contents) = contents else { return Ok(None) };
    for (path, kind) in &found.masks {
        let mask = MaskFile::open(path, *kind, &*contents.ids, budget)?;
        contents.masks.push(Box::new(mask));
    }
    Ok(Some(contents))
}

fn open_by_content(
    path: &Path,
    config: &TokenConfig,
    budget: &MapBudget,
) -> Result<Option<Contents>, Error> {
    let file = StoredFile::among_many(path)?;
    if has_extension(path, &["bin", "ds", "npy"]) {
        ask_for_excerpts(&file);
    }
    let index = path.with_extension("idx");
    if has_extension(path, &["bin"]) && is_there(&index)? {
        return megatron::open(file, &index, budget).map(Some);
    }
    let head = file.read(0..file.size().min(HEAD_BYTES)).at(path, "read")?;
    let is_table = head.starts_with(b"PAR1\x15") || head.starts_with(b"ARROW1");
    let contents = if has_extension(path, &["ds"]) {
        datatrove::open(file, &head, config, budget)?
    } else if head.starts_with(npy::MAGIC) {
        npy::open(file, budget)?
    } else if llmc::is_header(&head) {
        llmc::open(file, budget)?
    } else if head.starts_with(litgpt::MAGIC) {
        litgpt::open(file, budget)?
    } else if is_table || needs_conversion(path) {
        return Err(Error::NeedsConversion { path: path.into() });
    } else if tallow_tfrecord::is_shard(path) {
        return Ok(None);
    } else {
        bare::refuse_other_kinds(path, &head)?;
        refuse_if_index_is_lost(path)?;
        bare::open(file, &head, config, budget)?
    };
    Ok(Some(contents))
}

/// Megatron and litData name their files in ways of their own, and never write one without an index.
fn refuse_if_index_is_lost(path: &Path) -> Result<(), Error> {
    if !has_extension(path, &["bin"]) {
        return Ok(());
    }
    let stem = stem(path);
    let whole = megatron::piece_of(path).map_or(stem.as_str().into(), |(whole, _)| whole);
    let is_pythia_s = whole == "document" && whole != stem;
    let is_megatron_s = whole.ends_with("_document") || whole.ends_with("_text_sentence");
    let (tool, index) = if is_megatron_s || is_pythia_s {
        ("Megatron", format!("{whole}.idx"))
    } else if litdata::is_named_as_chunk(path) {
        ("litData", litdata::INDEX.into())
    } else {
        return Ok(());
    };
    let cause = format!(
        "it is named as {tool}'s files are, but {index} does not describe it, and only that knows \
         its type and documents; restore the index, or rename the file if it is bare ids"
    );
    Err(Error::invalid(path, cause))
}
