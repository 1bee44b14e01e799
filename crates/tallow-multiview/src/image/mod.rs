//! From the bytes of an image, a depth map or a mask to what is delivered. Knows no file.

#[cfg(feature = "codecs")]
mod codecs;
mod crop;
mod decode;
mod framing;
mod jpeg;
mod maps;
mod rgb;
mod samples;

use std::panic::{AssertUnwindSafe, catch_unwind};

pub(crate) use self::crop::Crop;
use self::crop::Region;
pub(crate) use self::decode::Encoded;
pub(crate) use self::framing::Framing;
pub(crate) use self::jpeg::encode as encode_jpeg;
pub(crate) use self::maps::{depth_of, mask_of};
pub(crate) use self::rgb::Rgb;
use crate::Size;

/// The size to deliver.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fit {
    /// Scaled to cover this size, and cropped about the centre.
    Cover(Size),
    /// Uncropped, and scaled down if a side is longer than this.
    Within(usize),
}

impl Fit {
    fn size_for(self, whole: [f64; 2]) -> [usize; 2] {
        match self {
            Self::Cover(size) => size.sides(),
            Self::Within(longest) => {
                let scale = (longest as f64 / whole[0].max(whole[1])).min(1.0);
                whole.map(|side| ((side * scale).round() as usize).max(1))
            }
        }
    }
}

/// Makes an error of a decoder's panic.
pub(crate) fn guarded<T>(decode: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|_| {
        Err("the image is damaged in a way that its decoder cannot take".into())
    })
}

fn damaged<E: ToString>(format: &str) -> impl Fn(E) -> String {
    move |error| {
        format!("the {format} image is damaged or of an unsupported kind: {}", error.to_string())
    }
}

fn text(error: impl ToString) -> String {
    error.to_string()
}
