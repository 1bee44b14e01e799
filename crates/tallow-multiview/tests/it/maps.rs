//! Depth maps, masks and images in each format.

use std::fs;
use std::path::Path;

use ndarray::Array2;
use png::{BitDepth, ColorType};
use serde_json::{Value, json};
use tallow_multiview::{SceneConfig, View};

use crate::stage::{png, write};
use crate::{assert_fails, fixture, fixture_view};

fn grey() -> Vec<u8> {
    png(12, 8, ColorType::Grayscale, BitDepth::Eight, &[9; 96])
}

/// A scene of one frame, whose keys name these files. `keys` are added to the camera file.
fn view_of(files: &[(&str, &[u8])], keys: Value, config: &SceneConfig) -> Result<View, String> {
    let dir = tempfile::tempdir().unwrap();
    let mut frame = json!({"transform_matrix": [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0]]});
    for (key, bytes) in [("file_path", &grey()[..])].iter().chain(files) {
        write(dir.path().join(key), bytes);
        frame[key] = json!(key);
    }
    let mut cameras = json!({"fl_x": 15, "fl_y": 16, "cx": 6.75, "cy": 3, "frames": [frame]});
    cameras.as_object_mut().unwrap().extend(keys.as_object().cloned().unwrap_or_default());
    write(dir.path().join("transforms.json"), cameras.to_string());
    fixture_view(dir.path(), config, 0, 0)
}

fn read(name: &str) -> Vec<u8> {
    fs::read(fixture("scenes").join(name)).unwrap()
}

fn depth_of(bytes: &[u8], keys: Value, config: SceneConfig) -> Result<Array2<f32>, String> {
    Ok(view_of(&[("depth_file_path", bytes)], keys, &config.with_depth(true))?.depth.unwrap())
}

fn mask_of(bytes: &[u8]) -> Result<Array2<u8>, String> {
    let config = SceneConfig::default().with_masks(true);
    Ok(view_of(&[("mask_path", bytes)], Value::Null, &config)?.mask.unwrap())
}

#[track_caller]
pub fn assert_depth(found: &Array2<f32>, factor: impl Fn(f64, f64) -> f64) {
    assert_eq!(found.dim(), (8, 12));
    for ((y, x), &depth) in found.indexed_iter() {
        let expected = (1000 + 100 * y + x) as f64 * factor(x as f64, y as f64);
        assert!((f64::from(depth) / expected - 1.0).abs() < 1e-6, "{depth} for {expected}");
    }
}

pub fn fixture_mask() -> Array2<u8> {
    Array2::from_shape_fn((8, 12), |(_, x)| u8::from(x < 9))
}

#[test]
fn depth_is_the_same_from_every_format() {
    let mut names = vec!["depth-u16.png", "depth-f32.npy", "depth-columns.npy"];
    if cfg!(feature = "codecs") {
        names.extend(["depth-u16.tif", "depth-i32.tif", "depth-f32.tif"]);
    }
    for name in names {
        let config = SceneConfig::default().with_depth_scale(1e-3);
        assert_depth(&depth_of(&read(name), Value::Null, config).unwrap(), |_, _| 1e-3);
    }
}

#[test]
fn depth_follows_its_units_the_applied_scale_and_the_ray() {
    let with = |keys, config| depth_of(&read("depth-u16.png"), keys, config);
    let usual = SceneConfig::default;
    assert_depth(&with(json!({"applied_scale": 4}), usual()).unwrap(), |_, _| 4e-3);
    assert_depth(&with(json!({"integer_depth_scale": 0.5}), usual()).unwrap(), |_, _| 0.5);
    let both = json!({"integer_depth_scale": 0.5, "applied_scale": 4});
    assert_depth(&with(both, usual().with_depth_scale(2.0)).unwrap(), |_, _| 8.0);
    assert_depth(&with(Value::Null, usual().with_ray_depth(true)).unwrap(), |x, y| {
        1e-3 / ((x + 0.5 - 6.75) / 15.0).hypot((y + 0.5 - 3.0) / 16.0).hypot(1.0)
    });
    assert_fails(with(json!({"applied_scale": "two"}), usual()), "`applied_scale`");
}

