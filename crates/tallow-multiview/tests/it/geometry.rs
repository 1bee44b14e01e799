use std::path::Path;

use ndarray::s;
use tallow_multiview::{Layout, SceneConfig, SceneDataset, Views, survey};

use crate::stage::{HEIGHT, MARK, PLAIN, Stage, WIDTH, write};

/// How far the mark, projected with the batch's own camera, is from where its pixels are.
fn misses(views: &Views) -> impl Iterator<Item = f64> {
    let rays = views.rays();
    (0..views.frames.ncols()).map(move |view| {
        let c2w = views.c2w.slice(s![0, view, .., ..]).mapv(f64::from);
        let [x, y, z] = [0, 1, 2]
            .map(|axis| (0..3).map(|i| c2w[(i, axis)] * (MARK[i] - c2w[(i, 3)])).sum::<f64>());
        let [fx, fy, cx, cy] = [0, 1, 2, 3].map(|i| f64::from(views.intrinsics[(0, view, i)]));
        let u = fx * x / z + cx;
        let v = fy * y / z + cy;
        assert!(
            z > 0.0
                && views.paths[(0, view)]
                    .to_string_lossy()
                    .contains(&format!("shot {}.", views.frames[(0, view)] + 8))
        );

        // The ray of that pixel passes the mark: mark × direction is its moment.
        let ray = rays.slice(s![0, view, .., v as usize, u as usize]).mapv(f64::from);
        let off = |i: usize| {
            MARK[(i + 1) % 3] * ray[3 + (i + 2) % 3]
                - MARK[(i + 2) % 3] * ray[3 + (i + 1) % 3]
                - ray[i]
        };
        assert!(off(0).hypot(off(1)).hypot(off(2)) < 0.75 * z / fy);

        let image = views
            .images
            .slice(s![0, view, 1, .., ..])
            .mapv(|level| f64::from(level.saturating_sub(4)));
        let mean = |of: fn((usize, usize)) -> usize| {
            image.indexed_iter().map(|(at, level)| (of(at) as f64 + 0.5) * level).sum::<f64>()
                / image.sum()
        };
        (mean(|at| at.1) - u).hypot(mean(|at| at.0) - v)
    })
}

fn worst_miss(scene: &Path, change: fn(&mut SceneConfig)) -> f64 {
    let worst_at = |size: &str| {
        let mut config = crate::config(&format!("{size}:2+1:1"));
        change(&mut config);
        let batch = SceneDataset::open(scene, config)
            .unwrap()
            .train()
            .unwrap()
            .epoch(0)
            .next()
            .unwrap()
            .unwrap();
        misses(&batch.inputs).chain(misses(&batch.targets)).collect::<Vec<_>>()
    };
    ["37x41", "97x101", "101x167", "333x347"]
        .into_iter()
        .flat_map(worst_at)
        .max_by(f64::total_cmp)
        .unwrap()
}

#[track_caller]
fn assert_lands(stage: Stage, layout: Layout, files: &[(&str, Vec<u8>)]) {
    let dir = tempfile::tempdir().unwrap();
    stage.write_images(&dir.path().join(if stage.scale < 1.0 { "images_2" } else { "images" }));
    files.iter().for_each(|(name, bytes)| write(dir.path().join(name), bytes));
    assert_eq!(
        survey(dir.path(), &SceneConfig::default()).unwrap()[0].as_ref().unwrap().layout,
        layout
    );
    let miss = worst_miss(dir.path(), |_| {});
    assert!(miss < 0.25, "{}: {miss} pixels", files[0].0);
    if stage.lens != [0.0; 4] {
        assert!(
            worst_miss(dir.path(), |config| config.undistort = false) > 1.0,
            "the lens is too weak to test"
        );
    }
}

#[test]
fn a_point_lands_on_its_mark_in_every_json_layout() {
    let json = |name, value: serde_json::Value| [(name, value.to_string().into_bytes())];
    let jpeg = Stage { extension: "jpg", ..PLAIN };
    assert_lands(PLAIN, Layout::Opencv, &json("opencv_cameras.json", PLAIN.opencv()));
    assert_lands(jpeg, Layout::Opencv, &json("any name.json", jpeg.lvsm()));
    assert_lands(
        Stage { scale: 0.5, ..jpeg },
        Layout::Transforms,
        &json("transforms.json", jpeg.transforms()),
    );
    for lens in [[-0.25, 0.08, 0.004, -0.006], [0.3, 0.0, 0.0, 0.0]] {
        let stage = Stage { lens, ..jpeg };
        assert_lands(stage, Layout::Transforms, &json("transforms.json", stage.transforms()));
    }
    let centred =
        Stage { pinhole: [330.0, 330.0, WIDTH as f64 / 2.0, HEIGHT as f64 / 2.0], ..PLAIN };
    assert_lands(centred, Layout::Blender, &json("transforms_train.json", centred.blender()));
}

#[test]
fn a_point_lands_on_its_mark_with_every_colmap_model() {
    let [f, fy, cx, cy] = PLAIN.pinhole;
    let square = |lens| Stage { pinhole: [f, f, cx, cy], lens, ..PLAIN };
    let bent = [-0.2, 0.1, 0.02, -0.01];
    for (model, parameters, stage, folder) in [
        ((0, "SIMPLE_PINHOLE"), vec![f, cx, cy], square([0.0; 4]), "sparse/0"),
        ((1, "PINHOLE"), vec![f, fy, cx, cy], PLAIN, "sparse"),
        ((2, "SIMPLE_RADIAL"), vec![f, cx, cy, -0.2], square([-0.2, 0.0, 0.0, 0.0]), "model"),
        ((3, "RADIAL"), vec![f, cx, cy, 0.2, 0.4], square([0.2, 0.4, 0.0, 0.0]), "."),
        ((4, "OPENCV"), [PLAIN.pinhole, bent].concat(), Stage { lens: bent, ..PLAIN }, "sparse/0"),
    ] {
        for (files, extension) in stage.colmap(model, &parameters).into_iter().zip(["txt", "bin"]) {
            let names = ["cameras", "images"].map(|name| format!("{folder}/{name}.{extension}"));
            assert_lands(
                stage,
                Layout::Colmap,
                &names.iter().map(String::as_str).zip(files).collect::<Vec<_>>(),
            );
        }
    }
}
