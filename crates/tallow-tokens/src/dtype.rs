use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use tallow_files::Upcoming;

/// The type of a stored id. NumPy's names, such as `uint16`, are understood too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it")]
pub enum Dtype {
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
}

/// A stored number that is no id: its position, and its value.
pub(crate) struct NoId(pub(crate) usize, pub(crate) i128);

impl Dtype {
    const NAMES: [(Self, &str); 8] = [
        (Self::U8, "u8"),
        (Self::I8, "i8"),
        (Self::U16, "u16"),
        (Self::I16, "i16"),
        (Self::U32, "u32"),
        (Self::I32, "i32"),
        (Self::U64, "u64"),
        (Self::I64, "i64"),
    ];

    /// The size of one id.
    pub fn bytes(self) -> u64 {
        1 << (self as u64 / 2)
    }

    pub(crate) fn of(bytes: u64, is_signed: bool) -> Option<Self> {
        let mut all = Self::NAMES.into_iter().map(|(dtype, _)| dtype);
        all.find(|&dtype| dtype.bytes() == bytes && (dtype as u64 % 2 == 1) == is_signed)
    }

    /// Appends the little-endian ids in `bytes`, which hold a whole number of them.
    pub(crate) fn decode(
        self,
        bytes: &[u8],
        upcoming: &mut Upcoming<'_>,
        ids: &mut Vec<u32>,
    ) -> Result<(), NoId> {
        match self {
            Self::U8 => append_all(bytes, upcoming, u8::from_le_bytes, ids),
            Self::I8 => append_all(bytes, upcoming, i8::from_le_bytes, ids),
            Self::U16 => append_all(bytes, upcoming, u16::from_le_bytes, ids),
            Self::I16 => append_all(bytes, upcoming, i16::from_le_bytes, ids),
            Self::U32 => append_all(bytes, upcoming, u32::from_le_bytes, ids),
            Self::I32 => append_all(bytes, upcoming, i32::from_le_bytes, ids),
            Self::U64 => append_all(bytes, upcoming, u64::from_le_bytes, ids),
            Self::I64 => append_all(bytes, upcoming, i64::from_le_bytes, ids),
        }
    }
}

fn append_all<const N: usize, T: Into<i128> + TryInto<u32>>(
    bytes: &[u8],
    upcoming: &mut Upcoming<'_>,
    number: impl Fn([u8; N]) -> T + Copy,
    ids: &mut Vec<u32>,
) -> Result<(), NoId> {
    const CHUNK_BYTES: usize = 256;

    let before = ids.len();
    let (chunks, rest) = bytes.as_chunks::<CHUNK_BYTES>();
    let outcome = chunks.iter().try_for_each(|chunk| {
        // Half as much as is decoded. The rest comes while the labels are copied.
        upcoming.fetch(2);
        append(chunk, number, ids)
    });
    let outcome = outcome.and_then(|()| append(rest, number, ids));
    outcome.map_err(|NoId(in_chunk, number)| NoId(ids.len() - before + in_chunk, number))
}

/// Neither loop has an early exit, so both vectorise.
#[inline(always)]
fn append<const N: usize, T: Into<i128> + TryInto<u32>>(
    bytes: &[u8],
    number: impl Fn([u8; N]) -> T + Copy,
    ids: &mut Vec<u32>,
) -> Result<(), NoId> {
    let numbers = || bytes.as_chunks().0.iter().copied().map(number);
    if numbers().fold(false, |any, number| any | number.try_into().is_err()) {
        let mut numbers = numbers().map(Into::into).enumerate();
        let found = numbers.find(|&(_, number): &(_, i128)| u32::try_from(number).is_err());
        return found.map_or(Ok(()), |(position, number)| Err(NoId(position, number)));
    }
    ids.extend(numbers().map(|number| Into::<i128>::into(number) as u32));
    Ok(())
}

/// The position of the first id that is not below `vocab_size`.
pub(crate) fn first_outside(ids: &[u32], vocab_size: u32) -> Option<usize> {
    // The scan without an early exit is the one that vectorises.
    let has_any = ids.iter().fold(false, |any, &id| any | (id >= vocab_size));
    if !has_any {
        return None;
    }
    ids.iter().position(|&id| id >= vocab_size)
}

impl fmt::Display for Dtype {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(Self::NAMES[*self as usize].1)
    }
}

impl FromStr for Dtype {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let short = text.to_ascii_lowercase().replace("uint", "u").replace("int", "i");
        let found = Self::NAMES.into_iter().find(|(_, name)| *name == short);
        let unknown = || format!("{text:?} is no type of integer, such as u16, u32, i32 or i64");
        found.map(|(dtype, _)| dtype).ok_or_else(unknown)
    }
}

impl TryFrom<String> for Dtype {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
