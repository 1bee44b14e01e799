use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

pub(crate) const MAX_SIDE: usize = 1 << 15;

/// An image's size in pixels. As text it is `HxW`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Size {
    pub height: usize,
    pub width: usize,
}

impl Size {
    /// Width and height, in the order of (x, y).
    pub(crate) fn sides(self) -> [usize; 2] {
        [self.width, self.height]
    }

    pub(crate) fn fits_in(self, other: Self) -> bool {
        self.height <= other.height && self.width <= other.width
    }

    pub(crate) fn checked(self) -> Result<Self, Error> {
        if self.sides().iter().all(|side| (1..=MAX_SIDE).contains(side)) {
            return Ok(self);
        }
        Err(Error::setting("the size", format!("{self} must have sides of 1 to {MAX_SIDE} pixels")))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}x{}", self.height, self.width)
    }
}

impl FromStr for Size {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let sides: Result<Vec<usize>, _> =
            text.split('x').map(|side| side.trim().parse()).collect();
        match sides.as_deref() {
            Ok(&[height, width]) => Self { height, width }.checked(),
            _ => Err(Error::setting("the size", format!("{text:?} should be HxW, like 256x256"))),
        }
    }
}
