//! NumPy's `.npy` files, read a window at a time.

use std::path::Path;

use tallow_files::{NumberKind, NumberType, PathContext, StoredFile};

use crate::Error;

/// NumPy itself refuses headers of more than 10,000 bytes.
const MAX_HEADER_BYTES: u64 = 1 << 16;

pub(crate) struct Npy {
    pub(crate) shape: Vec<usize>,
    file: StoredFile,
    numbers: NumberType,
    start: u64,
}

impl Npy {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let file = StoredFile::open(path)?;
        let mut head = vec![0; file.size().min(MAX_HEADER_BYTES) as usize];
        file.read_at(0, &mut head).at(path, "read")?;
        let (start, numbers, shape) = header(&head).map_err(|cause| Error::invalid(path, cause))?;
        let needed = shape
            .iter()
            .fold(numbers.bytes() as u64, |bytes, &side| bytes.saturating_mul(side as u64));
        let found = file.size().saturating_sub(start);
        if found != needed {
            return Err(Error::invalid(
                path,
                format!("the shape {shape:?} needs {needed} bytes, but there are {found}"),
            ));
        }
        Ok(Self { shape, file, numbers, start })
    }

    pub(crate) fn read(&self, first: usize, count: usize) -> Result<Vec<f64>, Error> {
        let mut bytes = vec![0; count * self.numbers.bytes()];
        let offset = self.start + (first * self.numbers.bytes()) as u64;
        self.file.read_at(offset, &mut bytes).at(self.file.path(), "read")?;
        Ok(self.numbers.decode(&bytes))
    }
}

/// Where the numbers start, their type and their shape.
fn header(head: &[u8]) -> Result<(u64, NumberType, Vec<usize>), String> {
    let (start, length) = match head.strip_prefix(b"\x93NUMPY") {
        Some(&[1, _, a, b, ..]) => (10, u32::from_le_bytes([a, b, 0, 0])),
        Some(&[2 | 3, _, a, b, c, d, ..]) => (12, u32::from_le_bytes([a, b, c, d])),
        Some(_) => return Err("its header is cut short, or of an unknown version".into()),
        None => {
            return Err(format!(
                "expected a NumPy array, found {}",
                tallow_files::identify(head).unwrap_or("another kind of file")
            ));
        }
    };
    let end = start + length as usize;
    let text =
        String::from_utf8_lossy(head.get(start..end).ok_or("its header is cut short or too long")?);
    let text = text.replace('"', "'").replace(char::is_whitespace, "");
    let field = |before: &str, after: &[char]| {
        let value = text.split_once(before).and_then(|(_, rest)| rest.split(after).next());
        value.ok_or_else(|| {
            format!(
                "its header has no {before}…: it is damaged, or the array is not of plain numbers"
            )
        })
    };
    if field("'fortran_order':", &[',', '}'])? != "False" {
        return Err("it is in Fortran order; save `numpy.ascontiguousarray(array)`".into());
    }
    let descr = field("'descr':'", &['\''])?;
    let numbers =
        number_type(descr).ok_or_else(|| format!("its type {descr:?} is no integer or float"))?;
    let sides = field("'shape':(", &[')'])?
        .split_terminator(',')
        .map(|side| side.trim_end_matches('L').parse());
    Ok((end as u64, numbers, sides.collect::<Result<_, _>>().map_err(|_| "its shape is damaged")?))
}

fn number_type(descr: &str) -> Option<NumberType> {
    let &[order @ (b'<' | b'>' | b'|' | b'='), kind, bytes] = descr.as_bytes() else { return None };
    let kind = match kind {
        b'i' => NumberKind::Signed,
        b'u' => NumberKind::Unsigned,
        b'f' => NumberKind::Float,
        _ => return None,
    };
    NumberType::new(kind, bytes.wrapping_sub(b'0').into(), order == b'>')
}
