//! Depth maps and masks, from an image or a NumPy array.

use ndarray::{Array2, ShapeBuilder};
use tallow_files::{NpyHeader, NumberKind};

use super::Encoded;
use super::faults::{check_size, text};
use super::samples::{Samples, Values};

/// JPEG rings around an edge, so there a mask's zero is anything dark.
const DARKEST_KEPT_IN_JPEG: f32 = 128.0;
const SATURATED: f32 = u16::MAX as f32;

/// A depth file's values, before any scale.
pub(crate) struct RawDepth {
    pub(crate) values: Array2<f32>,
    /// Whether the file's type is an integer.
    pub(crate) are_whole: bool,
}

/// The largest value of 16 bits is no measurement: 7-Scenes and 2D-3D-S write it where the depth is
/// unknown, and others where it is too far. It becomes 0.
pub(crate) fn depth_of(bytes: &[u8], max_pixels: u64) -> Result<RawDepth, String> {
    if is_npy(bytes) {
        let (mut values, kind) = npy(bytes, max_pixels)?;
        let are_whole = kind != NumberKind::Float;
        if are_whole && values.iter().all(|&value| value <= SATURATED) {
            values.mapv_inplace(zero_if_saturated);
        }
        return Ok(RawDepth { values, are_whole });
    }
    if bytes.starts_with(b"PK") {
        return Err("it is an archive such as .npz; save the one array as .npy".into());
    }
    let Samples { size, channels, values } = Encoded::open(bytes, max_pixels)?.into_samples()?;
    let are_whole = match values {
        Values::Bytes(_) => {
            return Err(
                "it has 8 bits, so it is a picture of depth; a depth map has 16 or 32".into()
            );
        }
        Values::Words(_) => true,
        Values::Numbers { are_whole, .. } => are_whole,
    };
    let has_16_bits = matches!(values, Values::Words(_));
    let mut values = values.into_floats();
    // Renderers repeat the one value in red, green and blue.
    if channels > 2 && values.chunks(channels).any(|pixel| pixel[1..3] != [pixel[0]; 2]) {
        return Err("its channels differ; a depth map has one".into());
    }
    if channels > 1 {
        values = values.into_iter().step_by(channels).collect();
    }
    let mut values = Array2::from_shape_vec((size[1], size[0]), values).map_err(text)?;
    if has_16_bits {
        values.mapv_inplace(zero_if_saturated);
    }
    Ok(RawDepth { values, are_whole })
}

fn zero_if_saturated(value: f32) -> f32 {
    if value == SATURATED { 0.0 } else { value }
}

/// 1 where any colour of a mask's file is above 0.
pub(crate) fn mask_of(bytes: &[u8], max_pixels: u64) -> Result<Array2<u8>, String> {
    if is_npy(bytes) {
        let (values, _) = npy(bytes, max_pixels)?;
        return Ok(values.mapv(|value| u8::from(value > 0.0)));
    }
    let encoded = Encoded::open(bytes, max_pixels)?;
    let darkest = if encoded.is_jpeg() { DARKEST_KEPT_IN_JPEG } else { f32::MIN_POSITIVE };
    let Samples { size, channels, values } = encoded.into_samples()?;
    let values = values.into_floats();
    let kept =
        Vec::from_iter(values.chunks(channels).map(|pixel| u8::from(is_kept(pixel, darkest))));
    check_one_mask(&values, channels, &kept)?;
    Array2::from_shape_vec((size[1], size[0]), kept).map_err(text)
}

/// Refuses an image in which black does not mean ignored. `kept` is what its colours say.
fn check_one_mask(values: &[f32], channels: usize, kept: &[u8]) -> Result<(), String> {
    let pixels = values.chunks(channels);
    let mut with_kept = pixels.clone().zip(kept);
    let has_transparency = pixels.clone().any(is_transparent);
    if has_transparency && with_kept.any(|(pixel, &kept)| is_transparent(pixel) == (kept == 1)) {
        return Err(
            "its colours and its transparency are two masks; save it with one channel".into()
        );
    }
    let is_varied = pixels.clone().any(|pixel| pixel != &values[..channels]);
    if is_varied && pixels.clone().any(is_coloured) && !kept.contains(&0) {
        return Err("it has several colours and no black, so it is a picture of a mask".into());
    }
    Ok(())
}

/// A pixel's grey, or its red, green and blue, without any alpha.
fn colours(pixel: &[f32]) -> &[f32] {
    if pixel.len() > 2 { &pixel[..3] } else { &pixel[..1] }
}

fn is_kept(pixel: &[f32], darkest: f32) -> bool {
    colours(pixel).iter().any(|&value| value >= darkest)
}

fn is_transparent(pixel: &[f32]) -> bool {
    pixel.get(colours(pixel).len()) == Some(&0.0)
}

fn is_coloured(pixel: &[f32]) -> bool {
    colours(pixel).iter().any(|&value| value != pixel[0])
}

fn is_npy(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x93NUMPY")
}

fn npy(bytes: &[u8], max_pixels: u64) -> Result<(Array2<f32>, NumberKind), String> {
    let header = NpyHeader::of_bytes(bytes)?;
    let (&[height, width] | &[height, width, 1] | &[1, height, width]) = &header.shape[..] else {
        return Err(format!("its shape is {:?}, not (height, width)", header.shape));
    };
    check_size([width, height], max_pixels)?;
    let mut values = Vec::new();
    header.numbers.append_f32(&bytes[header.first_byte as usize..], &mut values);
    let shape = (height, width).set_f(header.is_column_major);
    let map = Array2::from_shape_vec(shape, values).map_err(text)?;
    Ok((map, header.numbers.kind()))
}
