//! Scenes as the tools in use leave them.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tallow_multiview::*;
use tempfile::TempDir;

use crate::stage::{PLAIN, Stage, write};
use crate::{assert_fails, config};

/// Images of 40×30.
const SMALL: Stage = Stage { scale: 0.1, ..PLAIN };
const POSE: [[f64; 4]; 3] = [[0.0, -1.0, 0.0, 1.0], [1.0, 0.0, 0.0, 2.0], [0.0, 0.0, 1.0, 3.0]];

fn folder_of(files: &[(&str, String)], images: &[&str]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| write(dir.path().join(name), text));
    images.iter().for_each(|name| write(dir.path().join(name), SMALL.photo(0)));
    dir
}

fn naming(images: &[&str]) -> String {
    let frames: Value =
        images.iter().map(|name| json!({"file_path": name, "transform_matrix": POSE})).collect();
    json!({"camera_angle_x": 1, "frames": frames}).to_string()
}

/// Each scene's images, from `root`.
fn images(root: &Path, path: &str, config: &SceneConfig) -> Result<Vec<Vec<PathBuf>>, Error> {
    let folder = SceneFolder::open(root.join(path), config)?;
    let of_scene = |scene| {
        let views =
            folder.whole_views(scene, &Vec::from_iter(0..folder.views(scene).unwrap_or(1)), 4)?;
        Ok(views.iter().map(|view| view.path.strip_prefix(root).unwrap().to_owned()).collect())
    };
    (0..folder.scenes()).map(of_scene).collect()
}

/// The first view, where the file and its one frame have these keys.
fn view_with(mut file: Value, frame: Value, rules: u32) -> Result<View, Error> {
    file["frames"] = json!([{"file_path": "a.png", "transform_matrix": POSE}]);
    file["frames"][0]
        .as_object_mut()
        .unwrap()
        .extend(frame.as_object().cloned().unwrap_or_default());
    let text =
        file.to_string().replace("\"bare NaN\"", "NaN").replace("\"bare -Infinity\"", "-Infinity");
    let dir = folder_of(&[("transforms.json", text)], &["a.png"]);
    SceneFolder::open(dir.path(), &SceneConfig::default().with_rules(rules))?.view(
        0,
        0,
        Size { height: 30, width: 40 },
    )
}

#[test]
fn images_are_found_where_they_have_moved_to() {
    for (cameras, listed, there) in [
        ("s/transforms.json", "C:\\capture\\s\\images/0.png", "s/images/0.png"),
        ("s/transforms.json", "/home/a/s/rgb/left/0.png", "s/rgb/left/0.png"),
        ("s/transforms.json", "/home/a/s/images/0.png", "s/images_4/0.png"),
        ("s/transforms.json", "0.png", "s/images/0.png"),
        ("s/transforms.json", "../old/0.png", "s/0.png"),
        ("s/transforms.json", "images/0", "s/images/0.webp"),
        ("s/dslr/nerfstudio/transforms.json", "0.JPG", "s/dslr/resized_images/0.JPG"),
        (
            "s/dslr/nerfstudio/transforms_undistorted.json",
            "0.JPG",
            "s/dslr/undistorted_images/0.JPG",
        ),
        ("test/metadata/k.json", "./out/test/images/k/0.png", "test/images/k/0.png"),
    ] {
        let dir = folder_of(&[(cameras, naming(&[listed]))], &[there, "images/0.png"]);
        assert_eq!(images(dir.path(), "", &SceneConfig::default()).unwrap(), [[Path::new(there)]]);
        assert!(images(dir.path(), "", &SceneConfig::default().with_rules(1)).is_err(), "{listed}");
    }
}

#[test]
fn no_image_is_taken_for_another_and_what_was_tried_is_told() {
    let files = [
        ("rig/transforms.json", naming(&["left/0.png", "right/0.png"])),
        ("s/transforms.json", naming(&["images/0.png"])),
    ];
    let dir = folder_of(&files, &["rig/images/0.png", "images/0.png"]);
    let infos =
        survey(dir.path(), &SceneConfig::default()).unwrap().into_iter().map(Result::unwrap);
    let tried = ["rig/left/0.png", "s/images/0.png"].map(|name| (0, Some(dir.path().join(name))));
    assert_eq!(Vec::from_iter(infos.map(|info| (info.views, info.missing))), tried);
}

#[test]
fn a_list_finds_its_scenes_after_a_move() {
    let list = ("test/full_list.txt", "/old/test/metadata/k.json\n".into());
    let dir = folder_of(
        &[list, ("test/metadata/k.json", naming(&["/old/test/images/k/0.png"]))],
        &["test/images/k/0.png"],
    );
    assert_eq!(
        images(dir.path(), "test/full_list.txt", &SceneConfig::default()).unwrap(),
        [[Path::new("test/images/k/0.png")]]
    );
}

