//! An open file. Only its header is in memory, and a tensor is read when it is asked for.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use candle_core::safetensors::Load;
use candle_core::{DType, Device, Tensor};
use safetensors::tensor::{Metadata, TensorInfo, TensorView};
use serde_json::Value;
use tallow_files::{Bytes, PathContext, StoredFile};

use super::format::{Checksum, MAX_HEADER_BYTES, VERSION, VERSION_KEY, values_key};
use crate::Error;

/// The file begins with the length of its header, in this many bytes.
const LENGTH_BYTES: u64 = 8;
/// A file's checksum is computed in pieces of this size.
const PIECE_BYTES: u64 = 1 << 20;
/// This many pieces are asked for ahead, which keeps object storage busy.
const PIECES_AHEAD: u64 = 16;

#[derive(Debug)]
pub(crate) struct Contents {
    file: StoredFile,
    header: Metadata,
    /// Where the first tensor begins.
    data_start: u64,
}

impl Contents {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        Self::with_header(StoredFile::open(path)?)
    }

    /// Reads the whole file once, and fails unless it has this checksum.
    pub(crate) fn open_verified(path: &Path, expected: Checksum) -> Result<Self, Error> {
        let file = StoredFile::open(path)?;
        verify(&file, expected)?;
        Self::with_header(file)
    }

    fn with_header(file: StoredFile) -> Result<Self, Error> {
        let Some(after_length) = file.size().checked_sub(LENGTH_BYTES) else {
            return Err(unreadable(&file, "it is too short for a safetensors file"));
        };
        let mut length = [0; LENGTH_BYTES as usize];
        file.read_at(0, &mut length).at(file.path(), "read")?;
        let length = u64::from_le_bytes(length);
        if length > after_length.min(MAX_HEADER_BYTES as u64) {
            return Err(unreadable(&file, format!("its header would have {length} bytes")));
        }
        let data_start = LENGTH_BYTES + length;
        let header = serde_json::from_slice::<Metadata>(&read(&file, LENGTH_BYTES..data_start)?)
            .map_err(|cause| unreadable(&file, format!("in its header: {cause}")))?;
        let data_bytes = file.size() - data_start;
        if header.data_len() as u64 != data_bytes {
            let cause = format!("its tensors have {data_bytes} bytes of {}", header.data_len());
            return Err(unreadable(&file, cause));
        }
        Ok(Self { file, header, data_start })
    }

    pub(crate) fn path(&self) -> &Path {
        self.file.path()
    }

    pub(crate) fn damaged(&self, cause: impl ToString) -> Error {
        Error::Damaged { path: self.path().into(), cause: cause.to_string() }
    }

    /// Each tensor's type and shape, by name.
    pub(crate) fn infos(&self) -> BTreeMap<String, &TensorInfo> {
        self.header.tensors().into_iter().collect()
    }

    pub(crate) fn info(&self, name: &str) -> Option<&TensorInfo> {
        self.header.info(name)
    }

    /// On the CPU, in its stored type.
    pub(crate) fn tensor(&self, name: &str) -> Result<Tensor, Error> {
        Ok(self.tensor_with_crc32(name)?.0)
    }

    /// As [`tensor`](Self::tensor), with the checksum of its stored bytes.
    pub(crate) fn tensor_with_crc32(&self, name: &str) -> Result<(Tensor, u32), Error> {
        let info = self.info(name).ok_or_else(|| self.damaged(format!("{name} is missing")))?;
        let (start, end) = info.data_offsets;
        let bytes = read(&self.file, self.data_start + start as u64..self.data_start + end as u64)?;
        let view = TensorView::new(info.dtype, info.shape.clone(), &bytes)
            .map_err(|cause| self.damaged(cause))?;
        let tensor = match DType::try_from(info.dtype) {
            Ok(dtype) if bytes.is_empty() => Tensor::zeros(view.shape(), dtype, &Device::Cpu)?,
            _ => view.load(&Device::Cpu)?,
        };
        Ok((tensor, crc32fast::hash(&bytes)))
    }

    /// Whether Tallow has written it.
    pub(crate) fn is_ours(&self) -> bool {
        self.metadata(VERSION_KEY).is_some()
    }

    /// The values of a state of this kind.
    pub(crate) fn values(&self, kind: &str) -> Result<Value, Error> {
        let version = self.metadata(VERSION_KEY).and_then(|version| version.parse().ok());
        if let Some(found) = version.filter(|&found| found > VERSION) {
            let path = self.path().into();
            let format = "training state";
            return Err(
                tallow_files::Error::NewerVersion { path, format, found, known: VERSION }.into()
            );
        }
        let values = self
            .metadata(values_key(kind))
            .ok_or_else(|| self.damaged(format!("it holds no {kind} state")))?;
        serde_json::from_str(values).map_err(|cause| self.damaged(cause))
    }

    fn metadata(&self, key: &str) -> Option<&String> {
        self.header.metadata().as_ref()?.get(key)
    }
}

fn read(file: &StoredFile, bytes: Range<u64>) -> Result<Bytes, Error> {
    file.will_read(bytes.clone());
    Ok(file.read(bytes).at(file.path(), "read")?)
}

/// Reads the file a piece at a time, and fails unless it has this checksum.
pub(crate) fn verify(file: &StoredFile, expected: Checksum) -> Result<(), Error> {
    let size = file.size();
    if size != expected.bytes {
        return Err(unreadable(file, format!("it has {size} bytes of {}", expected.bytes)));
    }
    let mut buffer = vec![0; PIECE_BYTES as usize];
    let mut crc = crc32fast::Hasher::new();
    for start in (0..size).step_by(buffer.len()) {
        file.will_read(start..size.min(start + PIECES_AHEAD * PIECE_BYTES));
        let piece = &mut buffer[..PIECE_BYTES.min(size - start) as usize];
        file.read_at(start, piece).at(file.path(), "read")?;
        crc.update(piece);
    }
    if crc.finalize() != expected.crc32 {
        return Err(unreadable(file, "checksum mismatch"));
    }
    Ok(())
}

/// Says what the file is instead, if that can be told.
fn unreadable(file: &StoredFile, cause: impl ToString) -> Error {
    const HEAD_BYTES: u64 = 256;
    let head = file.read(0..file.size().min(HEAD_BYTES)).ok();
    // A header's length may look like another format's first bytes, but a brace always follows it.
    let foreign = head.filter(|head| head.get(LENGTH_BYTES as usize) != Some(&b'{'));
    let cause = match foreign.and_then(|head| tallow_files::identify(&head)) {
        Some(kind) => format!("it is {kind}"),
        None => cause.to_string(),
    };
    Error::Damaged { path: file.path().into(), cause }
}
