//! WebP and TIFF. Of several frames or pages, the first is the image.

use std::io::Cursor;

use image_webp::WebPDecoder;
use tiff::ColorType;
use tiff::decoder::{Decoder, DecodingResult, Limits};

use super::faults::{check_size, damaged};
use super::samples::{Samples, Values};

/// RGBA of 16 bits, or one channel of 64.
const MOST_BYTES_PER_PIXEL: usize = 8;

pub(super) fn webp(bytes: &[u8], max_pixels: u64) -> Result<Samples, String> {
    let mut decoder = WebPDecoder::new(Cursor::new(bytes)).map_err(damaged("WebP"))?;
    let size = <[u32; 2]>::from(decoder.dimensions()).map(|side| side as usize);
    check_size(size, max_pixels)?;
    let channels = if decoder.has_alpha() { 4 } else { 3 };
    let mut pixels = vec![0; size[0] * size[1] * channels];
    decoder.read_image(&mut pixels).map_err(damaged("WebP"))?;
    Ok(Samples { size, channels, values: Values::Bytes(pixels) })
}

pub(super) fn tiff(bytes: &[u8], max_pixels: u64) -> Result<Samples, String> {
    let mut decoder = Decoder::new(Cursor::new(bytes)).map_err(damaged("TIFF"))?;
    let size = <[u32; 2]>::from(decoder.dimensions().map_err(damaged("TIFF"))?);
    let size = size.map(|side| side as usize);
    check_size(size, max_pixels)?;
    let channels = match decoder.colortype().map_err(damaged("TIFF"))? {
        ColorType::Gray(8..) => 1,
        ColorType::GrayA(8..) => 2,
        ColorType::RGB(8..) => 3,
        ColorType::RGBA(8..) => 4,
        other => return Err(format!("TIFF's colour type {other:?} is not supported")),
    };
    let mut limits = Limits::default();
    limits.decoding_buffer_size =
        limits.decoding_buffer_size.max(size[0] * size[1] * MOST_BYTES_PER_PIXEL);
    limits.intermediate_buffer_size = bytes.len();
    let mut decoded = decoder.with_limits(limits).read_image().map_err(damaged("TIFF"))?;
    let length = decoded.as_buffer(0).byte_len();
    let (values, bytes_each) = values_of(decoded)?;
    if length != size[0] * size[1] * channels * bytes_each {
        return Err("a TIFF image with separate planes or packed bits is not supported".into());
    }
    Ok(Samples { size, channels, values })
}

/// The values, and the bytes that each takes in the file.
fn values_of(decoded: DecodingResult) -> Result<(Values, usize), String> {
    fn numbers<T>(values: Vec<T>, are_whole: bool, convert: fn(T) -> f32) -> (Values, usize) {
        let values = values.into_iter().map(convert).collect();
        (Values::Numbers { values, are_whole }, size_of::<T>())
    }
    Ok(match decoded {
        DecodingResult::U8(bytes) => (Values::Bytes(bytes), 1),
        DecodingResult::U16(words) => (Values::Words(words), 2),
        DecodingResult::I16(values) => numbers(values, true, f32::from),
        DecodingResult::U32(values) => numbers(values, true, |x| x as f32),
        DecodingResult::I32(values) => numbers(values, true, |x| x as f32),
        DecodingResult::F16(values) => numbers(values, false, f32::from),
        DecodingResult::F32(values) => numbers(values, false, |x| x),
        DecodingResult::F64(values) => numbers(values, false, |x| x as f32),
        _ => return Err("this type of TIFF sample is not supported".into()),
    })
}
