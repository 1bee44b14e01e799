//! Scenes that are rendered when they are asked for: a ball before a wall of coloured waves, which a
//! camera passes from left to right.

use std::f64::consts::TAU;

use ndarray::Array3;
use tallow_loader::Rng;
use tallow_multiview::{SceneRequest, SceneSource, SourceError, View};

const SCENES: usize = 200;
const VIEWS: usize = 10;
const WALL_Z: f64 = 3.0;
const BALL_Z: f64 = 2.0;
const BALL_RADIUS: f64 = 0.3;

pub struct Balls;

impl SceneSource for Balls {
    fn scenes(&self) -> usize {
        SCENES
    }

    fn views(&self, _scene: usize) -> Option<usize> {
        Some(VIEWS)
    }

    fn load(&self, mut request: SceneRequest<'_>) -> Result<Vec<View>, SourceError> {
        let scene = Scene::new(request.scene);
        let side = request.bucket.size.width;
        let frames = request.choose_frames(VIEWS)?;
        Ok(frames.into_iter().map(|frame| scene.view(frame, side)).collect())
    }
}

struct Scene {
    /// For each colour, its wave's frequencies along x and y, and its phase.
    waves: [[f64; 3]; 3],
    ball: [f64; 2],
    paint: [f64; 3],
}

impl Scene {
    fn new(number: usize) -> Self {
        let mut rng = Rng::new(&[number as u64]);
        let mut between = |least: f64, most: f64| least + (most - least) * rng.uniform();
        Self {
            waves: [(); 3].map(|()| [between(-3.0, 3.0), between(-3.0, 3.0), between(0.0, TAU)]),
            ball: [between(-0.5, 0.5), between(-0.5, 0.5)],
            paint: [(); 3].map(|()| between(0.0, 1.0)),
        }
    }

    fn view(&self, frame: usize, side: usize) -> View {
        let camera_x = 2.0 * frame as f64 / (VIEWS - 1) as f64 - 1.0;
        let focal = side as f64;
        let on_plane = |pixel: usize| (pixel as f64 + 0.5) / focal - 0.5;
        let pixels = Array3::from_shape_fn((side, side, 3), |(row, column, channel)| {
            (255.0 * self.level(camera_x, on_plane(column), on_plane(row), channel)) as u8
        });
        let c2w = [[1., 0., 0., camera_x], [0., 1., 0., 0.], [0., 0., 1., 0.], [0., 0., 0., 1.]];
        View::new(pixels, [focal, focal, focal / 2.0, focal / 2.0], c2w, frame)
    }

    /// What the ray from (`camera_x`, 0, 0) in the direction (x, y, 1) meets, from 0 to 1.
    fn level(&self, camera_x: f64, x: f64, y: f64, channel: usize) -> f64 {
        let ball_x = self.ball[0] - camera_x;
        let ball_y = self.ball[1];
        let along_squared = (ball_x * x + ball_y * y + BALL_Z).powi(2) / (x * x + y * y + 1.0);
        let miss_squared = ball_x * ball_x + ball_y * ball_y + BALL_Z * BALL_Z - along_squared;
        if miss_squared < BALL_RADIUS * BALL_RADIUS {
            return self.paint[channel];
        }
        let [along_x, along_y, phase] = self.waves[channel];
        0.5 + 0.5 * (along_x * (camera_x + WALL_Z * x) + along_y * WALL_Z * y + phase).sin()
    }
}