fn write_model(folder: &Path, images: usize) {
    write(folder.join("cameras.txt"), "1 PINHOLE 40 30 50 50 20 15");
    write(
        folder.join("images.txt"),
        String::from_iter((0..images).map(|image| format!("1 1 0 0 0 0 0 0 1 {image}.png\n\n"))),
    );
}

#[test]
fn a_setting_chooses_among_colmaps_models() {
    let dir = folder_of(&[], &["images/0.png", "images/1.png", "images/2.png"]);
    [1, 3, 2].iter().enumerate().for_each(|(model, &images)| {
        write_model(&dir.path().join(format!("sparse/{model}")), images)
    });
    let views = |config: SceneConfig| images(dir.path(), "", &config).map(|scenes| scenes[0].len());
    let choosing = |model: &str| SceneConfig::default().with_colmap_model(model);
    assert_eq!(
        [SceneConfig::default(), choosing("largest"), choosing("sparse/2")]
            .map(|config| views(config).unwrap()),
        [1, 3, 2]
    );
    assert_fails(views(choosing("sparse/3")), "no COLMAP model in sparse/3");
    fs::remove_dir_all(dir.path().join("sparse/0")).unwrap();
    assert_eq!(views(SceneConfig::default()).unwrap(), 3);
}

#[test]
fn the_dense_workspace_is_the_scene_where_the_photos_are_elsewhere() {
    for dense in ["dense", "dense/0"] {
        let image = format!("{dense}/images/0.png");
        let dir = folder_of(&[], &[&image]);
        write_model(&dir.path().join("sparse/0"), 1);
        write_model(&dir.path().join(dense).join("sparse"), 1);
        assert_eq!(images(dir.path(), "", &SceneConfig::default()).unwrap(), [[Path::new(&image)]]);
        write(dir.path().join("images/0.png"), SMALL.photo(0));
        assert_eq!(
            images(dir.path(), "", &SceneConfig::default()).unwrap(),
            [[Path::new("images/0.png")]]
        );
    }
}

#[test]
fn every_way_to_state_a_focal_length_is_read() {
    let right_angle = std::f64::consts::FRAC_PI_2;
    let matrix = [[70, 0, 18], [0, 71, 16], [0, 0, 1]];
    let padded = [[70, 0, 18, 0], [0, 71, 16, 0], [0, 0, 1, 0], [0, 0, 0, 1]];
    for (keys, expected) in [
        (json!({"camera_angle_y": right_angle}), [15.0, 15.0, 20.0, 15.0]),
        (json!({"x_fov": 90}), [20.0, 20.0, 20.0, 15.0]),
        (json!({"y_fov": 90}), [15.0, 15.0, 20.0, 15.0]),
        (json!({"x_fov": 90, "y_fov": 90}), [20.0, 15.0, 20.0, 15.0]),
        (json!({"K": matrix}), [70.0, 71.0, 18.0, 16.0]),
        (json!({"intrinsics": matrix.as_flattened()}), [70.0, 71.0, 18.0, 16.0]),
        (json!({"intrinsic_matrix": padded}), [70.0, 71.0, 18.0, 16.0]),
    ] {
        for (file, frame) in [(keys.clone(), Value::Null), (json!({}), keys.clone())] {
            let found = view_with(file.clone(), frame.clone(), 2).unwrap().intrinsics;
            assert!((0..4).all(|i| (found[i] - expected[i]).abs() < 1e-9), "{keys}: {found:?}");
            assert_fails(view_with(file, frame, 1), "it has none of");
        }
    }
    let over_the_files = view_with(json!({"fl_x": 9}), json!({"K": matrix}), 2).unwrap();
    assert_eq!(over_the_files.intrinsics, [70.0, 71.0, 18.0, 16.0]);
    assert_eq!(
        view_with(json!({"fl_x": 9, "K": "unused"}), Value::Null, 2).unwrap().intrinsics[0],
        9.0
    );
    assert_fails(
        view_with(json!({"K": [[70, 0, 0], [0, 71, 0], [18, 16, 1]]}), Value::Null, 2),
        "is not [[fx, 0, cx]",
    );
}

#[test]
fn a_uniform_scale_leaves_the_camera_where_it_is() {
    let with = |frame| view_with(json!({"fl_x": 9}), frame, 2).map(|view| view.c2w);
    let scaled = |columns: usize| {
        POSE.map(|row| [0, 1, 2, 3].map(|j| if j < columns { row[j] / 512.0 } else { row[j] }))
    };
    assert_eq!(with(json!({"transform_matrix": scaled(3)})).unwrap(), with(Value::Null).unwrap());
    assert_eq!(with(json!({"w2c": scaled(4)})).unwrap(), with(json!({"w2c": POSE})).unwrap());
    assert_fails(with(json!({"transform_matrix": scaled(2)})), "stretches or shears");
    assert_fails(with(json!({"w2c": [[0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]]})), "not rigid");
}

