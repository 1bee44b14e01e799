//! From the bytes of an image, a depth map or a mask to what is delivered. Knows no file.

#[cfg(feature = "codecs")]
mod codecs;
mod crop;
mod decode;
mod faults;
mod fit;
mod framing;
mod jpeg;
mod maps;
mod rgb;
mod samples;

pub(crate) use self::crop::Crop;
pub(crate) use self::decode::Encoded;
pub(crate) use self::faults::guarded;
pub(crate) use self::fit::Fit;
pub(crate) use self::framing::Framing;
pub(crate) use self::jpeg::encode as encode_jpeg;
pub(crate) use self::maps::{depth_of, mask_of};
pub(crate) use self::rgb::Rgb;
