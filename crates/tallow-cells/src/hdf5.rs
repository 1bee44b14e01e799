//! The HDF5 library behind one face: errors name the file and the dataset, a panic is an error,
//! and no size that a file claims is allocated unless the file could hold it.

use std::collections::HashMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use hdf5_pure::{
    AttrValue, Dataset, Datatype, DatatypeByteOrder, File, FormatError, StringPadding,
};
use tallow_files::{Entry, NumberKind, NumberType, StoredFile};

use crate::Error;

/// Deflate shrinks data 1,032 times at most, and a chunk that was never written takes no room.
const MOST_EXPANSION: u64 = 1100;
const ALWAYS_PLAUSIBLE_BYTES: u64 = 1 << 26;

pub(crate) struct Hdf5 {
    pub(crate) path: PathBuf,
    file: File,
}

pub(crate) struct Array<'a> {
    pub(crate) shape: Vec<usize>,
    /// Reading fewer rows than this at a time would inflate a chunk more than once.
    pub(crate) chunk_rows: usize,
    datatype: Datatype,
    name: String,
    file: &'a Hdf5,
    dataset: Dataset,
}

struct Stored(StoredFile);

impl hdf5_pure::Source for Stored {
    fn len(&self) -> u64 {
        self.0.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<(), FormatError> {
        let end = offset.saturating_add(buffer.len() as u64);
        if end > self.len() {
            return Err(FormatError::UnexpectedEof {
                expected: end as usize,
                available: self.len() as usize,
            });
        }
        self.0.read_at(offset, buffer).map_err(|cause| FormatError::Source(cause.to_string()))
    }
}

fn guarded<T>(read: impl FnOnce() -> Result<T, hdf5_pure::Error>) -> Result<T, String> {
    match catch_unwind(AssertUnwindSafe(read)) {
        Ok(outcome) => outcome.map_err(|error| match error.to_string() {
            cause if cause.contains("layout version: 5") => format!(
                "{cause}, which is HDF5 2.0's; write the file again without libver=\"latest\""
            ),
            cause => cause,
        }),
        Err(_) => Err("it is damaged in a way that the HDF5 reader cannot take".into()),
    }
}

impl Hdf5 {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        if Entry::at(path)? == Entry::Folder {
            return Err(Error::invalid(path, "expected an HDF5 file, found a folder"));
        }
        let explain = |cause| match tallow_files::identify_file(path) {
            Some(kind) if !kind.contains("HDF5") => format!("expected an HDF5 file, found {kind}"),
            _ => format!("cannot be read as HDF5: {cause}"),
        };
        let stored = Stored(StoredFile::open(path)?);
        let file = guarded(|| File::from_source(stored))
            .map_err(|cause| Error::invalid(path, explain(cause)))?;
        Ok(Self { path: path.into(), file })
    }

    pub(crate) fn invalid(&self, name: &str, cause: impl std::fmt::Display) -> Error {
        Error::invalid(&self.path, format!("{name}: {cause}"))
    }

    pub(crate) fn is_group(&self, name: &str) -> bool {
        guarded(|| self.file.group(name)).is_ok()
    }

    pub(crate) fn is_array(&self, name: &str) -> bool {
        guarded(|| self.file.dataset(name)).is_ok()
    }

    /// The datasets and groups in a group, sorted.
    pub(crate) fn members(&self, name: &str) -> Result<Vec<String>, Error> {
        let members = guarded(|| {
            let group = if name.is_empty() { self.file.root() } else { self.file.group(name)? };
            Ok([group.datasets()?, group.groups()?].concat())
        });
        let mut members = members.map_err(|cause| self.invalid(&format!("/{name}"), cause))?;
        members.sort();
        Ok(members)
    }

    pub(crate) fn attributes(&self, group: &str) -> Result<HashMap<String, AttrValue>, Error> {
        guarded(|| self.file.group(group)?.attrs()).map_err(|cause| self.invalid(group, cause))
    }

    pub(crate) fn array(&self, name: &str) -> Result<Array<'_>, Error> {
        let opened = guarded(|| {
            let dataset = self.file.dataset(name)?;
            Ok((dataset.shape()?, dataset.chunk_shape()?, dataset.datatype()?, dataset))
        });
        let (shape, chunk, datatype, dataset) =
            opened.map_err(|cause| self.invalid(name, cause))?;
        let [shape, chunk] = [shape, chunk.unwrap_or_default()]
            .map(|sides| sides.into_iter().map(|side| side as usize).collect::<Vec<_>>());
        let chunk_rows = chunk.first().map_or(1, |&rows| rows.max(1));
        let array = Array { shape, datatype, chunk_rows, name: name.into(), file: self, dataset };
        array.check_plausible(&chunk)?;
        Ok(array)
    }
}

