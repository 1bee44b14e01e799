use std::path::PathBuf;

use ndarray::{Array2, Array3, Array4, Array5, s};
use rayon::prelude::*;

use crate::pose::{cross, dot};
use crate::{Size, View};

/// One rank's scenes for one step.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SceneBatch {
    /// Which of the config's buckets gave its shape. It is the same on every rank.
    pub bucket: usize,
    /// The views that the model sees.
    pub inputs: Views,
    /// The views that it should predict.
    pub targets: Views,
    /// Each row's scene, by name.
    pub scenes: Vec<String>,
    /// For each row, the number of the scene that the sampler drew.
    pub drawn: Vec<u64>,
    /// For each row, whether another scene stands in for that one.
    pub replaced: Vec<bool>,
    /// How many of the first rows are real. Any others are filler.
    pub real_rows: usize,
}

/// The inputs or the targets of a batch of B scenes with V views each.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Views {
    /// RGB: (B, V, 3, height, width).
    pub images: Array5<u8>,
    /// fx, fy, cx, cy, in pixels of those images: (B, V, 4).
    pub intrinsics: Array3<f32>,
    /// Camera to world, with OpenCV's axes: (B, V, 4, 4).
    pub c2w: Array4<f32>,
    /// Each view's number in its scene: (B, V).
    pub frames: Array2<u32>,
    /// Each view's file: (B, V).
    pub paths: Array2<PathBuf>,
}

impl Views {
    /// `scenes` hold equally many views, all of `size`.
    pub(crate) fn stack(scenes: &[&[View]], Size { height, width }: Size) -> Self {
        let (batch, views) = (scenes.len(), scenes[0].len());
        let mut images = vec![0; batch * views * 3 * height * width];
        images.par_chunks_mut(3 * height * width).enumerate().for_each(|(place, planes)| {
            let pixels = scenes[place / views][place % views].pixels.as_standard_layout();
            let (pixels, _) = pixels.as_slice().unwrap_or_default().as_chunks::<3>();
            let (red, rest) = planes.split_at_mut(height * width);
            let (green, blue) = rest.split_at_mut(height * width);
            for (((red, green), blue), pixel) in red.iter_mut().zip(green).zip(blue).zip(pixels) {
                [*red, *green, *blue] = *pixel;
            }
        });
        Self {
            images: Array5::from_shape_vec((batch, views, 3, height, width), images)
                .expect("it was made that long"),
            intrinsics: Array3::from_shape_fn((batch, views, 4), |(b, v, i)| {
                scenes[b][v].intrinsics[i] as f32
            }),
            c2w: Array4::from_shape_fn((batch, views, 4, 4), |(b, v, i, j)| {
                scenes[b][v].c2w[i][j] as f32
            }),
            frames: Array2::from_shape_fn((batch, views), |(b, v)| scenes[b][v].frame as u32),
            paths: Array2::from_shape_fn((batch, views), |(b, v)| scenes[b][v].path.clone()),
        }
    }

    /// The ray through each pixel's centre in Plücker coordinates: (B, V, 6, height, width). First
    /// comes the moment, origin × direction, then the unit direction.
    pub fn rays(&self) -> Array5<f32> {
        let (batch, views, _, height, width) = self.images.dim();
        let mut rays = Array5::zeros((batch, views, 6, height, width));
        for (b, v) in ndarray::indices((batch, views)) {
            let [fx, fy, cx, cy] = std::array::from_fn(|i| f64::from(self.intrinsics[(b, v, i)]));
            let rows: [[f64; 4]; 3] =
                std::array::from_fn(|i| std::array::from_fn(|j| self.c2w[(b, v, i, j)].into()));
            let mut rays = rays.slice_mut(s![b, v, .., .., ..]);
            for (y, x) in ndarray::indices((height, width)) {
                let in_camera = [(x as f64 + 0.5 - cx) / fx, (y as f64 + 0.5 - cy) / fy, 1.0];
                let direction = rows.map(|[a, b, c, _]| dot([a, b, c], in_camera));
                let length = dot(direction, direction).sqrt();
                let direction = direction.map(|part| part / length);
                for (channel, value) in cross(rows.map(|row| row[3]), direction)
                    .into_iter()
                    .chain(direction)
                    .enumerate()
                {
                    rays[(channel, y, x)] = value as f32;
                }
            }
        }
        rays
    }
}