#[test]
fn depth_of_another_size_takes_the_nearest_pixel_and_what_is_no_depth_is_zero_or_refused() {
    let of =
        |bytes: &[u8]| depth_of(bytes, Value::Null, SceneConfig::default().with_depth_scale(1.0));
    let words = |width, height| {
        png(
            width,
            height,
            ColorType::Grayscale,
            BitDepth::Sixteen,
            &[0, 1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6],
        )
    };
    let blocks = Array2::from_shape_fn((8, 12), |(y, x)| (1 + y / 4 * 3 + x / 4) as f32);
    assert_eq!(of(&words(3, 2)).unwrap(), blocks);
    assert_fails(of(&words(2, 3)), "depth_file_path: it is 2×3, and so lies across its image");
    assert_fails(of(&grey()), "it has 8 bits");

    let mut npy = read("depth-f32.npy");
    let start = npy.len() - 4 * 96;
    npy[start..start + 12]
        .copy_from_slice([f32::NAN, f32::INFINITY, -1.0].map(f32::to_le_bytes).as_flattened());
    assert_eq!(of(&npy).unwrap().row(0).to_vec()[..4], [0.0, 0.0, 0.0, 1003.0]);
    for cut in 0..npy.len() {
        let cause = match cut {
            0 => "found an empty file",
            1..6 => "found another kind of file",
            _ if cut < start => "its header is cut short",
            _ => "needs 384 bytes",
        };
        assert_fails(of(&npy[..cut]), cause);
    }
    let wanted = SceneConfig::default().with_depth(true);
    assert_fails(view_of(&[], Value::Null, &wanted), "no view has a depth map");
}

#[test]
fn floats_need_their_unit_and_integers_are_millimetres() {
    let floats = read("depth-f32.npy");
    for keys in [Value::Null, json!({"applied_scale": 4})] {
        assert_fails(depth_of(&floats, keys, SceneConfig::default()), "set `depth_scale`");
    }
    let stated = depth_of(&floats, json!({"integer_depth_scale": 2}), SceneConfig::default());
    assert_depth(&stated.unwrap(), |_, _| 2.0);
    let integers = depth_of(&read("depth-u16.png"), Value::Null, SceneConfig::default());
    assert_depth(&integers.unwrap(), |_, _| 1e-3);
}

#[test]
fn the_largest_16_bit_depth_is_unknown() {
    let words: [u16; 96] = std::array::from_fn(|pixel| [65535, 65534, 2000][pixel % 3]);
    let big_endian = words.map(u16::to_be_bytes);
    let image = png(12, 8, ColorType::Grayscale, BitDepth::Sixteen, big_endian.as_flattened());
    let header = b"{'descr': '>u2', 'fortran_order': False, 'shape': (8, 12), }\n";
    let length = (header.len() as u16).to_le_bytes();
    let array = [&b"\x93NUMPY\x01\x00"[..], &length, header, big_endian.as_flattened()].concat();
    for bytes in [image, array] {
        let depth = depth_of(&bytes, Value::Null, SceneConfig::default()).unwrap();
        assert_eq!(depth.row(7).to_vec()[..3], [0.0, 65.534, 2.0]);
    }
}

#[test]
fn a_map_of_another_aspect_is_refused_unless_it_may_be_stretched() {
    let blank = |width: usize, height: usize| {
        png(width, height, ColorType::Grayscale, BitDepth::Sixteen, &vec![1; 2 * width * height])
    };
    // The proportions of ScanNet's photos and depth maps.
    let photo = blank(1296, 968);
    let plain = SceneConfig::default();
    for (key, config) in
        [("mask_path", plain.clone().with_masks(true)), ("depth_file_path", plain.with_depth(true))]
    {
        let with = |map: &[u8], config: &SceneConfig| {
            view_of(&[("file_path", &photo), (key, map)], Value::Null, config)
        };
        assert!(with(&blank(640, 480), &config).is_ok());
        assert_fails(with(&blank(64, 36), &config), "it is 64×36, which has another aspect");
        assert!(with(&blank(64, 36), &config.with_stretch_maps(true)).is_ok());
    }
}

