//! Gives what a pinhole camera would have seen, at the delivered size.

use ndarray::Array2;

use super::crop::{Region, pixel_at};
use super::{Crop, Encoded, Fit, Rgb};
use crate::camera::{Camera, Pinhole, is_scaled_copy};
use crate::lens::Distortion;

/// A distorted photo is first filtered to this many times the delivered resolution: low enough that
/// the warp does not alias, high enough that it adds little blur.
const OVERSAMPLING: f64 = 1.5;
const MOST_ZOOM: f64 = 2.0;
const BORDER_SAMPLES: usize = 16;
/// How far a map's aspect may be from its image's. ScanNet's 640×480 depth maps belong to photos of
/// 1296×968, and depth networks round sides to a multiple of their patch.
const ASPECT_TOLERANCE: f64 = 0.02;

/// Where in a photo each delivered pixel is. An image, its depth map and its mask share one.
#[derive(Clone, Copy)]
pub(crate) struct Framing {
    /// The photo's camera and size.
    lens: Pinhole,
    distortion: Distortion,
    whole: [f64; 2],
    /// What is delivered where there is no distortion.
    crop: Crop,
    /// The result's camera and size.
    pub(crate) delivered: Pinhole,
    size: [usize; 2],
}

impl Framing {
    pub(crate) fn new(camera: &Camera, photo: [usize; 2], fit: Fit) -> Result<Self, String> {
        let whole = photo.map(|side| side as f64);
        let lens = camera.for_image(whole)?;
        let size = fit.size_for(whole);
        let crop = Crop::new(whole, size, 1.0, [0.5; 2]);
        let delivered = crop.camera(lens);
        let framing = Self { lens, distortion: camera.distortion, whole, crop, delivered, size };
        if framing.is_distorted() { framing.within_photo() } else { Ok(framing) }
    }

    pub(crate) fn image(&self, encoded: Encoded<'_>, background: [u8; 3]) -> Result<Rgb, String> {
        if !self.is_distorted() {
            return encoded.resampled(self.crop.region, self.size, background);
        }
        let scale = (OVERSAMPLING * self.delivered.focal[0] / self.lens.focal[0]).min(1.0);
        let filtered_size = self.whole.map(|side| (side * scale).ceil() as usize);
        let photo = Region::whole(encoded.size());
        let filtered = encoded.resampled(photo, filtered_size, background)?;

        let [width, height] = self.size;
        let to_filtered = [0, 1].map(|axis| filtered_size[axis] as f64 / self.whole[axis]);
        let mut pixels = Vec::with_capacity(width * height);
        for y in 0..height {
            pixels.extend((0..width).map(|x| {
                let [x, y] = self.in_photo(centre_of(x, y));
                filtered.sample([x * to_filtered[0], y * to_filtered[1]])
            }));
        }
        Ok(Rgb { bytes: pixels.into_flattened(), size: self.size })
    }

    /// Gives each pixel the nearest value of a map that covers the photo, so that no edge is blended.
    /// A map of another aspect is an error, unless it `may_stretch`.
    pub(crate) fn map<T: Copy>(
        &self,
        map: &Array2<T>,
        may_stretch: bool,
    ) -> Result<Array2<T>, String> {
        let (height, width) = map.dim();
        let [photo_width, photo_height] = self.whole;
        self.check_aspect([width as f64, height as f64], may_stretch)?;
        if !self.is_distorted() {
            return Ok(self.crop.nearest_within(map, self.whole));
        }
        Ok(Array2::from_shape_fn((self.size[1], self.size[0]), |(y, x)| {
            let [x, y] = self.in_photo(centre_of(x, y));
            map[(pixel_at(y / photo_height, height), pixel_at(x / photo_width, width))]
        }))
    }

    fn check_aspect(&self, [width, height]: [f64; 2], may_stretch: bool) -> Result<(), String> {
        let [photo_width, photo_height] = self.whole;
        if (width - height) * (photo_width - photo_height) < 0.0 {
            return Err(format!(
                "it is {width}×{height}, and so lies across its image of {photo_width}×{photo_height}"
            ));
        }
        let stretch = (width / height) / (photo_width / photo_height);
        let is_close = (stretch - 1.0).abs() <= ASPECT_TOLERANCE;
        if may_stretch || is_close || is_scaled_copy([width, height], self.whole) {
            return Ok(());
        }
        Err(format!(
            "it is {width}×{height}, which has another aspect than its image of {photo_width}×{photo_height}; \
             undistort or crop it as the image was, or set `stretch_maps` if it is the whole image squeezed"
        ))
    }

    /// Turns the lengths of the delivered pixels' rays into z.
    pub(crate) fn lengths_to_z(&self, depth: &mut Array2<f32>) {
        for ((y, x), depth) in depth.indexed_iter_mut() {
            let [x, y] = self.delivered.ray(centre_of(x, y));
            *depth /= (1.0 + x * x + y * y).sqrt() as f32;
        }
    }

    fn is_distorted(&self) -> bool {
        self.distortion != Distortion::default()
    }

    fn in_photo(&self, point: [f64; 2]) -> [f64; 2] {
        let bent = self.distortion.apply(self.delivered.ray(point));
        [0, 1].map(|axis| bent[axis] * self.lens.focal[axis] + self.lens.centre[axis])
    }

    /// Zooms in just so far that every delivered pixel was photographed, and none is made up.
    fn within_photo(self) -> Result<Self, String> {
        if self.is_within_photo() {
            return Ok(self);
        }
        let mut too_little = 1.0;
        let mut enough = MOST_ZOOM;
        for _ in 0..16 {
            let zoom = (too_little + enough) / 2.0;
            if self.zoomed(zoom).is_within_photo() {
                enough = zoom;
            } else {
                too_little = zoom;
            }
        }
        let zoomed = self.zoomed(enough);
        if !zoomed.is_within_photo() {
            return Err("the distortion is too strong to undo".into());
        }
        Ok(zoomed)
    }

    fn zoomed(self, zoom: f64) -> Self {
        let Pinhole { focal, centre } = self.delivered;
        let middle = self.size.map(|side| side as f64 / 2.0);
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

fn centre_of(x: usize, y: usize) -> [f64; 2] {
    [x as f64 + 0.5, y as f64 + 0.5]
}