impl Array<'_> {
    pub(crate) fn rows(&self) -> usize {
        self.shape.first().copied().unwrap_or(1)
    }

    pub(crate) fn invalid(&self, cause: impl std::fmt::Display) -> Error {
        self.file.invalid(&self.name, cause)
    }

    /// Whether the file could hold a part of this array with that shape.
    pub(crate) fn check_plausible(&self, shape: &[usize]) -> Result<(), Error> {
        let size = u64::from(self.datatype.type_size());
        let bytes = shape.iter().fold(size, |bytes, &side| bytes.saturating_mul(side as u64));
        if bytes
            > self.file.file.file_size().saturating_mul(MOST_EXPANSION).max(ALWAYS_PLAUSIBLE_BYTES)
        {
            return Err(self
                .invalid(format!("it claims a shape of {shape:?}, more than this file can hold")));
        }
        Ok(())
    }

    pub(crate) fn bytes(&self, rows: Range<usize>) -> Result<Vec<u8>, Error> {
        let shape = [&[rows.len()], self.shape.get(1..).unwrap_or_default()].concat();
        self.check_plausible(&shape)?;
        let bytes = guarded(|| self.dataset.read_raw_rows(rows.start as u64, rows.len() as u64))
            .map_err(|cause| self.invalid(cause))?;
        if bytes.len() != shape.iter().product::<usize>() * self.datatype.type_size() as usize {
            return Err(self.invalid(format!("it has no rows {rows:?}")));
        }
        Ok(bytes)
    }

    /// Some rows of an array of numbers or booleans, flat.
    pub(crate) fn numbers(&self, rows: Range<usize>) -> Result<Vec<f64>, Error> {
        Ok(self.number_type()?.decode(&self.bytes(rows)?))
    }

    pub(crate) fn number_type(&self) -> Result<NumberType, Error> {
        number_type(&self.datatype).ok_or_else(|| self.invalid("it holds no plain numbers"))
    }

    /// A whole array of strings, or of numbers as Python prints them.
    pub(crate) fn texts(&self) -> Result<Vec<Option<String>>, Error> {
        if self.shape.len() != 1 {
            return Err(self.invalid(format!("expected a list, found the shape {:?}", self.shape)));
        }
        if !matches!(self.datatype, Datatype::VariableLength { .. }) {
            let texts = texts(&self.datatype, &self.bytes(0..self.rows())?);
            return texts.ok_or_else(|| self.invalid("it holds neither strings nor numbers"));
        }
        self.check_plausible(&self.shape)?;
        let strings =
            guarded(|| self.dataset.read_string()).map_err(|cause| self.invalid(cause))?;
        Ok(strings.into_iter().map(Some).collect())
    }

    /// The fields of an array of records.
    pub(crate) fn fields(&self) -> Vec<String> {
        let Datatype::Compound { members, .. } = &self.datatype else { return Vec::new() };
        members.iter().map(|member| member.name.clone()).collect()
    }

    /// As [`texts`](Self::texts), for one field of an array of records.
    pub(crate) fn field(&self, name: &str) -> Result<Vec<Option<String>>, Error> {
        let unusable = || {
            self.invalid(format!(
                "its field {name:?} holds neither fixed-length strings nor numbers"
            ))
        };
        let Datatype::Compound { size: size @ 1.., members } = &self.datatype else {
            return Err(unusable());
        };
        let member = members.iter().find(|member| member.name == name).ok_or_else(unusable)?;
        let records = self.bytes(0..self.rows())?;
        let parts = records.chunks(*size as usize).map(|record| {
            record.get(member.byte_offset as usize..)?.get(..member.datatype.type_size() as usize)
        });
        parts
            .collect::<Option<Vec<_>>>()
            .and_then(|parts| texts(&member.datatype, &parts.concat()))
            .ok_or_else(unusable)
    }
}

fn number_type(datatype: &Datatype) -> Option<NumberType> {
    let (kind, size, order, bits) = match datatype {
        Datatype::FixedPoint { size, byte_order, layout } => (
            if layout.signed { NumberKind::Signed } else { NumberKind::Unsigned },
            *size,
            byte_order,
            layout.bit_precision,
        ),
        // The size of the mantissa tells IEEE's floats from others, such as bfloat16.
        Datatype::FloatingPoint { size, byte_order, layout }
            if matches!((size, layout.mantissa_size), (2, 10) | (4, 23) | (8, 52)) =>
        {
            (NumberKind::Float, *size, byte_order, layout.bit_precision)
        }
        Datatype::Enumeration { size, base_type, .. } if *size == base_type.type_size() => {
            return number_type(base_type);
        }
        _ => return None,
    };
    let is_plain = u64::from(bits) == 8 * u64::from(size) && *order != DatatypeByteOrder::Vax;
    NumberType::new(kind, size as usize, *order == DatatypeByteOrder::BigEndian)
        .filter(|_| is_plain)
}

/// A NaN is a missing value.
fn texts(datatype: &Datatype, bytes: &[u8]) -> Option<Vec<Option<String>>> {
    if let Datatype::String { size: size @ 1.., padding, .. } = datatype {
        let filler = if *padding == StringPadding::SpacePad { ' ' } else { '\0' };
        let text = |bytes| Some(String::from_utf8_lossy(bytes).trim_end_matches(filler).to_owned());
        return Some(bytes.chunks(*size as usize).map(text).collect());
    }
    // Ids of 64 bits would run together as floats.
    if let Datatype::FixedPoint { size: 8, byte_order, layout } = datatype
        && number_type(datatype).is_some()
    {
        let read = if *byte_order == DatatypeByteOrder::BigEndian {
            u64::from_be_bytes
        } else {
            u64::from_le_bytes
        };
        let text = |id: u64| {
            Some(if layout.signed { id.cast_signed().to_string() } else { id.to_string() })
        };
        return Some(bytes.as_chunks().0.iter().copied().map(read).map(text).collect());
    }
    let text = |number: f64| match datatype {
        Datatype::Enumeration { members, .. }
            if members.iter().map(|member| &member.name).eq(["FALSE", "TRUE"]) =>
        {
            if number == 0.0 { "False" } else { "True" }.into()
        }
        Datatype::FloatingPoint { size: 8, .. } => format!("{number:?}"),
        Datatype::FloatingPoint { .. } => format!("{:?}", number as f32),
        _ => number.to_string(),
    };
    let numbers = number_type(datatype)?.decode(bytes);
    Some(numbers.into_iter().map(|number| (!number.is_nan()).then(|| text(number))).collect())
}
