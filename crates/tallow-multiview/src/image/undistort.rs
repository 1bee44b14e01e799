//! Gives what a pinhole camera would have seen.

use super::decode::Encoded;
use super::{Region, Rgb, resampled};
use crate::camera::{Distortion, Pinhole};

/// The photo is first filtered to this many times the delivered resolution: low enough that the
/// warp does not alias, high enough that it adds little blur.
const OVERSAMPLING: f64 = 1.5;
const MOST_ZOOM: f64 = 2.0;
const BORDER_SAMPLES: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Warp {
    /// The photo's camera and size.
    pub(super) lens: Pinhole,
    pub(super) distortion: Distortion,
    pub(super) whole: [f64; 2],
    /// The result's.
    pub(super) delivered: Pinhole,
    pub(super) size: [usize; 2],
}

impl Warp {
    pub(super) fn apply(
        self,
        encoded: Encoded<'_>,
        background: [u8; 3],
    ) -> Result<(Rgb, Pinhole), String> {
        let warp = self.within_photo()?;
        let scale = (OVERSAMPLING * warp.delivered.focal[0] / warp.lens.focal[0]).min(1.0);
        let filtered_size = warp.whole.map(|side| (side * scale).ceil() as usize);
        let filtered = resampled(
            encoded,
            Region { corner: [0.0; 2], size: warp.whole },
            filtered_size,
            background,
        )?;

        let ([width, height], to_filtered) =
            (warp.size, [0, 1].map(|axis| filtered_size[axis] as f64 / warp.whole[axis]));
        let mut pixels = Vec::with_capacity(width * height);
        for y in 0..height {
            pixels.extend((0..width).map(|x| {
                let [x, y] = warp.in_photo([x as f64 + 0.5, y as f64 + 0.5]);
                sample(&filtered, [x * to_filtered[0], y * to_filtered[1]])
            }));
        }
        Ok((Rgb { bytes: pixels.into_flattened(), size: warp.size }, warp.delivered))
    }

    fn in_photo(&self, point: [f64; 2]) -> [f64; 2] {
        let bent =
            self.distortion.apply([0, 1].map(|axis| {
                (point[axis] - self.delivered.centre[axis]) / self.delivered.focal[axis]
            }));
        [0, 1].map(|axis| bent[axis] * self.lens.focal[axis] + self.lens.centre[axis])
    }

    /// Zooms in just so far that every delivered pixel was photographed, and none is made up.
    fn within_photo(self) -> Result<Self, String> {
        if self.is_within_photo() {
            return Ok(self);
        }
        let (mut too_little, mut enough) = (1.0, MOST_ZOOM);
        for _ in 0..16 {
            let zoom = (too_little + enough) / 2.0;
            *if self.zoomed(zoom).is_within_photo() { &mut enough } else { &mut too_little } = zoom;
        }
        Some(self.zoomed(enough))
            .filter(Self::is_within_photo)
            .ok_or("the distortion is too strong to undo".into())
    }

    fn zoomed(self, zoom: f64) -> Self {
        let (Pinhole { focal, centre }, middle) =
            (self.delivered, self.size.map(|side| side as f64 / 2.0));
        let centre = [0, 1].map(|axis| middle[axis] + (centre[axis] - middle[axis]) * zoom);
        Self { delivered: Pinhole { focal: focal.map(|focal| focal * zoom), centre }, ..self }
    }

    fn is_within_photo(&self) -> bool {
        let along = (0..=BORDER_SAMPLES).map(|sample| sample as f64 / BORDER_SAMPLES as f64);
        along.flat_map(|t| [[t, 0.0], [t, 1.0], [0.0, t], [1.0, t]]).all(|share| {
            let point =
                self.in_photo([0, 1].map(|axis| 0.5 + share[axis] * (self.size[axis] - 1) as f64));
            (0..2).all(|axis| (0.0..=self.whole[axis]).contains(&point[axis]))
        })
    }
}

/// Bilinear, with the edge pixels continued outward.
fn sample(image: &Rgb, point: [f64; 2]) -> [u8; 3] {
    let [(left, right, across), (top, bottom, down)] = [0, 1].map(|axis| {
        let last = image.size[axis] - 1;
        let at = (point[axis] - 0.5).clamp(0.0, last as f64);
        (at as usize, (at as usize + 1).min(last), (at - (at as usize) as f64) as f32)
    });
    let (pixels, _) = image.bytes.as_chunks::<3>();
    let at = |x: usize, y: usize| pixels[y * image.size[0] + x].map(f32::from);
    let blend = |a: [f32; 3], b: [f32; 3], share: f32| {
        [0, 1, 2].map(|channel| a[channel] + (b[channel] - a[channel]) * share)
    };
    let [upper, lower] = [top, bottom].map(|y| blend(at(left, y), at(right, y), across));
    blend(upper, lower, down).map(|value| (value + 0.5) as u8)
}
