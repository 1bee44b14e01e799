//! A bright mark at a known 3D point, photographed and written out in each layout.

use std::fs;
use std::path::Path;

use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use serde_json::{Value, json};

pub const MARK: [f64; 3] = [0.7, -0.55, 0.3];
pub const WIDTH: usize = 403;
pub const HEIGHT: usize = 301;
pub const VIEWS: usize = 3;
/// A rotation's axis.
const AXIS: [f64; 3] = [2.0 / 7.0, 6.0 / 7.0, 3.0 / 7.0];

#[derive(Clone, Copy)]
pub struct Stage {
    /// fx, fy, cx, cy.
    pub pinhole: [f64; 4],
    /// k1, k2, p1, p2.
    pub lens: [f64; 4],
    pub extension: &'static str,
    /// The images are this many times the camera's size.
    pub scale: f64,
}

pub const PLAIN: Stage =
    Stage { pinhole: [330.0, 322.0, 207.3, 146.1], lens: [0.0; 4], extension: "png", scale: 1.0 };

fn angle(view: usize) -> f64 {
    0.4 * view as f64 - 0.3
}

/// World to camera, by Rodrigues' formula.
fn w2c(view: usize) -> [[f64; 4]; 4] {
    let (sin, cos) = angle(view).sin_cos();
    let [x, y, z] = AXIS;
    let turn = [[0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0]];
    let shift = [0.1 * view as f64, 0.05, 3.6];
    std::array::from_fn(|i| {
        std::array::from_fn(|j| match (i, j) {
            (3, _) => f64::from(j == 3),
            (_, 3) => shift[i],
            _ => cos * f64::from(i == j) + sin * turn[i][j] + (1.0 - cos) * AXIS[i] * AXIS[j],
        })
    })
}

/// Camera to world with OpenGL's axes.
fn opengl(view: usize) -> Value {
    let m = w2c(view);
    let row =
        |i: usize| [m[0][i], -m[1][i], -m[2][i], -(0..3).map(|k| m[k][i] * m[k][3]).sum::<f64>()];
    json!([row(0), row(1), row(2), [0, 0, 0, 1]])
}

pub fn png(
    width: usize,
    height: usize,
    colour: png::ColorType,
    depth: png::BitDepth,
    data: &[u8],
) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, width as u32, height as u32);
    encoder.set_color(colour);
    encoder.set_depth(depth);
    encoder.write_header().unwrap().write_image_data(data).unwrap();
    bytes
}

