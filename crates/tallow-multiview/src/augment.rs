//! Random changes to a sample, which are the same for all its views and keep the cameras true.

use std::array::from_fn;
use std::f64::consts::TAU;

use derive_setters::Setters;
use ndarray::Axis;
use serde::{Deserialize, Serialize};
use tallow_loader::Rng;

use crate::camera::Pinhole;
use crate::image::{Crop, Rgb};
use crate::{Bucket, Error, Size, View};

/// What red, green and blue add to grey, as in torchvision.
const LUMA: [f64; 3] = [0.299, 0.587, 0.114];
const MID_GREY: f64 = 127.5;
/// The bits behind the point in a colour's arithmetic.
const FRACTION_BITS: u32 = 12;

/// The limits of the random changes to training samples. By default there are none.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Setters)]
#[setters(prefix = "with_")]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Augment {
    /// Views are enlarged by 1 to this many times, and cropped. Default 1.
    pub zoom: f64,
    /// How far that crop may move: 0 keeps it in the middle, and 1 lets it reach the edge. Default 1.
    pub shift: f64,
    /// Views are loaded this many times larger, so that a zoom up to that loses no detail. Default 1.
    pub oversample: f64,
    /// The probability of a horizontal flip. Default 0.
    pub flip: f64,
    /// Brightness is multiplied by 1 − this to 1 + this. Default 0.
    pub brightness: f64,
    /// Likewise the distance from mid grey.
    pub contrast: f64,
    /// Likewise the distance from a pixel's own grey.
    pub saturation: f64,
    /// Hue turns by up to this share of the circle, either way. Default 0.
    pub hue: f64,
}

impl Default for Augment {
    fn default() -> Self {
        Self {
            zoom: 1.0,
            shift: 1.0,
            oversample: 1.0,
            flip: 0.0,
            brightness: 0.0,
            contrast: 0.0,
            saturation: 0.0,
            hue: 0.0,
        }
    }
}

/// The changes to one sample.
pub(crate) struct Changes {
    zoom: f64,
    /// Where the crop lies in the room that it has, from 0 to 1 on each axis.
    position: [f64; 2],
    pub(crate) is_flipped: bool,
    colours: Option<ColourMatrix>,
}

/// Each output channel from red, green, blue and 1, in fixed point.
struct ColourMatrix([[i32; 4]; 3]);

impl Augment {
    pub(crate) fn check(&self) -> Result<(), Error> {
        for (setting, value, least, most) in [
            ("augment.zoom", self.zoom, 1.0, 16.0),
            ("augment.shift", self.shift, 0.0, 1.0),
            ("augment.oversample", self.oversample, 1.0, 16.0),
            ("augment.flip", self.flip, 0.0, 1.0),
            ("augment.brightness", self.brightness, 0.0, 1.0),
            ("augment.contrast", self.contrast, 0.0, 1.0),
            ("augment.saturation", self.saturation, 0.0, 1.0),
            ("augment.hue", self.hue, 0.0, 0.5),
        ] {
            if !(least..=most).contains(&value) {
                return Err(Error::setting(
                    setting,
                    format!("must be {least} to {most}, not {value}"),
                ));
            }
        }
        Ok(())
    }

    /// What a source is asked for, to fill `bucket`.
    pub(crate) fn to_load(self, bucket: &Bucket) -> Bucket {
        let [width, height] =
            bucket.size.sides().map(|side| (side as f64 * self.oversample).round() as usize);
        Bucket { size: Size { height, width }, ..bucket.clone() }
    }

    /// Every number is always drawn, so that one setting does not change another's draw.
    pub(crate) fn draw(&self, mut rng: Rng) -> Changes {
        let zoom = 1.0 + (self.zoom - 1.0) * rng.uniform();
        let position = from_fn(|_| 0.5 + self.shift * (rng.uniform() - 0.5));
        let is_flipped = rng.uniform() < self.flip;
        let limits = [self.brightness, self.contrast, self.saturation, self.hue];
        let drawn = limits.map(|limit| limit * (2.0 * rng.uniform() - 1.0));
        let colours = (limits != [0.0; 4]).then(|| ColourMatrix::new(drawn));
        Changes { zoom, position, is_flipped, colours }
    }
}

