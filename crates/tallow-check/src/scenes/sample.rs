//! Synthetic scenes: a ball between a sky and a ground, all three in colours that only the inputs show.

use std::f64::consts::TAU;
use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::json;
use tallow_loader::Rng;

use super::geometry::dot;
use super::picture;

const VIEWS: usize = 6;
const WIDTH: usize = 40;
const HEIGHT: usize = 30;
const FOCAL: f64 = 36.0;
const DISTANCE: f64 = 3.0;

/// Writes `count` scenes into `folder`, as `transforms.json` and PNG files.
pub(super) fn make(folder: &Path, count: usize, mut rng: Rng) -> Result<()> {
    // Not `create_dir_all`, which could bring back a scratch folder that Ctrl-C has just removed.
    fs::create_dir(folder)?;
    for scene in 0..count {
        let folder = folder.join(format!("scene{scene:03}"));
        let mut frames = Vec::new();
        let colours = [(); 3].map(|()| [(); 3].map(|()| rng.below(256) as f64));
        let ball = [(); 3].map(|()| (rng.uniform() - 0.5) * 0.4);
        fs::create_dir(&folder)?;
        for view in 0..VIEWS {
            let (sin, cos) = (TAU * (view as f64 + rng.uniform() / 2.0) / VIEWS as f64).sin_cos();
            let c2w = [
                [cos, 0.0, sin, DISTANCE * sin],
                [0.0, 1.0, 0.0, 0.0],
                [-sin, 0.0, cos, DISTANCE * cos],
            ];
            let name = format!("{view}.png");
            fs::write(folder.join(&name), render(c2w, ball, colours)?)?;
            frames.push(json!({"file_path": name, "transform_matrix": c2w}));
        }
        let cameras = json!({"w": WIDTH, "h": HEIGHT, "fl_x": FOCAL, "frames": frames});
        fs::write(folder.join("transforms.json"), cameras.to_string())?;
    }
    Ok(())
}

/// The camera has OpenGL's axes, and the ball a radius of ½.
fn render(
    c2w: [[f64; 4]; 3],
    ball: [f64; 3],
    [sky, ground, paint]: [[f64; 3]; 3],
) -> Result<Vec<u8>> {
    let to_ball = [0, 1, 2].map(|axis| ball[axis] - c2w[axis][3]);
    let pixel = |at: usize| {
        let x = (at % WIDTH) as f64 + 0.5 - WIDTH as f64 / 2.0;
        let y = HEIGHT as f64 / 2.0 - (at / WIDTH) as f64 - 0.5;
        let ray = c2w.map(|[a, b, c, _]| dot([a, b, c], [x, y, -FOCAL]));
        let miss_squared = dot(to_ball, to_ball) - dot(to_ball, ray).powi(2) / dot(ray, ray);
        let colour = if miss_squared < 0.25 {
            paint.map(|level| level * (1.0 - miss_squared))
        } else if ray[1] > 0.0 {
            sky
        } else {
            ground
        };
        colour.map(|level| level as u8)
    };
    picture::png([WIDTH, HEIGHT], &(0..WIDTH * HEIGHT).flat_map(pixel).collect::<Vec<_>>())
}
