use std::path::PathBuf;

use ndarray::{Array2, Array3};

/// One image with its camera.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct View {
    /// RGB: (height, width, 3).
    pub pixels: Array3<u8>,
    /// fx, fy, cx, cy, in pixels of this image.
    pub intrinsics: [f64; 4],
    /// Camera to world, with OpenCV's axes, by rows.
    pub c2w: [[f64; 4]; 4],
    /// Its number within the scene.
    pub frame: usize,
    /// Its file, or empty if it has none.
    pub path: PathBuf,
    /// Each pixel's z, in the pose's units, or 0 where it is unknown: (height, width).
    pub depth: Option<Array2<f32>>,
    /// 1 for the pixels to keep, and 0 for those to ignore: (height, width).
    pub mask: Option<Array2<u8>>,
}

impl View {
    /// A view that has no file.
    pub fn new(pixels: Array3<u8>, intrinsics: [f64; 4], c2w: [[f64; 4]; 4], frame: usize) -> Self {
        Self { pixels, intrinsics, c2w, frame, path: PathBuf::new(), depth: None, mask: None }
    }
}
