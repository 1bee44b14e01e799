//! Camera files and images.

use std::path::Path;

use libjpeg_turbo_rs::{PixelFormat, Subsampling};
use tallow_multiview::{SceneConfig, SceneDataset, SceneFolder};

use crate::{BETWEEN, parts, write};

const POSE: &str = "[[1,0,0,0],[0,1,0,0],[0,0,1,2],[0,0,0,1]]";
const SIDES: [usize; 2] = [24, 16];

fn pixels() -> Vec<u8> {
    (0..SIDES[0] * SIDES[1] * 3).map(|at| (at * at % 251) as u8).collect()
}

fn png() -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, SIDES[0] as u32, SIDES[1] as u32);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header().unwrap().write_image_data(&pixels()).unwrap();
    bytes
}

/// A batch never has a camera that is not finite.
fn load(folder: &Path, image: &[u8]) -> Option<()> {
    write(folder, "images/a.png", image);
    let mut config = SceneConfig::default();
    (config.buckets, config.overlap, config.strict) =
        (vec!["8x8:1+1:1".parse().unwrap()], true, true);
    (config.max_image_pixels, config.threads, config.prefetch) = (1 << 20, 1, 1);
    let batch = SceneDataset::open(folder, config).ok()?.train().ok()?.epoch(0).next()?.ok()?;
    for views in [batch.inputs, batch.targets] {
        assert!(
            views.intrinsics.iter().chain(&views.c2w).all(|number| number.is_finite()),
            "{views:?}"
        );
    }
    Some(())
}

pub(crate) fn camera_seeds() -> Vec<Vec<u8>> {
    let frame = format!(r#"{{"file_path":"images/a","transform_matrix":{POSE}}}"#);
    [
        format!(r#"{{"camera_angle_x":0.7,"frames":[{frame},{frame}]}}"#),
        format!(r#"{{"w":48.0,"h":32,"fl_x":30,"fl_y":31,"cx":24,"cy":16,"k1":0.1,"k2":0,"p1":0.01,"p2":0,"frames":[{frame}]}}"#),
        format!(r#"[{{"image_path":"images\\a.png","fxfycxcy":[20,20,12,8],"w2c":{POSE}}}]"#),
    ]
    .map(Vec::from)
    .into()
}

pub(crate) fn cameras(input: &[u8], folder: &Path) -> Option<()> {
    write(folder, "transforms.json", input);
    load(folder, &png())
}

pub(crate) fn colmap_seeds() -> Vec<Vec<u8>> {
    let [counts, floats] =
        [[1u64, 24, 16].map(u64::to_le_bytes), [20f64, 12.0, 8.0].map(f64::to_le_bytes)];
    let cameras =
        [&counts[0][..], &[1, 0, 0, 0, 0, 0, 0, 0], &counts[1..].concat(), &floats.concat()]
            .concat();
    let pose = [1f64, 0.0, 0.0, 0.0, 1.0, 2.0, 3.0].map(f64::to_le_bytes).concat();
    let images =
        [&counts[0][..], &[1, 0, 0, 0], &pose, &[1, 0, 0, 0], b"a.png\0", &counts[0], &[0; 24]]
            .concat();
    let text = [
        &b"txt"[..],
        b"# cameras\n1 OPENCV 24 16 20 20 12 8 0.1 0 0.01 0\n2 SIMPLE_RADIAL 48 32 40 24 16 -0.1\n",
        b"1 1 0 0 0 1 2 3 1 a.png\n1.5 2.5 -1 3 4 7\n2 0.5 0.5 0.5 0.5 0 0 0 2 a.png\n\n",
    ];
    vec![text.join(BETWEEN), [&b"bin"[..], &cameras, &images].join(BETWEEN)]
}

pub(crate) fn colmap(input: &[u8], folder: &Path) -> Option<()> {
    let [kind, cameras, images] = parts(input)[..] else { return None };
    let extension = if kind == b"txt" { "txt" } else { "bin" };
    write(folder, &format!("sparse/0/cameras.{extension}"), cameras);
    write(folder, &format!("sparse/0/images.{extension}"), images);
    load(folder, &png())?;
    let points =
        SceneFolder::open(folder, &SceneConfig::default()).ok()?.tie_points(0, &[0]).ok()?;
    assert!(points[0].iter().flat_map(|point| point.ray).all(f64::is_finite), "{points:?}");
    Some(())
}

pub(crate) fn image_seeds() -> Vec<Vec<u8>> {
    let [width, height] = SIDES;
    let baseline =
        |chroma| libjpeg_turbo_rs::compress(&pixels(), width, height, PixelFormat::Rgb, 80, chroma);
    let progressive = libjpeg_turbo_rs::compress_progressive(
        &pixels(),
        width,
        height,
        PixelFormat::Rgb,
        80,
        Subsampling::S422,
    );
    vec![
        png(),
        baseline(Subsampling::S420).unwrap(),
        baseline(Subsampling::S444).unwrap(),
        progressive.unwrap(),
    ]
}

pub(crate) fn image(input: &[u8], folder: &Path) -> Option<()> {
    write(folder, "transforms.json", &camera_seeds()[0]);
    load(folder, input)
}
