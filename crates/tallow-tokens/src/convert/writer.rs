//! Writes Megatron's `.bin` and `.idx`, with one sequence for each document.
//!
//! If some tokens are no labels, `.bin.loss` has a byte for each token, as datatrove's `.loss` does.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use tallow_files::{AtomicFile, PathContext, has_extension};

use crate::formats::megatron;
use crate::names::with_suffix;
use crate::{Dtype, Error};

/// What [`convert`](crate::convert) wrote.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Converted {
    /// The ids.
    pub tokens: u64,
    /// One for each row, empty ones included.
    pub documents: u64,
    /// The narrowest of `u16`, `i32` and `i64` that holds every id.
    pub dtype: Dtype,
    /// The ids that no mask keeps from being labels.
    pub loss_tokens: u64,
}

/// Why a document was not taken.
pub(super) enum Refusal {
    Needs(Dtype),
    /// Something is wrong with it.
    Row(String),
    Failed(Error),
}

pub(super) struct MegatronWriter {
    bin_path: PathBuf,
    index_path: PathBuf,
    loss_path: PathBuf,
    bin: AtomicFile,
    /// It is begun at the first token that is no label.
    loss: Option<AtomicFile>,
    dtype: Dtype,
    lengths: Vec<i32>,
    loss_tokens: u64,
}

impl MegatronWriter {
    pub(super) fn create(prefix: &Path, dtype: Dtype) -> Result<Self, Error> {
        if prefix.as_os_str().as_encoded_bytes().ends_with(b"/") || prefix.file_name().is_none() {
            return Err(Error::invalid(
                prefix,
                "a prefix needs a name after its folder, as in data/web",
            ));
        }
        let is_whole_name = has_extension(prefix, &["bin", "idx"]);
        let prefix = if is_whole_name { prefix.with_extension("") } else { prefix.into() };
        let bin_path = with_suffix(&prefix, ".bin");
        let index_path = with_suffix(&prefix, ".idx");
        let loss_path = with_suffix(&bin_path, ".loss");
        tallow_files::check_local(&bin_path)?;
        if let Some(taken) =
            [&index_path, &bin_path, &loss_path].into_iter().find(|path| path.exists())
            && !megatron::is_index(&index_path)
        {
            let cause =
                "it is not of Megatron's format, and would be replaced; choose another prefix";
            return Err(Error::invalid(taken, cause));
        }
        let bin = AtomicFile::create(&bin_path)?;
        Ok(Self {
            bin_path,
            index_path,
            loss_path,
            bin,
            loss: None,
            dtype,
            lengths: Vec::new(),
            loss_tokens: 0,
        })
    }

    /// `counts` is 1 for each id that counts as a label, and 0 for the others.
    pub(super) fn add(&mut self, ids: &[i64], counts: &[u8]) -> Result<(), Refusal> {
        if let Some(position) = ids.iter().position(|&id| u32::try_from(id).is_err()) {
            let cause = format!("{} at position {position} is no id", ids[position]);
            return Err(Refusal::Row(cause));
        }
        let needed = match ids.iter().copied().max().unwrap_or(0) {
            ..=0xffff => Dtype::U16,
            0x1_0000..=0x7fff_ffff => Dtype::I32,
            _ => Dtype::I64,
        };
        if needed.bytes() > self.dtype.bytes() {
            return Err(Refusal::Needs(needed));
        }
        let too_long = |_| Refusal::Row("it has more ids than the index can count".into());
        self.lengths.push(ids.len().try_into().map_err(too_long)?);
        let bytes: Vec<u8> = match self.dtype {
            Dtype::U16 => ids.iter().flat_map(|&id| (id as u16).to_le_bytes()).collect(),
            Dtype::I32 => ids.iter().flat_map(|&id| (id as i32).to_le_bytes()).collect(),
            _ => ids.iter().flat_map(|id| id.to_le_bytes()).collect(),
        };
        self.write(&bytes, counts).map_err(Refusal::Failed)
    }

    fn write(&mut self, ids: &[u8], counts: &[u8]) -> Result<(), Error> {
        self.bin.write_all(ids).at(&self.bin_path, "write")?;
        if self.loss.is_none() && counts.contains(&0) {
            let mut loss = AtomicFile::create(&self.loss_path)?;
            let mut so_far = io::repeat(1).take(self.loss_tokens);
            io::copy(&mut so_far, &mut loss).at(&self.loss_path, "write")?;
            self.loss = Some(loss);
        }
        if let Some(loss) = &mut self.loss {
            loss.write_all(counts).at(&self.loss_path, "write")?;
        }
        self.loss_tokens += counts.iter().map(|&count| u64::from(count)).sum::<u64>();
        Ok(())
    }

    /// The ids go first and come last, so a crash leaves an index without ids, which every reader
    /// refuses. It never leaves ids beside another's index or mask, or with none.
    pub(super) fn commit(mut self) -> Result<Converted, Error> {
        let mut index = AtomicFile::create(&self.index_path)?;
        self.write_index(&mut index).at(&self.index_path, "write")?;
        self.bin.flush().at(&self.bin_path, "write")?;
        if let Some(loss) = &mut self.loss {
            loss.flush().at(&self.loss_path, "write")?;
        }
        if let Ok(earlier) = fs::canonicalize(&self.bin_path) {
            fs::remove_file(earlier).at(&self.bin_path, "replace")?;
        }
        index.commit()?;
        match self.loss {
            Some(loss) => loss.commit()?,
            None if self.loss_path.symlink_metadata().is_ok() => {
                fs::remove_file(&self.loss_path).at(&self.loss_path, "remove")?;
            }
            None => {}
        }
        self.bin.commit()?;
        let tokens = self.lengths.iter().map(|&length| length as u64).sum();
        let documents = self.lengths.len() as u64;
        Ok(Converted { tokens, documents, dtype: self.dtype, loss_tokens: self.loss_tokens })
    }

    fn write_index(&self, index: &mut AtomicFile) -> io::Result<()> {
        let documents = self.lengths.len() as u64;
        let codes = megatron::DTYPES.into_iter().filter(|&(_, dtype)| dtype == self.dtype);
        index.write_all(&megatron::MAGIC)?;
        index.write_all(&megatron::VERSION.to_le_bytes())?;
        index.write_all(&Vec::from_iter(codes.map(|(code, _)| code)))?;
        index.write_all(&documents.to_le_bytes())?;
        index.write_all(&(documents + 1).to_le_bytes())?;
        for length in &self.lengths {
            index.write_all(&length.to_le_bytes())?;
        }
        let mut offset = 0u64;
        for &length in &self.lengths {
            index.write_all(&offset.to_le_bytes())?;
            offset += length as u64 * self.dtype.bytes();
        }
        for sequence in 0..=documents {
            index.write_all(&sequence.to_le_bytes())?;
        }
        index.flush()
    }
}
