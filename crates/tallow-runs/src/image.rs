//! An image in memory, and one that a run has stored.

use std::fmt;
use std::sync::Arc;

use crate::Error;

const CHANNELS: usize = 3;
/// PNG's limit.
const LONGEST_SIDE: usize = i32::MAX as usize;

/// A picture to log.
#[derive(Clone, PartialEq, Eq)]
pub struct Image {
    pub(crate) height: u32,
    pub(crate) width: u32,
    pub(crate) pixels: Vec<u8>,
}

/// The journal's record of an image. [`RunInfo::png`](crate::RunInfo::png) reads its file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoggedImage {
    /// Scopes and name, joined by `/`.
    pub key: Arc<str>,
    /// The step that it shows.
    pub step: u64,
    /// When it was logged, in milliseconds since 1970.
    pub timestamp_ms: u64,
    /// In pixels.
    pub height: u32,
    /// In pixels.
    pub width: u32,
    /// The name of its file, which holds nothing of the key.
    pub(crate) file: String,
    /// The file's CRC-32.
    pub(crate) checksum: u32,
}

impl Image {
    /// From rows of pixels, the top row first, each pixel a red, a green and a blue byte.
    pub fn from_rgb(height: usize, width: usize, pixels: Vec<u8>) -> Result<Self, Error> {
        let sides = 1..=LONGEST_SIDE;
        if !sides.contains(&height) || !sides.contains(&width) {
            return Err(Error::ImageSize { height, width });
        }
        let expected = height.saturating_mul(width).saturating_mul(CHANNELS);
        if pixels.len() != expected {
            return Err(Error::ImageBytes { height, width, expected, found: pixels.len() });
        }
        Ok(Self { height: height as u32, width: width as u32, pixels })
    }

    pub(crate) fn to_png(&self) -> Result<Vec<u8>, png::EncodingError> {
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, self.width, self.height);
        encoder.set_color(png::ColorType::Rgb);
        // The encoder shares the processor with the data loader.
        encoder.set_compression(png::Compression::Fast);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&self.pixels)?;
        writer.finish()?;
        Ok(bytes)
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Image({} x {})", self.height, self.width)
    }
}
