//! Writes Megatron's `.bin` and `.idx`, with one sequence for each document.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tallow_files::{AtomicFile, PathContext, has_extension};

use super::Converted;
use crate::formats::{megatron, with_suffix};
use crate::{Dtype, Error};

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
    bin: AtomicFile,
    dtype: Dtype,
    lengths: Vec<i32>,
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
        tallow_files::check_local(&bin_path)?;
        if let Some(taken) = [&index_path, &bin_path].into_iter().find(|path| path.exists())
            && !megatron::is_index(&index_path)
        {
            let cause =
                "it is not of Megatron's format, and would be replaced; choose another prefix";
            return Err(Error::invalid(taken, cause));
        }
        let bin = AtomicFile::create(&bin_path)?;
        Ok(Self { bin_path, index_path, bin, dtype, lengths: Vec::new() })
    }

    pub(super) fn add(&mut self, ids: &[i64]) -> Result<(), Refusal> {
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
        let written = self.bin.write_all(&bytes).at(&self.bin_path, "write");
        written.map_err(|error| Refusal::Failed(error.into()))
    }

    /// A crash between the two renames leaves an index alone, which every reader refuses. It never
    /// leaves ids beside another's index, or with none.
    pub(super) fn commit(mut self) -> Result<Converted, Error> {
        let mut index = AtomicFile::create(&self.index_path)?;
        self.write_index(&mut index).at(&self.index_path, "write")?;
        self.bin.flush().at(&self.bin_path, "write")?;
        if let Ok(earlier) = fs::canonicalize(&self.bin_path) {
            fs::remove_file(earlier).at(&self.bin_path, "replace")?;
        }
        index.commit()?;
        self.bin.commit()?;
        let tokens = self.lengths.iter().map(|&length| length as u64).sum();
        Ok(Converted { tokens, documents: self.lengths.len() as u64, dtype: self.dtype })
    }

    fn write_index(&self, index: &mut AtomicFile) -> io::Result<()> {
        let documents = self.lengths.len() as u64;
        let codes = megatron::DTYPES.into_iter().filter(|&(_, dtype)| dtype == self.dtype);
        index.write_all(&megatron::MAGIC)?;
        index.write_all(&megatron::VERSION.to_le_bytes())?;
        index.write_all(&Vec::from_iter(codes.map(|(code, _)| code)))?;
        index.write_all(&documents.to_le_bytes())?;
        index.write_all(&(documents + 1).to_le_bytes())?;
        self.lengths.iter().try_for_each(|length| index.write_all(&length.to_le_bytes()))?;
        let mut offset = 0u64;
        for &length in &self.lengths {
            index.write_all(&offset.to_le_bytes())?;
            offset += length as u64 * self.dtype.bytes();
        }
        (0..=documents).try_for_each(|sequence| index.write_all(&sequence.to_le_bytes()))?;
        index.flush()
    }
}
