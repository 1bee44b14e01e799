use std::array::from_fn;

use serde_json::{Value, json};
use tallow_loader::Rng;

use super::Found;
use crate::Folder;

const VIEWS: usize = 4;
const SIZE: [usize; 2] = [160, 120];
const INTRINSICS: [f64; 4] = [150.0, 150.0, 80.0, 60.0];

/// The first three rows of a rigid motion.
type Matrix = [[f64; 4]; 3];

fn transposed(m: Matrix) -> Matrix {
    from_fn(|row| [m[0][row], m[1][row], m[2][row], m[row][3]])
}

fn inverted(m: Matrix) -> Matrix {
    let t = m.map(|row| row[3]);
    transposed(m).map(|[a, b, c, _]| [a, b, c, -(a * t[0] + b * t[1] + c * t[2])])
}

fn with_other_axes(c2w: Matrix) -> Matrix {
    c2w.map(|[x, y, z, t]| [x, -y, -z, t])
}

fn apply(m: Matrix, [x, y, z]: [f64; 3], w: f64) -> [f64; 3] {
    m.map(|[a, b, c, t]| a * x + b * y + c * z + t * w)
}

/// Camera to world, with OpenCV's axes. The cameras wander, turn and roll before a wall at z = 4.
fn pose(view: usize) -> Matrix {
    let v = view as f64;
    let (sin, cos) = (0.15 - 0.08 * v).sin_cos();
    let (roll_sin, roll_cos) = (0.5 + 0.1 * v).sin_cos();
    [
        [cos * roll_cos, -cos * roll_sin, sin, 0.5 * v - 0.7],
        [roll_sin, roll_cos, 0.0, 0.3 * (view % 2) as f64],
        [-sin * roll_cos, sin * roll_sin, cos, 0.1 * v * v],
    ]
}

/// The wall is tiled at random. Each pixel is the mean of four rays.
fn render(view: usize) -> Vec<u8> {
    let [fx, fy, cx, cy] = INTRINSICS;
    let c2w = pose(view);
    let level = |x: f64, y: f64| {
        let ray = apply(c2w, [(x - cx) / fx, (y - cy) / fy, 1.0], 0.0);
        let tile = |axis: usize| {
            ((c2w[axis][3] + ray[axis] * (4.0 - c2w[2][3]) / ray[2]) * 6.0 + 99.0) as u64
        };
        Rng::new(&[tile(0), tile(1)]).below(64) as u8
    };
    let pixel = |at: usize| {
        let [x, y] = [at % SIZE[0], at / SIZE[0]].map(|place| place as f64);
        [0.25, 0.75]
            .into_iter()
            .flat_map(|dx| [0.25, 0.75].map(|dy| level(x + dx, y + dy)))
            .sum::<u8>()
    };
    (0..SIZE[0] * SIZE[1]).map(pixel).collect()
}

fn write_images(folder: &Folder, pixels: impl Fn(usize) -> Vec<u8>) {
    for view in 0..VIEWS {
        let mut bytes = Vec::new();
        let encoder = png::Encoder::new(&mut bytes, SIZE[0] as u32, SIZE[1] as u32);
        encoder.write_header().unwrap().write_image_data(&pixels(view)).unwrap();
        folder.write(&format!("scene/images/{view}.png"), bytes);
    }
}

fn write_cameras(folder: &Folder, intrinsics: [f64; 4], w2c: impl Fn(usize) -> Matrix) {
    let frame = |view| json!({"file_path": format!("images/{view}.png"), "fxfycxcy": intrinsics, "w2c": w2c(view)});
    folder.write("scene/opencv_cameras.json", (0..VIEWS).map(frame).collect::<Value>().to_string());
}

fn with_poses(w2c: impl Fn(usize) -> Matrix) -> Folder {
    let folder = Folder::new();
    write_images(&folder, render);
    write_cameras(&folder, INTRINSICS, w2c);
    folder
}

fn sound() -> Folder {
    with_poses(|view| inverted(pose(view)))
}

fn check(folder: &Folder, name: &str) -> Found {
    if !folder.path("job.toml").exists() {
        folder.write("job.toml", "[scenes]\nbuckets = [\"8x8:1+1:1\"]");
    }
    Found::by(folder, "scenes", "--scenes . --config job.toml --out .out", name)
}

fn data(folder: &Folder) -> Found {
    check(folder, "data")
}

