//! NumPy arrays of integers, of any shape, read row after row.

use tallow_files::{NpyHeader, NumberKind, StoredFile};

use super::array::Array;
use super::contents::{Contents, Format};
use crate::blob::{Blob, MapBudget};
use crate::{Dtype, Error};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

pub(super) fn open(file: StoredFile, budget: &MapBudget) -> Result<Contents, Error> {
    let invalid = |cause: &str| Error::invalid(file.path(), cause);
    let header = NpyHeader::read(&file)?.map_err(|cause| invalid(&cause))?;
    let numbers = header.numbers;
    let dtype = match Dtype::of(numbers.bytes() as u64, numbers.kind() == NumberKind::Signed) {
        Some(dtype) if numbers.kind() != NumberKind::Float => dtype,
        _ => return Err(invalid("it holds floats, not ids")),
    };
    let columns = match header.shape[..] {
        [_, columns] if header.is_column_major => Some(columns as u64),
        [_, _, _, ..] if header.is_column_major => {
            return Err(invalid("it is in Fortran order; save `numpy.ascontiguousarray(array)`"));
        }
        _ => None,
    };
    let mut array = Array::after(Blob::new(file, budget), header.first_byte, dtype)?;
    array.is_big_endian = numbers.is_big_endian();
    array.columns = columns;
    Ok(Contents::of(Format::Npy, array))
}
