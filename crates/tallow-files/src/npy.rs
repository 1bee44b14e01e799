//! The header of NumPy's `.npy` files.

use crate::{Error, NumberKind, NumberType, PathContext, StoredFile, identify};

/// NumPy itself refuses headers of more than 10,000 bytes.
const MAX_HEADER_BYTES: u64 = 1 << 14;

/// What a `.npy` file says of its array.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NpyHeader {
    /// Where the numbers start.
    pub first_byte: u64,
    /// Their type.
    pub numbers: NumberType,
    /// The array's sides.
    pub shape: Vec<usize>,
    /// Whether the first axis varies fastest, as in Fortran.
    pub is_column_major: bool,
}

impl NpyHeader {
    /// The inner error says what is wrong with the header, or with the file's size beside it.
    pub fn read(file: &StoredFile) -> Result<Result<Self, String>, Error> {
        let head = file.read(0..file.size().min(MAX_HEADER_BYTES)).at(file.path(), "read")?;
        Ok(Self::parse(&head).and_then(|header| header.for_size(file.size())))
    }

    /// The header of a whole file that is in memory.
    pub fn of_bytes(file: &[u8]) -> Result<Self, String> {
        Self::parse(&file[..file.len().min(MAX_HEADER_BYTES as usize)])?.for_size(file.len() as u64)
    }

    fn for_size(self, size: u64) -> Result<Self, String> {
        let sides = self.shape.iter().map(|&side| side as u64);
        let needed = sides.fold(self.numbers.bytes() as u64, u64::saturating_mul);
        let found = size - self.first_byte;
        if found != needed {
            let shape = &self.shape;
            return Err(format!("the shape {shape:?} needs {needed} bytes, but there are {found}"));
        }
        Ok(self)
    }

    fn parse(head: &[u8]) -> Result<Self, String> {
        let (start, length) = match head.strip_prefix(b"\x93NUMPY") {
            Some(&[1, _, a, b, ..]) => (10, u32::from_le_bytes([a, b, 0, 0])),
            Some(&[2 | 3, _, a, b, c, d, ..]) => (12, u32::from_le_bytes([a, b, c, d])),
            Some(_) => return Err("its header is cut short, or of an unknown version".into()),
            None => {
                let found = identify(head).unwrap_or("another kind of file");
                return Err(format!("expected a NumPy array, found {found}"));
            }
        };
        let end = start + length as usize;
        let text = head.get(start..end).ok_or("its header is cut short or too long")?;
        let text = String::from_utf8_lossy(text).replace('"', "'").replace(char::is_whitespace, "");

        let is_column_major = match field(&text, "'fortran_order':", &[',', '}'])? {
            "True" => true,
            "False" => false,
            _ => return Err("its fortran_order is damaged".into()),
        };
        let descr = field(&text, "'descr':'", &['\''])?;
        let numbers = number_type(descr)
            .ok_or_else(|| format!("its type {descr:?} is no integer or float"))?;
        let sides = field(&text, "'shape':(", &[')'])?.split_terminator(',');
        let sides = sides.map(|side| side.trim_end_matches('L').parse());
        let shape = sides.collect::<Result<_, _>>().map_err(|_| "its shape is damaged")?;
        Ok(Self { first_byte: end as u64, numbers, shape, is_column_major })
    }
}

fn field<'a>(text: &'a str, before: &str, after: &[char]) -> Result<&'a str, String> {
    let value = text.split_once(before).and_then(|(_, rest)| rest.split(after).next());
    value.ok_or_else(|| {
        format!("its header has no {before}…: it is damaged, or the array is not of plain numbers")
    })
}

fn number_type(descr: &str) -> Option<NumberType> {
    let &[order @ (b'<' | b'>' | b'|' | b'='), kind, bytes] = descr.as_bytes() else { return None };
    let kind = match kind {
        b'i' => NumberKind::Signed,
        b'u' | b'b' => NumberKind::Unsigned,
        b'f' => NumberKind::Float,
        _ => return None,
    };
    NumberType::new(kind, bytes.wrapping_sub(b'0').into(), order == b'>')
}
