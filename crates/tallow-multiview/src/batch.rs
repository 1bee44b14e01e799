use std::path::PathBuf;

use ndarray::{Array1, Array2, Array3, Array4, Array5, s};
use rayon::prelude::*;

use crate::camera::Pinhole;
use crate::pose::{Pose, cross, dot};
use crate::sample::Sample;
use crate::{Bucket, Size, View};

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
    /// For each row, how the scene's world was moved: (B, 4, 4). It is rigid, and mirrors x in a
    /// flipped row. A point of the world is at `scale × (transform · point)` in the batch.
    pub transform: Array3<f64>,
    /// For each row, what positions and depth were then multiplied by: (B).
    pub scale: Array1<f64>,
    /// For each row, whether its views are flipped.
    pub flipped: Vec<bool>,
}

impl SceneBatch {
    /// `drawn` has the scene that the sampler drew for each of `samples`.
    pub(crate) fn stack(
        bucket_index: usize,
        bucket: &Bucket,
        samples: &[&Sample],
        drawn: Vec<u64>,
        scenes: Vec<String>,
        real_rows: usize,
    ) -> Self {
        let (inputs, targets): (Vec<_>, Vec<_>) =
            samples.iter().map(|sample| sample.views.split_at(bucket.inputs)).unzip();
        let like = &samples[0].views[0];
        let is_replaced = |(&drawn, sample): (&u64, &&Sample)| drawn != sample.scene as u64;
        Self {
            bucket: bucket_index,
            inputs: Views::stack(&inputs, like, bucket.size),
            targets: Views::stack(&targets, like, bucket.size),
            scenes,
            replaced: drawn.iter().zip(samples).map(is_replaced).collect(),
            drawn,
            real_rows,
            transform: Array3::from_shape_fn((samples.len(), 4, 4), |(b, i, j)| {
                samples[b].transform[i][j]
            }),
            scale: samples.iter().map(|sample| sample.scale).collect(),
            flipped: samples.iter().map(|sample| sample.is_flipped).collect(),
        }
    }

    /// Takes a point, such as a predicted one, from a row's frame back to its scene's world.
    ///
    /// # Panics
    /// If there is no such row.
    pub fn to_world(&self, row: usize, point: [f64; 3]) -> [f64; 3] {
        let column = |j: usize| [0, 1, 2].map(|i| self.transform[(row, i, j)]);
        let transform = Pose { axes: [0, 1, 2].map(column), position: column(3) };
        let position = point.map(|part| part / self.scale[row]);
        transform.inverse().after(&Pose { position, ..Pose::IDENTITY }).position
    }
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
    /// With `depth`, each pixel's z in the units of `c2w`, or 0 where it is unknown: (B, V, height, width).
    pub depth: Option<Array4<f32>>,
    /// With `masks`, 1 for the pixels to keep and 0 for the others: (B, V, height, width).
    pub masks: Option<Array4<u8>>,
}

impl Views {
    /// `scenes` hold equally many views, or none. All are of `size`, and have the maps that `like` has.
    fn stack(scenes: &[&[View]], like: &View, size: Size) -> Self {
        let batch = scenes.len();
        let views = scenes[0].len();
        Self {
            images: stack_images(scenes, size),
            depth: like.depth.as_ref().map(|_| stack_maps(scenes, size, |view| &view.depth)),
            masks: like.mask.as_ref().map(|_| stack_maps(scenes, size, |view| &view.mask)),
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
            let intrinsics = std::array::from_fn(|i| f64::from(self.intrinsics[(b, v, i)]));
            let c2w =
                std::array::from_fn(|i| std::array::from_fn(|j| self.c2w[(b, v, i, j)].into()));
            let camera = Pinhole::from_intrinsics(intrinsics);
            let mut rays = rays.slice_mut(s![b, v, .., .., ..]);
            for (y, x) in ndarray::indices((height, width)) {
                let ray = pluecker_ray(&c2w, camera.ray([x as f64 + 0.5, y as f64 + 0.5]));
                for (channel, &value) in ray.as_flattened().iter().enumerate() {
                    rays[(channel, y, x)] = value as f32;
                }
            }
        }
        rays
    }
}

/// The moment and the unit direction of the ray through a point of a camera's plane z = 1.
fn pluecker_ray(c2w: &[[f64; 4]; 3], [x, y]: [f64; 2]) -> [[f64; 3]; 2] {
    let direction = c2w.map(|[a, b, c, _]| dot([a, b, c], [x, y, 1.0]));
    let length = dot(direction, direction).sqrt();
    let direction = direction.map(|part| part / length);
    let origin = c2w.map(|row| row[3]);
    [cross(origin, direction), direction]
}

fn stack_images(scenes: &[&[View]], Size { height, width }: Size) -> Array5<u8> {
    let views = scenes[0].len();
    let mut images = Array5::zeros((scenes.len(), views, 3, height, width));
    let each = images.as_slice_mut().unwrap_or_default().par_chunks_mut(3 * height * width);
    each.enumerate().for_each(|(index, planes)| {
        let pixels = scenes[index / views][index % views].pixels.as_standard_layout();
        split_channels(pixels.as_slice().unwrap_or_default().as_chunks().0, planes);
    });
    images
}

/// The compiler vectorises this only with instructions that not every processor has.
fn split_channels(pixels: &[[u8; 3]], planes: &mut [u8]) {
    pulp::Arch::new().dispatch(
        #[inline(always)]
        || {
            let (red, rest) = planes.split_at_mut(pixels.len());
            let (green, blue) = rest.split_at_mut(pixels.len());
            for (((red, green), blue), pixel) in red.iter_mut().zip(green).zip(blue).zip(pixels) {
                *red = pixel[0];
                *green = pixel[1];
                *blue = pixel[2];
            }
        },
    );
}

fn stack_maps<T: Copy + Default>(
    scenes: &[&[View]],
    Size { height, width }: Size,
    map_of: fn(&View) -> &Option<Array2<T>>,
) -> Array4<T> {
    let mut maps = Array4::from_elem((scenes.len(), scenes[0].len(), height, width), T::default());
    for (mut row, views) in maps.outer_iter_mut().zip(scenes) {
        for (mut slot, map) in row.outer_iter_mut().zip(views.iter().flat_map(map_of)) {
            slot.assign(map);
        }
    }
    maps
}
