use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use ndarray::Array3;

use super::crop::Region;
use super::faults::text;

/// Packed RGB pixels.
pub(crate) struct Rgb {
    pub(crate) bytes: Vec<u8>,
    /// Width and height.
    pub(crate) size: [usize; 2],
}

impl Rgb {
    /// From (height, width, 3), in any layout.
    pub(crate) fn from_array(pixels: Array3<u8>) -> Self {
        let (height, width, _) = pixels.dim();
        let length = pixels.len();
        let packed = if pixels.is_standard_layout() {
            pixels
        } else {
            pixels.as_standard_layout().into_owned()
        };
        let (mut bytes, offset) = packed.into_raw_vec_and_offset();
        bytes.drain(..offset.unwrap_or(0));
        bytes.truncate(length);
        Self { bytes, size: [width, height] }
    }

    pub(crate) fn into_array(self) -> Array3<u8> {
        let [width, height] = self.size;
        Array3::from_shape_vec((height, width, 3), self.bytes)
            .expect("there are three bytes a pixel")
    }

    /// A region at another size, with the antialiased bilinear filter that Pillow uses.
    pub(crate) fn resized(self, region: Region, size: [usize; 2]) -> Result<Self, String> {
        if size == self.size && region == Region::whole(size) {
            return Ok(self);
        }
        let [left, top] = region.corner;
        // Rounding must not put the box a hair outside the image.
        let [width, height] = [0, 1]
            .map(|axis| region.size[axis].min(self.size[axis] as f64 - region.corner[axis] - 1e-9));
        let options = ResizeOptions::new()
            .resize_alg(ResizeAlg::Convolution(FilterType::Bilinear))
            .crop(left, top, width, height);

        let [from_width, from_height] = self.size.map(|side| side as u32);
        let from = TypedImageRef::<U8x3>::from_buffer(from_width, from_height, &self.bytes)
            .map_err(text)?;
        let mut bytes = vec![0; size[0] * size[1] * 3];
        let mut to = TypedImage::<U8x3>::from_buffer(size[0] as u32, size[1] as u32, &mut bytes)
            .map_err(text)?;
        Resizer::new().resize_typed(&from, &mut to, &options).map_err(text)?;
        Ok(Self { bytes, size })
    }

    /// Bilinear, with the edge pixels continued outward.
    pub(super) fn sample(&self, point: [f64; 2]) -> [u8; 3] {
        let across = Neighbours::of(point[0], self.size[0]);
        let down = Neighbours::of(point[1], self.size[1]);
        let (pixels, _) = self.bytes.as_chunks::<3>();
        let [upper, lower] = [down.before, down.after].map(|y| {
            let left = pixels[y * self.size[0] + across.before].map(f32::from);
            let right = pixels[y * self.size[0] + across.after].map(f32::from);
            blend(left, right, across.share)
        });
        blend(upper, lower, down.share).map(|value| (value + 0.5) as u8)
    }
}

/// The two pixels of an axis whose centres lie around a coordinate.
struct Neighbours {
    before: usize,
    after: usize,
    /// How far the coordinate is from the first to the second.
    share: f32,
}

impl Neighbours {
    #[inline]
    fn of(coordinate: f64, side: usize) -> Self {
        let last = side - 1;
        let position = (coordinate - 0.5).clamp(0.0, last as f64);
        let before = position as usize;
        Self { before, after: (before + 1).min(last), share: (position - before as f64) as f32 }
    }
}

#[inline]
fn blend(from: [f32; 3], to: [f32; 3], share: f32) -> [f32; 3] {
    [0, 1, 2].map(|channel| from[channel] + (to[channel] - from[channel]) * share)
}
