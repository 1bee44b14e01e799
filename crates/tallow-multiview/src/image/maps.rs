//! Depth maps and masks, from an image or a NumPy array.

use ndarray::{Array2, ShapeBuilder};
use tallow_files::{NpyHeader, NumberKind};

use super::decode::check_size;
use super::samples::{Samples, Values};
use super::{Encoded, text};

/// JPEG rings around an edge, so there a mask's zero is anything dark.
const DARKEST_KEPT_IN_JPEG: f32 = 128.0;

/// A depth file's values as they stand, and whether they are of an integer type.
pub(crate) fn depth_of(bytes: &[u8], max_pixels: u64) -> Result<(Array2<f32>, bool), String> {
    if is_npy(bytes) {
        return npy(bytes, max_pixels);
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
    let mut values = values.into_floats();
    // Renderers repeat the one value in red, green and blue.
    if channels > 2 && values.chunks(channels).any(|pixel| pixel[1..3] != [pixel[0]; 2]) {
        return Err("its channels differ; a depth map has one".into());
    }
    if channels > 1 {
        values = values.into_iter().step_by(channels).collect();
    }
    Ok((Array2::from_shape_vec((size[1], size[0]), values).map_err(text)?, are_whole))
}

/// 1 where any colour of a mask's file is above 0.
pub(crate) fn mask_of(bytes: &[u8], max_pixels: u64) -> Result<Array2<u8>, String> {
    if is_npy(bytes) {
        return Ok(npy(bytes, max_pixels)?.0.mapv(|value| u8::from(value > 0.0)));
    }
    let encoded = Encoded::open(bytes, max_pixels)?;
    let darkest = if encoded.is_jpeg() { DARKEST_KEPT_IN_JPEG } else { f32::MIN_POSITIVE };
    let Samples { size, channels, values } = encoded.into_samples()?;
    let values = values.into_floats();
    let colours = if channels > 2 { 3 } else { 1 };
    let is_kept = |pixel: &[f32]| pixel[..colours].iter().any(|&value| value >= darkest);
    let pixels = values.chunks(channels);
    let is_clear = |pixel: &[f32]| pixel.get(colours) == Some(&0.0);
    if pixels.clone().any(is_clear) && pixels.clone().any(|pixel| is_clear(pixel) == is_kept(pixel))
    {
        return Err(
            "its colours and its transparency are two masks; save it with one channel".into()
        );
    }
    let is_coloured = |pixel: &[f32]| pixel[..colours].iter().any(|&value| value != pixel[0]);
    let is_varied = pixels.clone().any(|pixel| pixel != &values[..channels]);
    if is_varied && pixels.clone().any(is_coloured) && pixels.clone().all(is_kept) {
        return Err("it has several colours and no black, so it is a picture of a mask".into());
    }
    let kept = pixels.map(|pixel| u8::from(is_kept(pixel))).collect();
    Array2::from_shape_vec((size[1], size[0]), kept).map_err(text)
}

fn is_npy(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x93NUMPY")
}

fn npy(bytes: &[u8], max_pixels: u64) -> Result<(Array2<f32>, bool), String> {
    let header = NpyHeader::of_bytes(bytes)?;
    let (&[height, width] | &[height, width, 1] | &[1, height, width]) = &header.shape[..] else {
        return Err(format!("its shape is {:?}, not (height, width)", header.shape));
    };
    check_size([width, height], max_pixels)?;
    let mut values = Vec::new();
    header.numbers.append_f32(&bytes[header.first_byte as usize..], &mut values);
    let shape = (height, width).set_f(header.is_column_major);
    let map = Array2::from_shape_vec(shape, values).map_err(text)?;
    Ok((map, header.numbers.kind() != NumberKind::Float))
}