pub fn write(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

impl Stage {
    pub fn photo(&self, view: usize) -> Vec<u8> {
        let [fx, fy, cx, cy] = self.pinhole;
        let [k1, k2, p1, p2] = self.lens;
        let [x, y, z, _] =
            w2c(view).map(|row| row[0] * MARK[0] + row[1] * MARK[1] + row[2] * MARK[2] + row[3]);
        let x = x / z;
        let y = y / z;
        let r2 = x * x + y * y;
        let radial = 1.0 + k1 * r2 + k2 * r2 * r2;
        let u = fx * (x * radial + 2.0 * p1 * x * y + p2 * (r2 + 2.0 * x * x)) + cx;
        let v = fy * (y * radial + p1 * (r2 + 2.0 * y * y) + 2.0 * p2 * x * y) + cy;

        let [width, height] = [WIDTH, HEIGHT].map(|side| (side as f64 * self.scale) as usize);
        let pixel = |at: usize| {
            let across = ((at % width) as f64 + 0.5) * WIDTH as f64 / width as f64 - u;
            let down = ((at / width) as f64 + 0.5) * HEIGHT as f64 / height as f64 - v;
            [(255.0 * (-(across * across + down * down) / 72.0).exp()) as u8; 3]
        };
        let data: Vec<u8> = (0..width * height).flat_map(pixel).collect();
        match self.extension {
            "png" => png(width, height, png::ColorType::Rgb, png::BitDepth::Eight, &data),
            _ => {
                let mut jpeg = Vec::new();
                let mut encoder = Encoder::new(&mut jpeg, 97);
                encoder.set_sampling_factor(SamplingFactor::R_4_2_0);
                encoder.encode(&data, width as u16, height as u16, ColorType::Rgb).unwrap();
                jpeg
            }
        }
    }

    /// Sorted as text, these would be 10, 8, 9.
    fn name(&self, view: usize) -> String {
        format!("shot {}.{}", view + 8, self.extension)
    }

    pub fn write_images(&self, folder: &Path) {
        (0..VIEWS).for_each(|view| write(folder.join(self.name(view)), self.photo(view)));
    }

    fn frames(&self, frame: impl Fn(usize, String) -> Value) -> Value {
        (0..VIEWS).map(|view| frame(view, format!("images/{}", self.name(view)))).collect()
    }

    pub fn opencv(&self) -> Value {
        let [fx, fy, cx, cy] = self.pinhole;
        self.frames(|view, name| json!({"file_path": name, "w2c": w2c(view), "w": WIDTH, "h": HEIGHT, "fx": fx, "fy": fy, "cx": cx, "cy": cy}))
    }

    pub fn lvsm(&self) -> Value {
        json!({"frames": self.frames(|view, name| json!({"image_path": name, "w2c": w2c(view), "fxfycxcy": self.pinhole}))})
    }

    pub fn transforms(&self) -> Value {
        let [fx, fy, cx, cy] = self.pinhole;
        let [k1, k2, p1, p2] = self.lens;
        let frames = self.frames(
            |view, name| json!({"file_path": name, "transform_matrix": opengl(view), "fl_x": fx}),
        );
        json!({"frames": frames, "w": WIDTH as f64, "h": HEIGHT as f64, "fl_x": 1, "fl_y": fy, "cx": cx, "cy": cy, "k1": k1, "k2": k2, "p1": p1, "p2": p2})
    }

    pub fn blender(&self) -> Value {
        let frames = self.frames(|view, name| json!({"file_path": format!("./{}", &name[..name.len() - 4]), "transform_matrix": opengl(view)}));
        json!({"camera_angle_x": 2.0 * (WIDTH as f64 / 2.0 / self.pinhole[0]).atan(), "frames": frames})
    }

    /// The files `cameras` and `images`, as text and as binary, with the images out of order.
    pub fn colmap(&self, model: (u32, &str), parameters: &[f64]) -> [[Vec<u8>; 2]; 2] {
        let words =
            |numbers: &[f64]| numbers.iter().map(f64::to_string).collect::<Vec<_>>().join(" ");
        let floats =
            |numbers: &[f64]| numbers.iter().flat_map(|x| x.to_le_bytes()).collect::<Vec<_>>();
        let long = |number: usize| (number as u64).to_le_bytes();
        let cameras_text =
            format!("# Cameras\n7 {} {WIDTH} {HEIGHT} {}\n", model.1, words(parameters));
        let cameras = [
            &long(1)[..],
            &[7, 0, 0, 0],
            &model.0.to_le_bytes(),
            &long(WIDTH),
            &long(HEIGHT),
            &floats(parameters),
        ]
        .concat();
        let mut images_text = String::from("# Images\n");
        let mut images = long(VIEWS).to_vec();
        for view in [2, 0, 1] {
            let (sin, cos) = (angle(view) / 2.0).sin_cos();
            let m = w2c(view);
            let name = self.name(view);
            let pose =
                [cos, sin * AXIS[0], sin * AXIS[1], sin * AXIS[2], m[0][3], m[1][3], m[2][3]];
            images_text +=
                &format!("{view} {} 7 {name}\n{}\n", words(&pose), "1.5 2.5 -1 ".repeat(view * 2));
            images.extend(
                [
                    &[view as u8, 0, 0, 0][..],
                    &floats(&pose),
                    &[7, 0, 0, 0],
                    name.as_bytes(),
                    &[0],
                    &long(view),
                    &vec![9; 24 * view],
                ]
                .concat(),
            );
        }
        [[cameras_text.into(), images_text.into()], [cameras, images]]
    }
}
