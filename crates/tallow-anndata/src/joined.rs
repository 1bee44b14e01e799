//! A column of several files, end to end.

use std::ops::ControlFlow;

use tallow_files::NumberType;

use crate::column::Column;
use crate::container::{Array, Element};
use crate::labels::Coder;
use crate::{Error, Labels};

pub(crate) struct Joined(pub(crate) Vec<OfFile>);

/// One file's part of a column.
pub(crate) enum OfFile {
    Present(Box<Column>),
    /// The file lacks the column, so this many values are missing.
    Absent(usize),
}

/// A column in a form that can be written again without loss.
pub enum StoredColumn {
    /// Little-endian numbers, which have this type in every file.
    Numbers(NumberType, Vec<u8>),
    /// Booleans of one byte each.
    Booleans(Vec<u8>),
    /// Any other column.
    Labels(Labels),
}

impl Joined {
    pub(crate) fn labels(&self) -> Result<Labels, Error> {
        let mut codes = Vec::with_capacity(self.0.iter().map(OfFile::rows).sum());
        let mut coder = Coder::new(self.0.len() > 1);
        for part in &self.0 {
            match part {
                OfFile::Present(column) => column.for_each(|label| {
                    codes.push(label.map(|label| coder.code(label)));
                    ControlFlow::Continue(())
                })?,
                OfFile::Absent(rows) => codes.resize(codes.len() + rows, None),
            }
        }
        Ok(Labels { names: coder.into_names(), codes })
    }

    /// Each label with its number of rows, or `None` if there are more than `most` labels.
    pub(crate) fn counts(&self, most: usize) -> Result<Option<Vec<(String, usize)>>, Error> {
        let mut counts = Vec::new();
        let mut coder = Coder::new(self.0.len() > 1);
        for part in &self.0 {
            let OfFile::Present(column) = part else { continue };
            column.for_each(|label| {
                if let Some(label) = label {
                    let code = coder.code(label);
                    counts.resize(coder.len(), 0);
                    counts[code as usize] += 1;
                }
                if coder.len() > most { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?;
        }
        if coder.len() > most {
            return Ok(None);
        }
        Ok(Some(coder.into_names().into_iter().zip(counts).collect()))
    }

    /// The column as numbers where that keeps its type, and otherwise as labels.
    pub(crate) fn stored(&self) -> Result<StoredColumn, Error> {
        let Some(arrays) = self.arrays_of_one_type() else {
            return Ok(StoredColumn::Labels(self.labels()?));
        };
        Ok(match arrays[0].element {
            Element::Number(numbers) if !numbers.is_big_endian() => {
                StoredColumn::Numbers(numbers, bytes_of_all(&arrays)?)
            }
            Element::Bool(numbers) if numbers.bytes() == 1 && !numbers.is_big_endian() => {
                StoredColumn::Booleans(bytes_of_all(&arrays)?)
            }
            _ => StoredColumn::Labels(self.labels()?),
        })
    }

    /// Each file's array, if all files have the column as plain numbers of the same type.
    fn arrays_of_one_type(&self) -> Option<Vec<&Array>> {
        let mut arrays = Vec::new();
        for part in &self.0 {
            let OfFile::Present(column) = part else { return None };
            arrays.push(column.as_numbers()?);
        }
        let are_alike = arrays.iter().all(|array| array.element == arrays[0].element);
        are_alike.then_some(arrays)
    }
}

impl OfFile {
    pub(crate) fn is_absent(&self) -> bool {
        matches!(self, Self::Absent(_))
    }

    fn rows(&self) -> usize {
        match self {
            Self::Present(column) => column.len(),
            Self::Absent(rows) => *rows,
        }
    }
}

fn bytes_of_all(arrays: &[&Array]) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    for array in arrays {
        for rows in array.windows() {
            bytes.extend(array.bytes(rows)?);
        }
    }
    Ok(bytes)
}
