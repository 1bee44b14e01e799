use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::size::MAX_SIDE;
use crate::{Error, Size};

/// The most pixels in one rank's batch, which is 6 GiB.
const MAX_BATCH_PIXELS: usize = 1 << 31;

/// One shape of batch. As text it is `HxW:INPUTS+TARGETS:BATCH`, such as `224x224:6+6:4`. In a
/// config file it is that text, or a table of these fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written")]
#[non_exhaustive]
pub struct Bucket {
    /// The size of every delivered image.
    pub size: Size,
    /// Input views of each scene.
    pub inputs: usize,
    /// Target views of each scene. There may be none.
    pub targets: usize,
    /// Scenes on each rank.
    pub batch_size: usize,
    /// How often it is drawn, against the other buckets. Default 1.
    pub weight: f64,
    /// The least and the most frames in the window that views come from. Default: 30 to 50 for
    /// up to 6 inputs, 50 to 100 for up to 12, 100 to 150 for up to 24, and then 150 to 200.
    pub window: [usize; 2],
}

impl Bucket {
    /// A bucket with the default weight and window.
    pub fn new(size: Size, inputs: usize, targets: usize, batch_size: usize) -> Self {
        let window = match inputs {
            0..=6 => [30, 50],
            7..=12 => [50, 100],
            13..=24 => [100, 150],
            _ => [150, 200],
        };
        Self { size, inputs, targets, batch_size, weight: 1.0, window }
    }

    /// Buckets from the parallel lists that trainers' configs hold.
    pub fn from_lists(
        sizes: &[Size],
        inputs: &[usize],
        targets: &[usize],
        batch_sizes: &[usize],
    ) -> Result<Vec<Self>, Error> {
        let count = sizes.len();
        if [inputs.len(), targets.len(), batch_sizes.len()] != [count; 3] {
            let problem = format!(
                "must be equally long, but hold {count} sizes, {} input counts, {} target counts and {} batch sizes",
                inputs.len(),
                targets.len(),
                batch_sizes.len()
            );
            return Err(Error::setting("the buckets' lists", problem));
        }
        (0..count)
            .map(|i| Self::new(sizes[i], inputs[i], targets[i], batch_sizes[i]).checked())
            .collect()
    }

    pub(crate) fn checked(self) -> Result<Self, Error> {
        let Self { size, inputs, targets, batch_size, .. } = self;
        let Size { height, width } = size;
        let [least, most] = self.window;
        let factors = [height, width, inputs.saturating_add(targets), batch_size];
        let pixels = factors.into_iter().fold(1, usize::saturating_mul);
        let problem = if [height, width, inputs, batch_size].contains(&0) {
            "has a size of zero".into()
        } else if pixels > MAX_BATCH_PIXELS || height.max(width) > MAX_SIDE {
            format!(
                "is past the limit of {MAX_SIDE} pixels a side, or of {MAX_BATCH_PIXELS} in a batch"
            )
        } else if least > most {
            format!("has a window of {least} to {most} frames")
        } else {
            return Ok(self);
        };
        Err(Error::setting("the bucket", format!("{self} {problem}")))
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { size, inputs, targets, batch_size, .. } = self;
        write!(formatter, "{size}:{inputs}+{targets}:{batch_size}")
    }
}

impl FromStr for Bucket {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let numbers: Result<Vec<usize>, _> =
            text.split(['x', ':', '+']).map(|part| part.trim().parse()).collect();
        match numbers.as_deref() {
            Ok(&[height, width, inputs, targets, batch_size])
                if text.matches(['x', ':', '+']).eq(["x", ":", "+", ":"]) =>
            {
                Self::new(Size { height, width }, inputs, targets, batch_size).checked()
            }
            _ => Err(Error::setting(
                "the bucket",
                format!("{text:?} should be HxW:INPUTS+TARGETS:BATCH, like 224x224:6+6:4"),
            )),
        }
    }
}

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "a bucket is \"HxW:INPUTS+TARGETS:BATCH\", or a table of size = { height, width }, inputs, targets, batch_size, and optionally weight and window"
)]
enum Written {
    Text(String),
    Fields {
        size: Size,
        inputs: usize,
        targets: usize,
        batch_size: usize,
        weight: Option<f64>,
        window: Option<[usize; 2]>,
    },
}

impl TryFrom<Written> for Bucket {
    type Error = Error;

    fn try_from(written: Written) -> Result<Self, Error> {
        match written {
            Written::Text(text) => text.parse(),
            Written::Fields { size, inputs, targets, batch_size, weight, window } => {
                let plain = Self::new(size, inputs, targets, batch_size);
                Self {
                    weight: weight.unwrap_or(plain.weight),
                    window: window.unwrap_or(plain.window),
                    ..plain
                }
                .checked()
            }
        }
    }
}
