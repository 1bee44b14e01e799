//! Draws a pair of views with their matches.

use anyhow::Result;
use ndarray::{Array3, s};
use tallow_multiview::View;

use super::geometry::{Camera, Epipolar, distance};
use super::matching::Match;

const GAP: usize = 8;
/// One for each match that is shown. Okabe and Ito's, which colour-blind readers can tell apart.
const COLOURS: [[u8; 3]; 7] = [
    [230, 159, 0],
    [86, 180, 233],
    [0, 158, 115],
    [240, 228, 66],
    [0, 114, 178],
    [213, 94, 0],
    [204, 121, 167],
];

/// A PNG of two views. Some matches are ringed in both, and the second has the part of
/// their epipolar lines that is in front of both cameras.
pub(super) fn epipolar_lines(views: [&View; 2], matches: &[Match]) -> Result<Vec<u8>> {
    let [first, second] = views.map(Camera::of);
    let [mut left, mut right] = views.map(|view| view.pixels.clone());
    let shown = matches.iter().step_by(matches.len().div_ceil(COLOURS.len()));
    for (&[here, there], colour) in shown.zip(COLOURS) {
        let line = Epipolar::new(&first, here, &second);
        let is_on_ring = |centre, pixel| (4.0..6.5).contains(&distance(centre, pixel));
        paint(&mut left, colour, |pixel| is_on_ring(here, pixel));
        paint(&mut right, colour, |pixel| is_on_ring(there, pixel) || line.error(pixel) < 0.7);
    }
    let (left_height, left_width, _) = left.dim();
    let (right_height, right_width, _) = right.dim();
    let width = left_width + GAP + right_width;
    let height = left_height.max(right_height);
    let mut sheet = Array3::from_elem((height, width, 3), 128);
    sheet.slice_mut(s![..left_height, ..left_width, ..]).assign(&left);
    sheet.slice_mut(s![..right_height, left_width + GAP.., ..]).assign(&right);
    png([width, height], sheet.as_slice().unwrap_or_default())
}

fn paint(image: &mut Array3<u8>, colour: [u8; 3], covers: impl Fn([f64; 2]) -> bool) {
    let (height, width, _) = image.dim();
    for (y, x) in ndarray::indices((height, width)) {
        if covers([x as f64 + 0.5, y as f64 + 0.5]) {
            image.slice_mut(s![y, x, ..]).assign(&ndarray::aview1(&colour));
        }
    }
}

pub(super) fn png([width, height]: [usize; 2], rgb: &[u8]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, width as u32, height as u32);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header()?.write_image_data(rgb)?;
    Ok(bytes)
}
