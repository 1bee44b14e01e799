//! JPEG images. EXIF rotation is ignored, as COLMAP ignores it.

use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, JpegScale};

use super::Rgb;
use super::crop::Region;
use super::faults::{damaged, text};

const END_MARKER: [u8; 2] = [0xff, 0xd9];

/// The scales at which a JPEG image can be decoded for less work, from the smallest.
const REDUCED_SCALES: [JpegScale; 7] = [
    JpegScale::Eighth,
    JpegScale::Quarter,
    JpegScale::ThreeEighths,
    JpegScale::Half,
    JpegScale::FiveEighths,
    JpegScale::ThreeQuarters,
    JpegScale::SevenEighths,
];

/// An image whose headers have been read.
pub(super) struct Jpeg<'a> {
    decoder: Box<JpegDecoder<ZCursor<&'a [u8]>>>,
    bytes: &'a [u8],
    is_progressive: bool,
    /// Width and height.
    pub(super) size: [usize; 2],
}

impl<'a> Jpeg<'a> {
    pub(super) fn open(bytes: &'a [u8]) -> Result<Self, String> {
        // Some cameras write stray bytes between the headers, which harm no pixel.
        let lenient = DecoderOptions::default()
            .set_strict_mode(false)
            .set_max_width(u16::MAX.into())
            .set_max_height(u16::MAX.into())
            .jpeg_set_out_colorspace(ColorSpace::RGB);
        let mut decoder = Box::new(JpegDecoder::new_with_options(ZCursor::new(bytes), lenient));
        decoder.decode_headers().map_err(damaged("JPEG"))?;
        // A lenient decoder would fill the rest of a damaged image with grey.
        decoder.set_options(lenient.set_strict_mode(true));
        let info = decoder.info().ok_or("the JPEG image states no size")?;
        let size = [info.width.into(), info.height.into()];
        Ok(Self { decoder, bytes, is_progressive: info.sof.is_progressive(), size })
    }

    /// Decodes at the fewest eighths of full size that reach `scale`. Gives the pixels, and where in
    /// them the region is.
    pub(super) fn decode(mut self, region: Region, scale: f64) -> Result<(Rgb, Region), String> {
        let eighths = (scale * 8.0).ceil().clamp(1.0, 8.0) as usize;
        let size = self.size.map(|side| (side * eighths).div_ceil(8));
        let mut pixels = vec![0; 3 * size[0] * size[1]];
        let mut outcome = self.decode_into(eighths, &mut pixels);
        // Some writers leave out the end marker. A progressive image needs it, since nothing else
        // tells that no further scan has been cut off.
        if matches!(outcome, Err(DecodeErrors::ExhaustedData)) && !self.is_progressive {
            let ended = [self.bytes, &END_MARKER].concat();
            outcome = Jpeg::open(&ended)?.decode_into(eighths, &mut pixels);
        }
        outcome.map_err(damaged("JPEG"))?;

        let factor = eighths as f64 / 8.0;
        let region = Region {
            corner: region.corner.map(|position| position * factor),
            size: region.size.map(|side| side * factor),
        };
        Ok((Rgb { size, bytes: pixels }, region))
    }

    fn decode_into(&mut self, eighths: usize, pixels: &mut [u8]) -> Result<(), DecodeErrors> {
        match REDUCED_SCALES.get(eighths - 1) {
            Some(&reduced) => self.decoder.decode_scaled_into(reduced, pixels),
            None => self.decoder.decode_into(pixels),
        }
    }
}

/// Keeps colour at full resolution: at a model's sizes, halving it shows.
pub(crate) fn encode(image: &Rgb, quality: u8) -> Result<Vec<u8>, String> {
    let [Ok(width), Ok(height)] = image.size.map(u16::try_from) else {
        return Err(format!("a JPEG image's sides are at most {} pixels", u16::MAX));
    };
    let mut bytes = Vec::new();
    let mut encoder = Encoder::new(&mut bytes, quality);
    encoder.set_sampling_factor(SamplingFactor::R_4_4_4);
    encoder.encode(&image.bytes, width, height, ColorType::Rgb).map_err(text)?;
    Ok(bytes)
}
