use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::frame;

/// How a whole file is compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Compression {
    /// Plain records, which allow random access.
    #[default]
    None,
    /// Gzip, with one member or several.
    Gzip,
    /// Zlib.
    Zlib,
}

impl Compression {
    /// A position here is the kind's number in a stored index.
    pub(crate) const NAMES: [(Self, &str); 3] =
        [(Self::None, "none"), (Self::Gzip, "gzip"), (Self::Zlib, "zlib")];

    /// A sound record header is tested first, since a record's length can look like gzip's or zlib's
    /// signature.
    pub(crate) fn of(head: &[u8]) -> Self {
        match *head {
            _ if frame::length(head).is_some() => Self::None,
            [0x1f, 0x8b, 8, ..] => Self::Gzip,
            // A length's high bytes are zero, even where the header is damaged or cut.
            [_, _, _, 0, 0, 0, 0, 0, ..] => Self::None,
            [a, b, ..] if a & 0x8f == 8 && u16::from_be_bytes([a, b]) % 31 == 0 => Self::Zlib,
            _ => Self::None,
        }
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(Self::NAMES[*self as usize].1)
    }
}

impl FromStr for Compression {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(text));
        found.map(|(kind, _)| *kind).ok_or_else(|| format!("{text:?} is not none, gzip or zlib"))
    }
}
