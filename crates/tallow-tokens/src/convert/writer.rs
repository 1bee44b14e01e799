//! Writes Megatron's `.bin` and `.idx`, with one sequence for each document.
//!
//! If some tokens are no labels, `.bin.loss` has a byte for each token, as datatrove's `.loss` does.

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use tallow_files::{AtomicFile, FileSet, PathContext, has_extension};

use crate::formats::megatron;
use crate::{Dtype, Error};

/// What [`convert`](crate::convert) wrote.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Converted {
    /// The ids.
    pub tokens: u64,
    /// One for each row, empty ones included.
    pub documents: u64,
    /// The narrowest of `u16`, `i32` and `i64` that holds every id, or for text the whole vocabulary.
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

/// Of the types that Megatron reads.
pub(super) fn narrowest_dtype(highest_id: i64) -> Dtype {
    match highest_id {
        ..=0xffff => Dtype::U16,
        0x1_0000..=0x7fff_ffff => Dtype::I32,
        _ => Dtype::I64,
    }
}

/// Where the files go, locked against a second writer.
pub(super) struct Destination {
    set: FileSet,
    /// Of the index, the loss mask and the ids.
    names: [String; 3],
}

impl Destination {
    /// Fails if it holds files of another format.
    pub(super) fn claim(prefix: &Path) -> Result<Self, Error> {
        if prefix.as_os_str().as_encoded_bytes().ends_with(b"/") || prefix.file_name().is_none() {
            let cause = "a prefix needs a name after its folder, as in data/web";
            return Err(Error::invalid(prefix, cause));
        }
        let is_whole_name = has_extension(prefix, &["bin", "idx"]);
        let prefix = if is_whole_name { prefix.with_extension("") } else { prefix.into() };
        let name = prefix.file_name().and_then(OsStr::to_str);
        let name = name.ok_or_else(|| Error::invalid(&prefix, "a prefix's name must be UTF-8"))?;
        let names = megatron::converted_names(name);
        let set = FileSet::begin(&prefix.with_file_name(""), name, &names)?;

        let paths = names.each_ref().map(|name| prefix.with_file_name(name));
        if let Some(taken) = paths.iter().rfind(|path| path.exists())
            && !megatron::is_index(&paths[0])
        {
            let cause =
                "it is not of Megatron's format, and would be replaced; choose another prefix";
            return Err(Error::invalid(taken, cause));
        }
        Ok(Self { set, names })
    }

    /// Puts what a [finished](MegatronWriter::finish) writer has written in place.
    pub(super) fn commit(self) -> Result<(), Error> {
        Ok(self.set.commit()?)
    }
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
    pub(super) fn create(destination: &Destination, dtype: Dtype) -> Result<Self, Error> {
        let staging = destination.set.staging();
        let [index_path, loss_path, bin_path] =
            destination.names.each_ref().map(|name| staging.join(name));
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
        // This has the highest bit of any id, and unlike a search it becomes vector code.
        let all_bits = ids.iter().fold(0, |bits, &id| bits | id);
        if u32::try_from(all_bits).is_err()
            && let Some(position) = ids.iter().position(|&id| u32::try_from(id).is_err())
        {
            let cause = format!("{} at position {position} is no id", ids[position]);
            return Err(Refusal::Row(cause));
        }
        let needed = narrowest_dtype(all_bits);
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

    pub(super) fn finish(self) -> Result<Converted, Error> {
        let mut index = AtomicFile::create(&self.index_path)?;
        self.write_index(&mut index).at(&self.index_path, "write")?;
        for file in [index, self.bin].into_iter().chain(self.loss) {
            file.commit()?;
        }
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
