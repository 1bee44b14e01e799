//! From an image file and its camera to the delivered pixels and their intrinsics.

mod decode;
mod undistort;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use ndarray::Array3;

use self::decode::Encoded;
use crate::camera::{Camera, Distortion, Pinhole};
use crate::{Error, SceneConfig, Size};

/// Room for 16-bit RGBA that does not compress, and for metadata.
const MAX_FILE_BYTES_PER_PIXEL: u64 = 9;

/// A rectangle of an image, in its pixels or fractions of them.
#[derive(Clone, Copy, Debug)]
struct Region {
    corner: [f64; 2],
    size: [f64; 2],
}

/// Packed RGB pixels.
struct Rgb {
    bytes: Vec<u8>,
    size: [usize; 2],
}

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
            Self::Cover(Size { height, width }) => [width, height],
            Self::Within(longest) => {
                let scale = (longest as f64 / whole[0].max(whole[1])).min(1.0);
                whole.map(|side| ((side * scale).round() as usize).max(1))
            }
        }
    }
}

/// The image's pixels, and fx, fy, cx, cy to match.
pub(crate) fn load(
    path: &Path,
    camera: &Camera,
    fit: Fit,
    config: &SceneConfig,
) -> Result<(Array3<u8>, [f64; 4]), Error> {
    let limit = config.max_image_pixels.saturating_mul(MAX_FILE_BYTES_PER_PIXEL).max(1 << 26);
    let bytes = tallow_files::read_bounded(path, limit)?;
    let delivered = catch_unwind(AssertUnwindSafe(|| deliver(&bytes, camera, fit, config)));
    let delivered = delivered.unwrap_or_else(|_| {
        Err("the image is damaged in a way that its decoder cannot take".into())
    });
    let (image, Pinhole { focal: [fx, fy], centre: [cx, cy] }) =
        delivered.map_err(|cause| Error::invalid(path, cause))?;
    let [width, height] = image.size;
    let pixels = Array3::from_shape_vec((height, width, 3), image.bytes)
        .map_err(|cause| Error::invalid(path, cause))?;
    Ok((pixels, [fx, fy, cx, cy]))
}

fn deliver(
    bytes: &[u8],
    camera: &Camera,
    fit: Fit,
    config: &SceneConfig,
) -> Result<(Rgb, Pinhole), String> {
    let encoded = Encoded::open(bytes, config.max_image_pixels)?;
    let whole = encoded.size().map(|side| side as f64);
    let lens = camera.for_image(whole)?;
    let size = fit.size_for(whole);

    // The crop is fractional, so one scale serves both axes and the centre stays the centre.
    let scale = (size[0] as f64 / whole[0]).max(size[1] as f64 / whole[1]);
    let covered = [0, 1].map(|axis| (size[axis] as f64 / scale).min(whole[axis]));
    let crop =
        Region { corner: [0, 1].map(|axis| (whole[axis] - covered[axis]) / 2.0), size: covered };
    let centre = [0, 1].map(|axis| (lens.centre[axis] - crop.corner[axis]) * scale);
    let delivered = Pinhole { focal: lens.focal.map(|focal| focal * scale), centre };

    if camera.distortion == Distortion::default() {
        return Ok((resampled(encoded, crop, size, config.background)?, delivered));
    }
    undistort::Warp { lens, distortion: camera.distortion, whole, delivered, size }
        .apply(encoded, config.background)
}

/// A region at another size, with the antialiased bilinear filter that Pillow uses.
fn resampled(
    encoded: Encoded<'_>,
    region: Region,
    size: [usize; 2],
    background: [u8; 3],
) -> Result<Rgb, String> {
    let scale = (size[0] as f64 / region.size[0]).max(size[1] as f64 / region.size[1]);
    let (source, Region { corner: [left, top], size: [width, height] }) =
        encoded.decode(region, scale, background)?;
    // Rounding must not put the box a hair outside the image.
    let (width, height) = (
        width.min(source.size[0] as f64 - left - 1e-9),
        height.min(source.size[1] as f64 - top - 1e-9),
    );
    let options = ResizeOptions::new()
        .resize_alg(ResizeAlg::Convolution(FilterType::Bilinear))
        .crop(left, top, width, height);

    let mut bytes = vec![0; size[0] * size[1] * 3];
    let from = TypedImageRef::<U8x3>::from_buffer(
        source.size[0] as u32,
        source.size[1] as u32,
        &source.bytes,
    )
    .map_err(text)?;
    let mut to = TypedImage::<U8x3>::from_buffer(size[0] as u32, size[1] as u32, &mut bytes)
        .map_err(text)?;
    Resizer::new().resize_typed(&from, &mut to, &options).map_err(text)?;
    Ok(Rgb { bytes, size })
}

fn text(error: impl ToString) -> String {
    error.to_string()
}