#[test]
fn sound_poses_fit_and_plain_pictures_cannot_tell() {
    let folder = sound();
    data(&folder).is_clean(&["sample of 4 views from 1 scene", "the poses fit the pictures in 1"]);
    write_images(&folder, |view| {
        (0..SIZE[0] * SIZE[1]).map(|at| (at % SIZE[0] + view) as u8).collect()
    });
    data(&folder).is_clean(&["can't tell"]);
}

#[test]
fn inverted_poses_are_named_and_pictured_first() {
    let folder = with_poses(pose);
    data(&folder).warns(&[
        "poses don't fit the pictures in 1 of 1",
        "in ./scene,",
        "they are inverted (camera to world);",
    ]);
    let page = std::fs::read_to_string(folder.path(".out/report.html")).unwrap();
    let places =
        ["they are inverted", "<figure><img", "<section>"].map(|text| page.find(text).unwrap());
    assert!(places.is_sorted());
    assert!(!page.contains("<svg"), "one step makes no chart");
    assert!(
        std::fs::read_to_string(folder.path(".out/junit.xml"))
            .unwrap()
            .contains("they are inverted")
    );
}

#[test]
fn other_conventions_are_named() {
    data(&with_poses(|view| inverted(with_other_axes(pose(view)))))
        .warns(&["they are in OpenGL's axes"]);
    data(&with_poses(|view| inverted(transposed(pose(view)))))
        .warns(&["they are transposed;", "camera's position"]);
    data(&with_poses(|view| transposed(inverted(pose(view)))))
        .warns(&["they are transposed;", "world to camera"]);
}

#[test]
fn conventions_are_named_as_the_file_has_them() {
    let with_transforms = |matrix: fn(Matrix) -> Matrix| {
        let folder = Folder::new();
        write_images(&folder, render);
        let frame = |view| json!({"file_path": format!("images/{view}.png"), "transform_matrix": matrix(pose(view))});
        let cameras =
            json!({"fl_x": INTRINSICS[0], "frames": Vec::from_iter((0..VIEWS).map(frame))});
        folder.write("scene/transforms.json", cameras.to_string());
        data(&folder)
    };
    with_transforms(with_other_axes).is_clean(&["the poses fit the pictures in 1"]);
    with_transforms(|c2w| c2w).warns(&["they are in OpenCV's axes, not OpenGL's"]);
    with_transforms(|c2w| inverted(with_other_axes(c2w)))
        .warns(&["they are inverted (world to camera);"]);
}

#[test]
fn shuffled_poses_warn_and_poses_that_are_all_the_identity_fail() {
    data(&with_poses(|view| inverted(pose([2, 0, 3, 1][view])))).warns(&["don't fit", "shuffled"]);
    let identity = from_fn(|row| from_fn(|column| f64::from(row == column)));
    data(&with_poses(|_| identity)).fails(&["cameras don't move", "./scene", "identity"]);
}

#[test]
fn intrinsics_from_0_to_1_fail_and_those_of_a_larger_image_warn() {
    let folder = sound();
    write_cameras(&folder, [0.94, 1.25, 0.5, 0.5], |view| inverted(pose(view)));
    check(&folder, "files").fails(&["don't fit an image", "scene/images/0.png", "from 0 to 1"]);
    write_cameras(&folder, [9.0, 9.0, 80.0, 60.0], |view| inverted(pose(view)));
    data(&folder).fails(&["intrinsics don't fit", "scene/images/0.png", "0.056 times its width"]);
    write_cameras(&folder, INTRINSICS.map(|number| 2.0 * number), |view| inverted(pose(view)));
    assert!(data(&folder).warnings[0].contains("principal point 100.0% across"));
}

#[test]
fn black_or_repeated_images_fail_where_all_are_and_warn_where_some_are() {
    let folder = sound();
    let black = vec![0; SIZE[0] * SIZE[1]];
    write_images(&folder, |_| black.clone());
    data(&folder).fails(&["4 of 4 sampled images (100%) are blank", "scene/images/0.png"]);
    write_images(&folder, |_| render(0));
    data(&folder).fails(&["are repeated", "1.png equals ./scene/images/0.png"]);
    write_images(&folder, |view| if view == 2 { black.clone() } else { render(view) });
    data(&folder).warns(&["1 of 4", "blank", "scene/images/2.png"]);
}

