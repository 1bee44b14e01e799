//! Scenes as the tools in use leave them.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tallow_multiview::*;
use tempfile::TempDir;

use crate::assert_fails;
use crate::stage::{PLAIN, Stage, write};

/// Images of 40×30.
const SMALL: Stage = Stage { scale: 0.1, ..PLAIN };
const POSE: [[f64; 4]; 3] = [[0.0, -1.0, 0.0, 1.0], [1.0, 0.0, 0.0, 2.0], [0.0, 0.0, 1.0, 3.0]];

pub fn folder_of(files: &[(&str, String)], images: &[&str]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| write(dir.path().join(name), text));
    images.iter().for_each(|name| write(dir.path().join(name), SMALL.photo(0)));
    dir
}

pub fn naming(images: &[&str]) -> String {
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
fn view_with(mut file: Value, frame: Value) -> Result<View, Error> {
    file["frames"] = json!([{"file_path": "a.png", "transform_matrix": POSE}]);
    file["frames"][0]
        .as_object_mut()
        .unwrap()
        .extend(frame.as_object().cloned().unwrap_or_default());
    let text =
        file.to_string().replace("\"bare NaN\"", "NaN").replace("\"bare -Infinity\"", "-Infinity");
    let dir = folder_of(&[("transforms.json", text)], &["a.png"]);
    SceneFolder::open(dir.path(), &SceneConfig::default())?.view(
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
        ("s/transforms.json", "images/0.png", "s/images/0.JPG"),
        ("s/transforms.json", "/home/a/s/images/0.png", "s/images_4/0.jpeg"),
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

pub fn write_model(folder: &Path, images: usize) {
    write(folder.join("cameras.txt"), "1 PINHOLE 40 30 50 50 20 15");
    write(
        folder.join("images.txt"),
        String::from_iter((0..images).map(|image| format!("1 1 0 0 0 0 0 0 1 {image}.png\n\n"))),
    );
}

#[test]
fn colmaps_largest_model_is_taken_unless_a_setting_names_another() {
    let dir = folder_of(&[], &["images/0.png", "images/1.png", "images/2.png"]);
    [1, 3, 2].iter().enumerate().for_each(|(model, &images)| {
        write_model(&dir.path().join(format!("sparse/{model}")), images)
    });
    let views = |config: SceneConfig| images(dir.path(), "", &config).map(|scenes| scenes[0].len());
    let choosing = |model: &str| SceneConfig::default().with_colmap_model(model);
    assert_eq!(
        [SceneConfig::default(), choosing("largest"), choosing("sparse/0"), choosing("sparse/2")]
            .map(|config| views(config).unwrap()),
        [3, 3, 1, 2]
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
            let found = view_with(file, frame).unwrap().intrinsics;
            assert!((0..4).all(|i| (found[i] - expected[i]).abs() < 1e-9), "{keys}: {found:?}");
        }
    }
    assert_fails(view_with(json!({}), Value::Null), "it has none of");
    let over_the_files = view_with(json!({"fl_x": 9}), json!({"K": matrix})).unwrap();
    assert_eq!(over_the_files.intrinsics, [70.0, 71.0, 18.0, 16.0]);
    assert_eq!(
        view_with(json!({"fl_x": 9, "K": "unused"}), Value::Null).unwrap().intrinsics[0],
        9.0
    );
    assert_fails(
        view_with(json!({"K": [[70, 0, 0], [0, 71, 0], [18, 16, 1]]}), Value::Null),
        "is not [[fx, 0, cx]",
    );
}

#[test]
fn a_uniform_scale_leaves_the_camera_where_it_is() {
    let with = |frame| view_with(json!({"fl_x": 9}), frame).map(|view| view.c2w);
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
    assert!(view_with(unused, Value::Null).is_ok());
    let pose = json!({"transform_matrix": [[1, 0, 0, "bare NaN"], [0, 1, 0, 0], [0, 0, 1, 0]]});
    assert_fails(
        view_with(json!({"fl_x": 9}), pose),
        "frame 0: the pose is not finite, and no other frame's is",
    );
    for key in ["fl_x", "k1"] {
        assert_fails(
            view_with(json!({"fl_x": 9}), json!({key: "bare NaN"})),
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
fn a_scene_that_is_its_own_numbered_model_takes_no_neighbours_model() {
    let dir = folder_of(&[], &["1/images/0.png", "2/images/0.png", "2/images/1.png"]);
    write_model(&dir.path().join("1"), 1);
    write_model(&dir.path().join("2"), 2);
    let infos = survey(dir.path(), &SceneConfig::default()).unwrap();
    assert_eq!(Vec::from_iter(infos.into_iter().map(|info| info.unwrap().listed)), [1, 2]);
}

#[test]
fn another_extension_stands_in_only_for_a_missing_image_and_is_never_a_map_or_another_frame() {
    let found = |cameras: String, there: &[&str]| {
        let dir = folder_of(&[("transforms.json", cameras)], there);
        images(dir.path(), "", &SceneConfig::default()).map(|scenes| scenes.concat())
    };
    let two = || naming(&["images/a.png", "images/b.png"]);
    let some_converted = ["images/a.png", "images/b.jpg"];
    assert_eq!(found(two(), &some_converted).unwrap(), some_converted.map(Path::new));
    let as_listed = found(two(), &["images/a.jpg", "images_2/a.png"]).unwrap();
    assert_eq!(as_listed, [Path::new("images_2/a.png")]);
    assert_eq!(found(naming(&["a.png", "a.jpg"]), &["a.jpg"]).unwrap(), [Path::new("a.jpg")]);

    let frame = json!({"file_path": "a.jpg", "mask_path": "a.png", "transform_matrix": POSE});
    let with_mask = json!({"camera_angle_x": 1, "frames": [frame]}).to_string();
    assert_fails(found(with_mask, &["a.png"]), "holds no scene with images");
}

#[test]
fn frames_whose_tracking_was_lost_are_left_out_and_keep_their_numbers() {
    let mut cameras: Value =
        serde_json::from_str(&naming(&["0.png", "1.png", "2.png", "3.png", "4.png"])).unwrap();
    cameras["frames"][0]["transform_matrix"][1][3] = json!("NaN");
    cameras["frames"][2]["transform_matrix"] = json!(vec![["-Infinity"; 4]; 4]);
    cameras["frames"][3]["transform_matrix"][0][0] = Value::Null;
    let text = cameras.to_string().replace("\"NaN\"", "NaN").replace("\"-Infinity\"", "-Infinity");
    let poses = [
        "nan 0 0 0 0 0 0",
        "1 0 0 0 0 0 0",
        "1 0 0 0 -inf 0 0",
        "1 0 0 0 0 nan 0",
        "1 0 0 0 1 0 0",
    ];
    let lines = (0..).zip(poses).map(|(image, pose)| format!("1 {pose} 1 {image}.png\n\n"));
    let colmap = [
        ("s/cameras.txt", "1 PINHOLE 40 30 50 50 20 15".to_owned()),
        ("s/images.txt", lines.collect()),
    ];
    for files in [&[("s/transforms.json", text)][..], &colmap] {
        let dir = folder_of(files, &["s/0.png", "s/1.png", "s/2.png", "s/3.png", "s/4.png"]);
        let source = dir.path().join("s");
        let store = dir.path().join("store");
        let size = Size { height: 3, width: 4 };
        prepare(&source, &store, &SceneConfig::default(), &PrepareConfig::new(size), |_, _| {})
            .unwrap();
        for path in [source, store] {
            let folder = SceneFolder::open(path, &SceneConfig::default()).unwrap();
            let info = folder.info(0).unwrap();
            assert_eq!((info.listed, info.views, &info.lost_poses[..]), (5, 2, &[0, 2, 3][..]));
            assert_eq!([0, 1].map(|view| folder.view(0, view, size).unwrap().frame), [1, 4]);
        }
    }
}

#[test]
fn a_panorama_is_named_whether_or_not_lenses_are_undone() {
    for (extension, [cameras, frames]) in
        ["txt", "bin"].into_iter().zip(SMALL.colmap((17, "EQUIRECTANGULAR"), &[403.0, 301.0]))
    {
        let dir = tempfile::tempdir().unwrap();
        SMALL.write_images(&dir.path().join("images"));
        write(dir.path().join(format!("cameras.{extension}")), cameras);
        write(dir.path().join(format!("images.{extension}")), frames);
        for undistort in [true, false] {
            let config = SceneConfig::default().with_undistort(undistort);
            assert_fails(
                images(dir.path(), "", &config),
                "EQUIRECTANGULAR is not supported: it is a panorama",
            );
        }
    }
}

#[test]
fn intrinsics_from_0_to_1_are_named_with_a_lens_or_without() {
    for k1 in [0.0, -0.1] {
        for file in [
            json!({"fl_x": 0.9, "fl_y": 1.2, "cx": 0.5, "cy": 0.5, "w": 40, "h": 30, "k1": k1}),
            json!({"fl_x": 0.9, "k1": k1}),
        ] {
            assert_fails(view_with(file, Value::Null), "intrinsics run from 0 to 1");
        }
    }
    assert_fails(view_with(json!({"fl_x": 9, "k1": 30}), Value::Null), "distortion is too strong");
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
    assert_eq!((found.seed, found.buckets), (24, crate::config("16x24:2+2:1 8x32:3+3:2").buckets));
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
