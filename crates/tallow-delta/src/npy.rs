//! NumPy's `.npy` files, read a window at a time.

use std::path::Path;

use tallow_files::{NpyHeader, NumberType, PathContext, StoredFile};

use crate::Error;

pub(crate) struct Npy {
    pub(crate) shape: Vec<usize>,
    file: StoredFile,
    numbers: NumberType,
    start: u64,
}

impl Npy {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let file = StoredFile::open(path)?;
        let NpyHeader { first_byte, numbers, shape, is_column_major, .. } =
            NpyHeader::read(&file)?.map_err(|cause| Error::invalid(path, cause))?;
        if is_column_major {
            let cause = "it is in Fortran order; save `numpy.ascontiguousarray(array)`";
            return Err(Error::invalid(path, cause));
        }
        Ok(Self { shape, file, numbers, start: first_byte })
    }

    pub(crate) fn read(&self, first: usize, count: usize) -> Result<(NumberType, Vec<u8>), Error> {
        let mut bytes = vec![0; count * self.numbers.bytes()];
        let offset = self.start + (first * self.numbers.bytes()) as u64;
        self.file.read_at(offset, &mut bytes).at(self.file.path(), "read")?;
        Ok((self.numbers, bytes))
    }
}