/// A text model whose points lie on the wall. `names` gives each view's image.
fn write_colmap(folder: &Folder, w2c: impl Fn(usize) -> Matrix, names: [usize; VIEWS]) {
    let [fx, fy, cx, cy] = INTRINSICS;
    let mut images = String::new();
    for (view, name) in names.into_iter().enumerate() {
        let m = w2c(view);
        let w = (1.0 + m[0][0] + m[1][1] + m[2][2]).sqrt() / 2.0;
        let [x, y, z] =
            [m[2][1] - m[1][2], m[0][2] - m[2][0], m[1][0] - m[0][1]].map(|part| part / (4.0 * w));
        images += &format!(
            "{view} {w} {x} {y} {z} {} {} {} 1 {name}.png\n1 1 -1",
            m[0][3], m[1][3], m[2][3]
        );
        for id in 0..36 {
            let point = [f64::from(id % 6) / 3.0 - 1.0, f64::from(id / 6) / 3.0 - 1.0, 4.0];
            let [x, y, z] = apply(inverted(pose(view)), point, 1.0);
            images += &format!(" {} {} {id}", fx * x / z + cx, fy * y / z + cy);
        }
        images += "\n";
    }
    folder.write("scene/sparse/0/cameras.txt", format!("1 PINHOLE 160 120 {fx} {fy} {cx} {cy}"));
    folder.write("scene/sparse/0/images.txt", images);
}

#[test]
fn colmap_s_points_tell_where_the_pictures_cannot_and_do_not_hide_swapped_images() {
    let folder = Folder::new();
    write_images(&folder, |view| {
        (0..SIZE[0] * SIZE[1]).map(|at| (at % SIZE[0] + view) as u8).collect()
    });
    write_colmap(&folder, |view| inverted(pose(view)), [0, 1, 2, 3]);
    data(&folder).is_clean(&["fit the pictures in 1 (median epipolar error 0.00 pixels)"]);
    write_colmap(&folder, pose, [0, 1, 2, 3]);
    data(&folder).warns(&["COLMAP's points in 6 pairs", "they are inverted"]);
    write_images(&folder, render);
    write_colmap(&folder, |view| inverted(pose(view)), [2, 0, 3, 1]);
    data(&folder).warns(&["COLMAP's own points do fit", "renamed"]);
}

#[test]
fn ranks_fails_on_a_scene_that_is_always_replaced_and_warns_of_one_that_sometimes_is() {
    let folder = sound();
    crate::scenes::write_scene(&folder, "short", 2);
    check(&folder, "ranks").is_clean(&["each of 2 samples once"]);
    folder.write("job.toml", "[scenes]\nbuckets = [\"8x8:2+1:1\"]");
    check(&folder, "shapes").fails(&["1 of 2 scenes", "./short", "allow_unusable_scenes"]);
    let lenient = "[scenes]\nallow_unusable_scenes = true";
    folder.write("job.toml", format!("{lenient}\nbuckets = [\"8x8:2+1:1\"]"));
    check(&folder, "ranks").fails(&["./short was replaced by ./scene", "fewer than the 3 views"]);
    folder.write("job.toml", format!("{lenient}\nbuckets = [\"8x8:2+1:1\", \"8x12:1+1:2\"]"));
    check(&folder, "ranks").warns(&["1 of 2 scenes", "8x8:2+1:1", "./short"]);
    check(&folder, "loading").is_clean(&["batches/s of 8x8:2+1:1, 8x12:1+1:2"]);
}

#[test]
fn a_cursor_notices_replaced_images_and_turned_cameras_but_not_a_move() {
    let folder = sound();
    let line = "scenes batches moved --bucket 8x8:1+1:1 --cursor cursor";
    let moved = || {
        let _ = std::fs::remove_dir_all(folder.path("moved"));
        std::fs::rename(folder.path("scene"), folder.path("moved")).unwrap();
    };
    folder.json("scenes batches scene --bucket 8x8:1+1:1 --save-cursor cursor");
    moved();
    folder.json(line);

    write_images(&folder, |view| render(if view == 3 { 0 } else { view }));
    write_cameras(&folder, INTRINSICS, |view| inverted(pose(view)));
    moved();
    folder.fails(line, 1, "content has changed");

    write_images(&folder, render);
    write_cameras(&folder, INTRINSICS, |view| inverted(with_other_axes(pose(view))));
    moved();
    folder.fails(line, 1, "content has changed");
}