#[test]
fn pythons_nan_is_an_error_only_where_it_is_used() {
    let unused = json!({"fl_x": 9, "sharpness": "bare NaN", "note": "a \"NaN\" \\", "floor": "bare -Infinity"});
    assert!(
        view_with(unused.clone(), Value::Null, 2).is_ok()
            && view_with(unused, Value::Null, 1).is_err()
    );
    let pose = json!({"transform_matrix": [[1, 0, 0, "bare NaN"], [0, 1, 0, 0], [0, 0, 1, 0]]});
    assert_fails(
        view_with(json!({"fl_x": 9}), pose, 2),
        "frame 0: the pose is not finite: it holds NaN",
    );
    for key in ["fl_x", "k1"] {
        assert_fails(
            view_with(json!({"fl_x": 9}), json!({key: "bare NaN"}), 2),
            "frame 0: the camera's numbers must be finite",
        );
    }
}

#[test]
fn nerfstudios_lists_choose_frames() {
    let with = |lists: Value, list: &str| {
        let mut cameras: Value = serde_json::from_str(&naming(&["./0.png", "./1.png"])).unwrap();
        cameras.as_object_mut().unwrap().extend(lists.as_object().unwrap().clone());
        let dir = folder_of(&[("transforms.json", cameras.to_string())], &["0.png", "1.png"]);
        images(dir.path(), "", &SceneConfig::default().with_frame_list(list))
            .map(|scenes| scenes.concat())
    };
    assert_eq!(with(json!({"val_filenames": ["1.png"]}), "val").unwrap(), [Path::new("1.png")]);
    assert_eq!(with(json!({}), "train").unwrap().len(), 2);
    assert_fails(with(json!({"val_filenames": ["1.png"]}), "train"), "no list `train_filenames`");
    assert_fails(
        with(json!({"val_filenames": ["2.png"]}), "val"),
        "has \"2.png\", which no frame has",
    );
}

#[test]
fn a_released_cursor_is_refused_with_the_setting_that_resumes_it() {
    let files = [
        ("a/transforms.json", naming(&["0.png"])),
        ("b/transforms.json", naming(&["/old/images/0.png"])),
    ];
    let dir = folder_of(&files, &["a/0.png", "b/images/0.png"]);
    let epoch = |rules| {
        SceneDataset::open(dir.path(), config("4x4:1+0:1").with_rules(rules))
            .unwrap()
            .train()
            .unwrap()
            .epoch(0)
    };
    let released = epoch(1).cursor().ignoring_content();
    assert_fails(epoch(2).resume(&released).map(drop), "set `rules = 1`");
    assert_eq!(epoch(1).resume(&released).unwrap().count(), 1);
}

#[cfg(feature = "yaml")]
#[test]
fn a_trainers_references_are_resolved_or_named() {
    let read = |side: &str| {
        let yaml = format!(
            "odd: [.inf, .nan, !!python/tuple [1], {{1: 2, [3]: 4, ~: 5}}, 123456789012345678901234, 2020-01-01]\n\
             model: {{side: 32, alias: '${{.side}}', sizes: [[16, 24]], loop: '${{model.loop}}'}}\n\
             data: {{seed: '${{model.sizes[0][1]}}'}}\nshapes: ${{model}}\n\
             training:\n  res_dict: {{1: [8, '{side}'], 0: '${{shapes.sizes.0}}'}}\n  num_views: [2, 3]\n  \
             target_views: ${{.num_views}}\n  batch_size_per_gpu: [1, '${{..num_views.0}}']\n"
        );
        SceneConfig::from_trainer_yaml(folder_of(&[("a.yaml", yaml)], &[]).path().join("a.yaml"))
    };
    let found = read("${model.alias}").unwrap();
    assert_eq!((found.seed, found.buckets), (24, config("16x24:2+2:1 8x32:3+3:2").buckets));
    assert_fails(read("${model.loop}"), "training.res_dict: ${model.loop} leads in a circle");
    assert_fails(read("${model.width}"), "${model.width} is not in this file");
    assert_fails(read("${eval:1+1}"), "only Python can resolve it");

    let other = folder_of(&[("a.yaml", "data: {resize_h: 24}".into())], &[]);
    let message =
        SceneConfig::from_trainer_yaml(other.path().join("a.yaml")).unwrap_err().to_string();
    assert!(
        ["training.num_views", "data.seed", "--bucket"].iter().all(|part| message.contains(part))
    );
}
