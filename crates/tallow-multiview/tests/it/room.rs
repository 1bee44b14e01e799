//! A ray-traced room: a wall at z = 6 with a panel before it at z = 4, painted by position.

use std::path::Path;

use png::{BitDepth, ColorType};
use serde_json::{Value, json};

use crate::stage::{png, write};

pub const WALL: f64 = 6.0;
pub const PANEL: f64 = 4.0;
const WIDTH: usize = 160;
const HEIGHT: usize = 120;
/// fx, fy, cx, cy, well off the middle.
const PINHOLE: [f64; 4] = [150.0, 140.0, 88.0, 53.0];

#[derive(Clone, Copy)]
pub struct Room {
    pub views: usize,
    pub k1: f64,
    /// In radians, from one view to the next.
    pub turn: f64,
    /// Added to every position.
    pub origin: [f64; 3],
}

pub const ROOM: Room = Room { views: 4, k1: 0.12, turn: 0.04, origin: [0.0; 3] };

pub fn paint([x, y, _]: [f64; 3]) -> [f64; 3] {
    [(2.0 * x).sin(), (2.3 * y).sin(), (1.5 * (x - y)).cos()].map(|wave| 128.0 + 80.0 * wave)
}

impl Room {
    /// Camera to world with OpenCV's axes, before the origin is added.
    fn c2w(&self, view: usize) -> [[f64; 4]; 3] {
        let step = view as f64;
        let (sin, cos) = (-self.turn * step).sin_cos();
        [[cos, 0.0, sin, 0.3 * step], [0.0, 1.0, 0.0, 0.1 * step], [-sin, 0.0, cos, 0.0]]
    }

    /// What a pixel shows: its point, its z in the camera, and whether that is the panel.
    fn trace(&self, view: usize, pixel: usize) -> ([f64; 3], f64, bool) {
        let [fx, fy, cx, cy] = PINHOLE;
        let seen =
            [((pixel % WIDTH) as f64 + 0.5 - cx) / fx, ((pixel / WIDTH) as f64 + 0.5 - cy) / fy];
        let mut ray = seen;
        for _ in 0..if self.k1 == 0.0 { 0 } else { 8 } {
            let radial = 1.0 + self.k1 * (ray[0] * ray[0] + ray[1] * ray[1]);
            ray = [seen[0] / radial, seen[1] / radial];
        }
        let c2w = self.c2w(view);
        let direction = c2w.map(|row| row[0] * ray[0] + row[1] * ray[1] + row[2]);
        let at = |plane: f64| {
            let z = plane / direction[2];
            ([c2w[0][3] + z * direction[0], c2w[1][3] + z * direction[1], plane], z)
        };
        let (point, z) = at(PANEL);
        let is_panel = (0.2..1.1).contains(&point[0]) && (-0.4..0.5).contains(&point[1]);
        let (point, z) = if is_panel { (point, z) } else { at(WALL) };
        (point, z, is_panel)
    }

    /// In nerfstudio's layout, with masks that drop the panel.
    pub fn write(&self, folder: &Path) {
        let frames: Value = (0..self.views).map(|view| self.write_view(folder, view)).collect();
        let [fx, fy, cx, cy] = PINHOLE;
        let cameras = json!({"w": WIDTH, "h": HEIGHT, "fl_x": fx, "fl_y": fy, "cx": cx, "cy": cy, "k1": self.k1, "frames": frames});
        write(folder.join("transforms.json"), cameras.to_string());
    }

    fn write_view(&self, folder: &Path, view: usize) -> Value {
        let hits: Vec<_> = (0..WIDTH * HEIGHT).map(|pixel| self.trace(view, pixel)).collect();
        let colours = hits.iter().flat_map(|hit| paint(hit.0).map(|level| level.round() as u8));
        let depth = hits.iter().flat_map(|hit| ((1000.0 * hit.1).round() as u16).to_be_bytes());
        let mask = hits.iter().map(|hit| if hit.2 { 0 } else { 255 });
        let [image, depth, mask] = [
            ("images", ColorType::Rgb, BitDepth::Eight, Vec::from_iter(colours)),
            ("depths", ColorType::Grayscale, BitDepth::Sixteen, depth.collect()),
            ("masks", ColorType::Grayscale, BitDepth::Eight, mask.collect()),
        ]
        .map(|(kind, colour, bits, bytes)| {
            let name = format!("{kind}/{view}.png");
            write(folder.join(&name), png(WIDTH, HEIGHT, colour, bits, &bytes));
            name
        });
        let c2w = self.c2w(view);
        let opengl =
            [0, 1, 2].map(|i| [c2w[i][0], -c2w[i][1], -c2w[i][2], c2w[i][3] + self.origin[i]]);
        json!({"file_path": image, "depth_file_path": depth, "mask_path": mask, "transform_matrix": opengl})
    }
}