#[test]
fn a_mask_is_the_same_however_it_was_saved_or_else_refused() {
    for name in ["mask-1.png", "mask-rgba.png", "mask.jpg", "mask.npy"] {
        assert_eq!(mask_of(&read(name)).unwrap(), fixture_mask(), "{name}");
    }
    let viridis = fixture_mask().mapv(|kept| if kept == 1 { [253, 231, 36] } else { [68, 1, 84] });
    let viridis =
        png(12, 8, ColorType::Rgb, BitDepth::Eight, viridis.as_slice().unwrap().as_flattened());
    assert_fails(mask_of(&viridis), "a picture of a mask");
    let in_alpha: Vec<_> = fixture_mask().iter().flat_map(|kept| [0, 255 * kept]).collect();
    let in_alpha = png(12, 8, ColorType::GrayscaleAlpha, BitDepth::Eight, &in_alpha);
    assert_fails(mask_of(&in_alpha), "save it with one channel");
}

#[test]
fn a_colmap_scene_has_its_maps_in_the_folders_that_are_named() {
    let dir = tempfile::tempdir().unwrap();
    let root = dir.path();
    write(root.join("sparse/cameras.txt"), "1 PINHOLE 12 8 15 16 6.75 3");
    let images = ["a/1.jpg", "a/2.jpg", "a/3.jpg"];
    write(
        root.join("sparse/images.txt"),
        images.map(|name| format!("1 1 0 0 0 0 0 0 1 {name}\n\n")).concat(),
    );
    images.iter().for_each(|name| write(root.join("images").join(name), grey()));
    write(root.join("kept/a/1.jpg.png"), read("mask-1.png"));
    write(root.join("kept/a/1.png"), grey());
    write(root.join("kept/a/2.png"), read("mask-1.png"));
    write(root.join("z/a/1.npy"), read("depth-f32.npy"));

    let masked = |path: &str, view| {
        let config = SceneConfig::default().with_masks(true).with_mask_path(Path::new(path));
        fixture_view(root, &config, 0, view).map(|view| view.mask.unwrap())
    };
    for (path, view) in [("kept", 0), ("kept", 1), ("kept/a/2.png", 2)] {
        assert_eq!(masked(path, view).unwrap(), fixture_mask());
    }
    assert_fails(masked("kept", 2), "kept/a/3.jpg.png: there is no such file");
    let config =
        SceneConfig::default().with_depth(true).with_depth_path("z").with_depth_scale(1e-3);
    assert_depth(&fixture_view(root, &config, 0, 0).unwrap().depth.unwrap(), |_, _| 1e-3);
}

#[test]
fn webp_and_tiff_are_read_or_name_their_feature() {
    let of = |bytes: &[u8]| view_of(&[("file_path", bytes)], Value::Null, &SceneConfig::default());
    for (name, tolerance) in
        [("lossless.webp", 0), ("lossy.webp", 30), ("lzw.tif", 0), ("deflate.tif", 0)]
    {
        let bytes = read(name);
        if !cfg!(feature = "codecs") {
            assert_fails(of(&bytes), "the feature `codecs`");
            continue;
        }
        let whole = of(&bytes).unwrap();
        assert!(crate::picture_error(&whole, 1) <= tolerance, "{name}");
        for cut in 0..bytes.len() {
            assert!(
                of(&bytes[..cut]).map_or(true, |view| view.pixels == whole.pixels),
                "{name} at {cut}"
            );
        }
    }
}

#[test]
fn stray_bytes_between_jpeg_segments_change_no_pixel() {
    let of = |bytes: &[u8]| view_of(&[("file_path", bytes)], Value::Null, &SceneConfig::default());
    let jpeg = read("mask.jpg");
    let mut segment = 2;
    while jpeg[segment + 1] != 0xda {
        segment += 2 + usize::from(u16::from_be_bytes([jpeg[segment + 2], jpeg[segment + 3]]));
        let strayed = [&jpeg[..segment], &[0xff, 0, 0, 7], &jpeg[segment..]].concat();
        assert_eq!(of(&strayed).unwrap().pixels, of(&jpeg).unwrap().pixels);
    }
}