impl Changes {
    /// Leaves the view at `size`.
    pub(crate) fn apply(&self, view: &mut View, size: Size) -> Result<(), String> {
        if self.zoom != 1.0 || view.pixels.dim() != (size.height, size.width, 3) {
            self.crop(view, size)?;
        }
        if self.is_flipped {
            flip(view);
        }
        if let Some(colours) = &self.colours {
            let mut image = Rgb::from_array(std::mem::take(&mut view.pixels));
            colours.apply(image.bytes.as_chunks_mut().0);
            view.pixels = image.into_array();
        }
        Ok(())
    }

    fn crop(&self, view: &mut View, size: Size) -> Result<(), String> {
        let image = Rgb::from_array(std::mem::take(&mut view.pixels));
        let crop =
            Crop::new(image.size.map(|side| side as f64), size.sides(), self.zoom, self.position);
        view.intrinsics = crop.camera(Pinhole::from_intrinsics(view.intrinsics)).intrinsics();
        view.pixels = image.resized(crop.region, size.sides())?.into_array();
        view.depth = view.depth.take().map(|depth| crop.nearest(&depth));
        view.mask = view.mask.take().map(|mask| crop.nearest(&mask));
        Ok(())
    }
}

/// Mirrors the world's x and the camera's, so the pose stays a rotation and a shift.
fn flip(view: &mut View) {
    let mut image = Rgb::from_array(std::mem::take(&mut view.pixels));
    let width = image.size[0];
    let (pixels, _) = image.bytes.as_chunks_mut::<3>();
    for row in pixels.chunks_mut(width) {
        row.reverse();
    }
    view.pixels = image.into_array();
    if let Some(depth) = &mut view.depth {
        depth.invert_axis(Axis(1));
    }
    if let Some(mask) = &mut view.mask {
        mask.invert_axis(Axis(1));
    }
    view.intrinsics[2] = width as f64 - view.intrinsics[2];
    for other in 1..4 {
        view.c2w[0][other] = 0.0 - view.c2w[0][other];
        view.c2w[other][0] = 0.0 - view.c2w[other][0];
    }
}

impl ColourMatrix {
    /// From how far each quality is changed. A colour's result depends on nothing else in the
    /// image, so a point has one colour in all views.
    fn new([brightness, contrast, saturation, hue]: [f64; 4]) -> Self {
        let gain = (1.0 + brightness) * (1.0 + contrast);
        let mut rows = [[0; 4]; 3];
        for (row, entries) in rows.iter_mut().enumerate() {
            for (column, entry) in entries[..3].iter_mut().enumerate() {
                let products = (0..3)
                    .map(|k| hue_entry(hue, row, k) * saturation_entry(saturation, k, column));
                *entry = fixed_point(gain * products.sum::<f64>());
            }
            // The half rounds the result.
            entries[3] = fixed_point(0.5 - MID_GREY * contrast);
        }
        Self(rows)
    }

    fn apply(&self, pixels: &mut [[u8; 3]]) {
        let rows = self.0;
        pulp::Arch::new().dispatch(
            #[inline(always)]
            || {
                for pixel in pixels {
                    let [red, green, blue] = *pixel;
                    for (channel, [r, g, b, one]) in pixel.iter_mut().zip(rows) {
                        let sum = r * i32::from(red) + g * i32::from(green) + b * i32::from(blue);
                        *channel = ((sum + one) >> FRACTION_BITS).clamp(0, 255) as u8;
                    }
                }
            },
        );
    }
}

/// An entry of the matrix that moves a colour away from its own grey by the share `change`.
fn saturation_entry(change: f64, row: usize, column: usize) -> f64 {
    (1.0 + change) * f64::from(row == column) - change * LUMA[column]
}

/// An entry of the matrix that turns a colour about the axis of greys, by Rodrigues' formula.
fn hue_entry(turns: f64, row: usize, column: usize) -> f64 {
    let (sin, cos) = (TAU * turns).sin_cos();
    let by_diagonal = [cos, -sin / 3f64.sqrt(), sin / 3f64.sqrt()];
    (1.0 - cos) / 3.0 + by_diagonal[(3 + column - row) % 3]
}

fn fixed_point(number: f64) -> i32 {
    (number * f64::from(1 << FRACTION_BITS)).round() as i32
}
