//! The kinds of image, told apart by content.

use super::Rgb;
#[cfg(feature = "codecs")]
use super::codecs::{tiff, webp};
use super::crop::Region;
use super::faults::{check_size, damaged};
use super::jpeg::Jpeg;
use super::samples::{Samples, Values};

/// An image whose size is known.
pub(crate) struct Encoded<'a>(Kind<'a>);

enum Kind<'a> {
    /// It can be decoded at a smaller scale.
    Jpeg(Jpeg<'a>),
    Decoded(Samples),
}

impl<'a> Encoded<'a> {
    pub(crate) fn open(bytes: &'a [u8], max_pixels: u64) -> Result<Self, String> {
        let samples = match bytes {
            [0xff, 0xd8, ..] => {
                let jpeg = Jpeg::open(bytes)?;
                check_size(jpeg.size, max_pixels)?;
                return Ok(Self(Kind::Jpeg(jpeg)));
            }
            [0x89, b'P', b'N', b'G', ..] => png(bytes, max_pixels)?,
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => {
                webp(bytes, max_pixels)?
            }
            [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => tiff(bytes, max_pixels)?,
            _ => {
                let found = tallow_files::identify(bytes).unwrap_or("another kind of file");
                return Err(format!("expected a JPEG, PNG, WebP or TIFF image, found {found}"));
            }
        };
        Ok(Self(Kind::Decoded(samples)))
    }

    pub(crate) fn raw(Rgb { bytes, size }: Rgb) -> Self {
        Self(Kind::Decoded(Samples { size, channels: 3, values: Values::Bytes(bytes) }))
    }

    /// Width and height.
    pub(crate) fn size(&self) -> [usize; 2] {
        match &self.0 {
            Kind::Jpeg(jpeg) => jpeg.size,
            Kind::Decoded(samples) => samples.size,
        }
    }

    /// A region at another size.
    pub(super) fn resampled(
        self,
        region: Region,
        size: [usize; 2],
        background: [u8; 3],
    ) -> Result<Rgb, String> {
        let scale = (size[0] as f64 / region.size[0]).max(size[1] as f64 / region.size[1]);
        let (source, region) = match self.0 {
            Kind::Jpeg(jpeg) => jpeg.decode(region, scale)?,
            Kind::Decoded(samples) => (samples.into_rgb(background)?, region),
        };
        source.resized(region, size)
    }

    pub(super) fn is_jpeg(&self) -> bool {
        matches!(self.0, Kind::Jpeg(_))
    }

    pub(super) fn into_samples(self) -> Result<Samples, String> {
        let size = self.size();
        match self.0 {
            Kind::Jpeg(jpeg) => {
                let (image, _) = jpeg.decode(Region::whole(size), 1.0)?;
                Ok(Samples { size, channels: 3, values: Values::Bytes(image.bytes) })
            }
            Kind::Decoded(samples) => Ok(samples),
        }
    }
}

fn png(bytes: &[u8], max_pixels: u64) -> Result<Samples, String> {
    let mut decoder = png::Decoder::new(std::io::Cursor::new(bytes));
    decoder.set_transformations(png::Transformations::EXPAND);
    let reader = decoder.read_info().map_err(damaged("PNG"))?;
    check_size([reader.info().width as usize, reader.info().height as usize], max_pixels)?;
    Samples::of_png(reader)
}

#[cfg(not(feature = "codecs"))]
use {needs_codecs as tiff, needs_codecs as webp};

#[cfg(not(feature = "codecs"))]
fn needs_codecs(_: &[u8], _: u64) -> Result<Samples, String> {
    Err("it is a WebP or TIFF image, which needs a build with the feature `codecs`".into())
}
