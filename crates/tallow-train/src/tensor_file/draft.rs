use std::io::Write;
use std::path::Path;

use candle_core::{Device, Tensor};
use safetensors::View;
use serde_json::{Value, json};
use tallow_files::{AtomicFile, PathContext};

use super::format::{Checksum, MAX_HEADER_BYTES, Named, VERSION, VERSION_KEY, values_key};
use crate::Error;
use crate::moments::{KIND, MASTER};

/// A tensor is written in pieces of this many numbers.
const PIECE_NUMBERS: usize = 1 << 20;

/// A file that is still to be written.
pub(crate) struct Draft {
    tensors: Vec<(String, Tensor)>,
    metadata: Value,
}

impl Draft {
    pub(crate) fn of_weights(vars: Named) -> Self {
        Self::of_tensors(vars.into_iter().map(|(name, var)| (name, var.detach())))
    }

    pub(crate) fn of_tensors(tensors: impl IntoIterator<Item = (String, Tensor)>) -> Self {
        let tensors = tensors.into_iter().collect();
        // Python's `transformers` refuses a file whose metadata has no format.
        Self { tensors, metadata: json!({"format": "pt", VERSION_KEY: "1"}) }
    }

    pub(crate) fn of_state(kind: &str, vars: Named, values: &Value) -> Self {
        let mut draft = Self::of_weights(vars);
        draft.metadata[values_key(kind)] = values.to_string().into();
        if kind == KIND && draft.tensors.iter().any(|(name, _)| name.ends_with(MASTER)) {
            draft.metadata[VERSION_KEY] = VERSION.to_string().into();
        }
        draft
    }

    /// Copies the tensors to the host's memory, so that training can go on.
    pub(crate) fn take_copies(&mut self) -> Result<(), Error> {
        for (_, tensor) in &mut self.tensors {
            *tensor = if tensor.device().is_cpu() {
                tensor.copy()?
            } else {
                tensor.to_device(&Device::Cpu)?
            };
        }
        Ok(())
    }

    /// Writes the file, with a piece of one tensor at a time in the host's memory.
    pub(crate) fn write(&self, path: &Path) -> Result<Checksum, Error> {
        self.write_changed(path, |_, tensor| Ok(tensor.clone()))
    }

    /// Writes what `change` makes of each tensor, which must keep its shape and type.
    pub(crate) fn write_changed(
        &self,
        path: &Path,
        change: impl Fn(&str, &Tensor) -> candle_core::Result<Tensor>,
    ) -> Result<Checksum, Error> {
        let header =
            self.header().map_err(|problem| Error::State { path: path.into(), problem })?;
        let mut file = AtomicFile::create(path)?;
        let mut crc = crc32fast::Hasher::new();
        let mut written = 0;
        let mut put = |bytes: &[u8]| {
            crc.update(bytes);
            written += bytes.len() as u64;
            file.write_all(bytes).at(path, "write")
        };
        put(&(header.len() as u64).to_le_bytes())?;
        put(&header)?;
        for (name, tensor) in &self.tensors {
            let numbers = change(name, tensor)?.flatten_all()?;
            let count = numbers.elem_count();
            for start in (0..count).step_by(PIECE_NUMBERS) {
                let piece = numbers.narrow(0, start, PIECE_NUMBERS.min(count - start))?;
                // Moving a view off a GPU would move all of the tensor that it belongs to.
                put(&piece.force_contiguous()?.to_device(&Device::Cpu)?.data())?;
            }
        }
        file.commit()?;
        Ok(Checksum { bytes: written, crc32: crc.finalize() })
    }

    fn header(&self) -> Result<Vec<u8>, String> {
        let mut header = json!({"__metadata__": self.metadata});
        let mut end = 0;
        for (name, tensor) in &self.tensors {
            if header.get(name).is_some() {
                return Err(format!("has the name {name} twice"));
            }
            let start = end;
            end += tensor.data_len();
            header[name] = json!({"dtype": View::dtype(tensor), "shape": tensor.dims(), "data_offsets": [start, end]});
        }
        let mut header = header.to_string().into_bytes();
        header.resize(header.len().next_multiple_of(8), b' ');
        if header.len() > MAX_HEADER_BYTES {
            return Err(format!("has over {MAX_HEADER_BYTES} bytes beside its tensors"));
        }
        Ok(header)
    }
}
