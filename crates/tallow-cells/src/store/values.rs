//! Copies a matrix into a store. Its cells come in the source's order, and each is written where
//! it belongs, so the memory is one window's.

use serde_json::json;
use tallow_anndata::internal::{Line, Matrix, NOTES, row_checksum};

use super::writer::{Dtype, Plain, Writer, encoded_as};
use crate::{AnnDataError, Error};

const U8: Dtype = Dtype("uint8", 1);
const U16: Dtype = Dtype("uint16", 2);
const U32: Dtype = Dtype("uint32", 4);
const F32: Dtype = Dtype("float32", 4);

/// What a first pass tells of a matrix.
pub(super) struct Survey {
    /// Each row's first entry, followed by the number of all entries.
    starts: Vec<u64>,
    pub(super) is_counts: bool,
    largest: f32,
    /// The first value that is not finite, as the error that a batch would give.
    pub(super) not_finite: Option<AnnDataError>,
}

/// Copies matrices, and tells how many cells each pass has done.
pub(super) struct Copier<'a> {
    pub(super) writer: &'a mut Writer,
    /// Each cell's row.
    pub(super) rows: &'a [u32],
    pub(super) advance: &'a mut dyn FnMut(usize),
}

impl Copier<'_> {
    /// Takes the first pass. `inspect` sees each cell with its entries.
    pub(super) fn survey(
        &mut self,
        matrix: &Matrix,
        mut inspect: impl FnMut(usize, Line<'_>),
    ) -> Result<Survey, Error> {
        let mut survey = Survey {
            starts: vec![0; self.rows.len() + 1],
            is_counts: true,
            largest: 0.0,
            not_finite: None,
        };
        self.for_each_cell(matrix, |cell, row, line| {
            inspect(cell, line);
            survey.starts[row + 1] = line.values.len() as u64;
            survey.is_counts = survey.is_counts && line.is_counts();
            if survey.is_counts && !line.is_all(|value| value <= survey.largest) {
                survey.largest = line.values.iter().copied().fold(survey.largest, f32::max);
            }
            if survey.not_finite.is_none() {
                survey.not_finite = matrix.check_finite_line(cell, line, |_| true).err();
            }
            Ok(())
        })?;
        for row in 0..self.rows.len() {
            survey.starts[row + 1] += survey.starts[row];
        }
        Ok(survey)
    }

    /// Copies a matrix as CSR. `inspect` sees each cell, in the source's order.
    pub(super) fn copy_sparse(
        &mut self,
        name: &str,
        matrix: &Matrix,
        survey: &Survey,
        mut inspect: impl FnMut(Line<'_>),
    ) -> Result<(), Error> {
        let mut attributes = encoded_as("csr_matrix");
        attributes["shape"] = json!([self.rows.len(), matrix.width]);
        self.writer.group(name, attributes)?;
        self.writer.numbers(&format!("{name}/indptr"), "int64", &survey.starts)?;
        let entries = survey.starts[self.rows.len()] as usize;
        let index_type = if matrix.width <= 1 << 16 { U16 } else { U32 };
        let mut indices =
            Column::new(self.writer, &format!("{name}/indices"), index_type, &[entries])?;
        let mut values =
            Column::new(self.writer, &format!("{name}/data"), survey.narrowest_type(), &[entries])?;
        let mut checksums = vec![0; self.rows.len()];
        self.for_each_cell(matrix, |cell, row, line| {
            let first = survey.starts[row];
            if survey.starts[row + 1] - first != line.values.len() as u64 {
                return Err(matrix.changed(cell).into());
            }
            inspect(line);
            checksums[row] = row_checksum(
                indices.write_indices(first, line.indices)?,
                values.write_values(first, line.values)?,
            );
            Ok(())
        })?;
        self.finish(name, &checksums, [indices, values])
    }

    pub(super) fn copy_dense(&mut self, name: &str, matrix: &Matrix) -> Result<(), Error> {
        let mut values = Column::new(self.writer, name, F32, &[self.rows.len(), matrix.width])?;
        let mut checksums = vec![0; self.rows.len()];
        let mut dense = vec![0.0; matrix.width];
        self.for_each_cell(matrix, |_, row, line| {
            dense.fill(0.0);
            for (column, value) in line.entries() {
                dense[column as usize] = value;
            }
            checksums[row] =
                row_checksum(&[], values.write_values((row * matrix.width) as u64, &dense)?);
            Ok(())
        })?;
        self.finish(name, &checksums, [values])
    }

    fn finish(
        &mut self,
        name: &str,
        checksums: &[u32],
        columns: impl IntoIterator<Item = Column>,
    ) -> Result<(), Error> {
        self.writer.numbers(&format!("{NOTES}/checksums/{name}"), "uint32", checksums)?;
        for column in columns {
            column.array.finish()?;
        }
        Ok(())
    }

    /// Takes one pass, calling `visit` with each cell, its row in the store and its entries.
    fn for_each_cell(
        &mut self,
        matrix: &Matrix,
        mut visit: impl FnMut(usize, usize, Line<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        matrix.for_each_window(|first, window| -> Result<(), Error> {
            for (cell, line) in (first..).zip(window.lines()) {
                visit(cell, self.rows[cell] as usize, line)?;
            }
            (self.advance)(window.lines().len());
            Ok(())
        })
    }
}

impl Survey {
    fn narrowest_type(&self) -> Dtype {
        match self.largest {
            ..=255.0 if self.is_counts => U8,
            ..=65_535.0 if self.is_counts => U16,
            _ => F32,
        }
    }
}

/// An array of indices or of values. Each write gives the bytes that it wrote.
struct Column {
    array: Plain,
    dtype: Dtype,
    bytes: Vec<u8>,
}

impl Column {
    fn new(writer: &mut Writer, name: &str, dtype: Dtype, shape: &[usize]) -> Result<Self, Error> {
        Ok(Self { array: writer.plain(name, dtype, shape)?, dtype, bytes: Vec::new() })
    }

    fn write_indices(&mut self, first: u64, indices: &[u32]) -> Result<&[u8], Error> {
        match self.dtype {
            U16 => self.write(first, indices, |index| (index as u16).to_le_bytes()),
            _ => self.write(first, indices, u32::to_le_bytes),
        }
    }

    fn write_values(&mut self, first: u64, values: &[f32]) -> Result<&[u8], Error> {
        match self.dtype {
            U8 => self.write(first, values, |value| [value as u8]),
            U16 => self.write(first, values, |value| (value as u16).to_le_bytes()),
            _ => self.write(first, values, f32::to_le_bytes),
        }
    }

    fn write<T: Copy, const N: usize>(
        &mut self,
        first: u64,
        numbers: &[T],
        encode: impl Fn(T) -> [u8; N],
    ) -> Result<&[u8], Error> {
        self.bytes.resize(numbers.len() * N, 0);
        for (bytes, &number) in self.bytes.as_chunks_mut().0.iter_mut().zip(numbers) {
            *bytes = encode(number);
        }
        self.array.write_at(first * N as u64, &self.bytes)?;
        Ok(&self.bytes)
    }
}
