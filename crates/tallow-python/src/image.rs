//! An array or a tensor as an image to log.

use ndarray::{ArrayViewD, IxDyn};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use tallow_mlflow::Image;

use crate::arguments::{array, to_numpy};
use crate::errors::{OrRaise, value_error};

pub(crate) fn image_of(value: &Bound<'_, PyAny>) -> PyResult<Image> {
    let any = to_numpy(value)?;
    let dtype = any.getattr("dtype")?;
    let kind: char = dtype.getattr("kind")?.extract()?;
    let value_bytes: usize = dtype.getattr("itemsize")?.extract()?;
    match (kind, value_bytes) {
        ('u', 1) => interleaved(array::<u8, IxDyn>("image", &any)?.as_array(), |byte| byte),
        ('f', _) => interleaved(array::<f32, IxDyn>("image", &any)?.as_array(), to_byte),
        _ => Err(PyTypeError::new_err(format!("an image is of uint8 or floats, not {dtype}"))),
    }
}

/// Rounds to the nearest. The cast clamps what is outside 0 to 1, and makes NaN black.
fn to_byte(value: f32) -> u8 {
    (value * 255.0 + 0.5) as u8
}

fn interleaved<T: Copy>(array: ArrayViewD<'_, T>, to_byte: impl Fn(T) -> u8) -> PyResult<Image> {
    // `array` has made the values contiguous.
    let values = array.as_slice().unwrap_or_default();
    let (height, width, pixels) = match *array.shape() {
        [height, width, 3] => (height, width, values.iter().map(|&value| to_byte(value)).collect()),
        [3, height, width] => {
            let plane = height * width;
            let mut pixels = vec![0; values.len()];
            for (index, pixel) in pixels.chunks_exact_mut(3).enumerate() {
                for (channel, byte) in pixel.iter_mut().enumerate() {
                    *byte = to_byte(values[channel * plane + index]);
                }
            }
            (height, width, pixels)
        }
        [height, width] => {
            (height, width, values.iter().flat_map(|&value| [to_byte(value); 3]).collect())
        }
        ref shape => {
            return Err(value_error(format!(
                "an image has the shape (H, W, 3), (3, H, W) or (H, W), not {shape:?}"
            )));
        }
    };
    Image::from_rgb(height, width, pixels).or_raise()
}
