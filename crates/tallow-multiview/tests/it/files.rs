use std::fs;
use std::path::Path;

use png::{BitDepth, ColorType};
use serde_json::{Value, json};
use tallow_multiview::{
    SceneBatch, SceneConfig, SceneDataset, SceneFolder, SceneSource, Size, survey,
};
use tempfile::TempDir;

use crate::stage::{PLAIN, Stage, png, write};

const SMALL: Stage = Stage { scale: 0.1, ..PLAIN };

fn scene_in(folder: &Path, cameras: &Value) {
    SMALL.write_images(&folder.join("images"));
    write(folder.join("transforms.json"), cameras.to_string());
}

fn first_batch(path: &Path, config: SceneConfig) -> Result<SceneBatch, String> {
    let batch = SceneDataset::open(path, config)
        .and_then(|scenes| scenes.train()?.epoch(0).next().unwrap());
    batch.map_err(|error| error.to_string())
}

/// The delivered pixels of a scene with this one image, whose camera states no size.
fn pixels_of(image: &[u8], side: usize, config: &SceneConfig) -> Result<Vec<u8>, String> {
    let dir = tempfile::tempdir().unwrap();
    write(dir.path().join("images/shot 8.png"), image);
    write(dir.path().join("opencv_cameras.json"), PLAIN.lvsm().to_string());
    let view = SceneFolder::open(dir.path(), config).unwrap().view(
        0,
        0,
        Size { height: side, width: side },
    );
    view.map(|view| view.pixels.into_iter().collect()).map_err(|error| error.to_string())
}

#[test]
fn grey_16_bit_and_alpha_become_rgb_over_the_background() {
    let mut config = SceneConfig::default();
    config.background = [0, 100, 250];
    for (colour, depth, pixel, expected) in [
        (ColorType::Grayscale, BitDepth::Eight, &[70][..], [70, 70, 70]),
        (ColorType::Rgb, BitDepth::Sixteen, &[10, 10, 20, 20, 255, 255], [10, 20, 255]),
        (ColorType::GrayscaleAlpha, BitDepth::Eight, &[200, 51], [40, 120, 240]),
        (ColorType::Rgba, BitDepth::Sixteen, &[9, 9, 9, 9, 9, 9, 0, 0], [0, 100, 250]),
    ] {
        assert_eq!(
            pixels_of(&png(3, 2, colour, depth, &pixel.repeat(6)), 1, &config).unwrap(),
            expected
        );
    }
    let mut grey = Vec::new();
    let encoder = jpeg_encoder::Encoder::new(&mut grey, 100);
    encoder.encode(&[70; 256], 16, 16, jpeg_encoder::ColorType::Luma).unwrap();
    assert_eq!(pixels_of(&grey, 1, &config).unwrap(), [70; 3]);
}

#[test]
fn a_jpeg_of_printer_s_inks_gives_their_colour() {
    let cyan = [255, 0, 0, 0].repeat(256);
    let mut jpeg = Vec::new();
    let encoder = jpeg_encoder::Encoder::new(&mut jpeg, 100);
    encoder.encode(&cyan, 16, 16, jpeg_encoder::ColorType::Cmyk).unwrap();
    assert_eq!(pixels_of(&jpeg, 1, &SceneConfig::default()).unwrap(), [0, 255, 255]);
}

#[test]
fn a_jpeg_without_its_end_marker_is_whole() {
    let config = SceneConfig::default();
    let jpeg = Stage { extension: "jpg", ..SMALL }.photo(0);
    let without_marker = &jpeg[..jpeg.len() - 2];
    assert_eq!(
        pixels_of(without_marker, 30, &config).unwrap(),
        pixels_of(&jpeg, 30, &config).unwrap()
    );
}

#[test]
fn fine_stripes_average_rather_than_alias() {
    let stripes = png(90, 90, ColorType::Grayscale, BitDepth::Eight, &[0, 254].repeat(4050));
    assert!(
        pixels_of(&stripes, 10, &SceneConfig::default())
            .unwrap()
            .iter()
            .all(|level| level.abs_diff(127) < 8)
    );
}

#[test]
fn a_cut_oversized_or_wrong_image_is_an_error() {
    let mut config = SceneConfig::default();
    for image in ["png", "jpg"].map(|extension| Stage { extension, ..SMALL }.photo(0)) {
        let whole = pixels_of(&image, 30, &config).unwrap();
        // The last bytes are only a marker, without which every pixel is still there.
        for cut in 0..image.len() {
            assert!(
                pixels_of(&image[..cut], 30, &config)
                    .map_or_else(|error| error.contains("shot 8.png: "), |pixels| pixels == whole),
                "cut at {cut} of {}",
                image.len()
            );
        }
    }
    assert!(pixels_of(b"version https://git-lfs", 1, &config).unwrap_err().contains("Git LFS"));
    config.max_image_pixels = 1199;
    assert!(
        pixels_of(&SMALL.photo(0), 1, &config).unwrap_err().contains("40×30; the limit is 1199")
    );
}

#[test]
fn each_fault_of_a_camera_names_its_frame_and_cause() {
    let fails = |pointer: &str, key: &str, value: Value, part: &str| {
        let dir = tempfile::tempdir().unwrap();
        let mut cameras = SMALL.transforms();
        cameras.pointer_mut(pointer).unwrap()[key] = value;
        scene_in(dir.path(), &cameras);
        let message = first_batch(dir.path(), crate::config("8x8:2+1:1")).unwrap_err();
        assert!(message.contains(part), "{message}");
    };
    let diagonal = |x: f64, last: f64| json!([[x, 0, 0, last], [0, 1, 0, 0], [0, 0, 1, 0]]);
    fails(
        "/frames/1",
        "transform_matrix",
        diagonal(1.1, 0.0),
        "transforms.json: frame 1: the pose is not rigid",
    );
    fails("/frames/1", "transform_matrix", diagonal(-1.0, 0.0), "mirrors");
    fails("/frames/2", "transform_matrix", diagonal(1.0, 1e300), "frame 2: the pose is not finite");
    fails("/frames/0", "fl_x", json!(0), "focal length above 0");
    fails("", "camera_model", json!("FOV"), "FOV cannot be undone");
    fails("", "camera_model", json!("EQUIRECTANGULAR"), "EQUIRECTANGULAR is not supported");
    fails("", "h", json!(403), "another aspect than its camera's 403×403");
}

#[test]
fn colmap_text_survives_editors_and_binary_notices_every_cut() {
    let dir = tempfile::tempdir().unwrap();
    SMALL.write_images(&dir.path().join("images"));
    let read = |extension: &str, files: [&[u8]; 2]| {
        ["cameras", "images"].iter().zip(files).for_each(|(name, bytes)| {
            write(dir.path().join(format!("sparse/{name}.{extension}")), bytes)
        });
        first_batch(dir.path(), crate::config("8x8:2+1:1"))
    };
    let [text, [cameras, images]] = SMALL.colmap((1, "PINHOLE"), &SMALL.pinhole);
    let expected = read("txt", [&text[0], &text[1]]).unwrap();
    for line_end in ["\r\n", "\n\n"] {
        let edited = |file: &[u8]| {
            let lines = str::from_utf8(file).unwrap().lines().filter(|line| !line.is_empty());
            format!("\u{feff}{}", lines.collect::<Vec<_>>().join(line_end).replace(" 7 ", " 7.0 "))
                .into_bytes()
        };
        assert_eq!(read("txt", [&edited(&text[0]), &edited(&text[1])]).unwrap(), expected);
    }
    assert!(
        read("txt", [&text[0], b"1 1 0 0 0 0 0 0 3 a.png"])
            .unwrap_err()
            .contains("images.txt: line 1: there is no camera 3")
    );
    assert_eq!(read("bin", [&cameras, &images]).unwrap(), expected);
    let cause = |cut| if cut == 0 { "found an empty file" } else { "the file is cut short" };
    for cut in 0..cameras.len() {
        let error = read("bin", [&cameras[..cut], &images]).unwrap_err();
        assert!(error.contains("cameras.bin: ") && error.contains(cause(cut)), "{cut}: {error}");
    }
    for cut in 0..images.len() {
        let error = read("bin", [&cameras, &images[..cut]]).unwrap_err();
        assert!(error.contains("images.bin: ") && error.contains(cause(cut)), "{cut}: {error}");
    }
}

/// `a`, `deep/b` (which lacks frame 0), `empty` and `wrong`.
fn collection() -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    let root = dir.path();
    scene_in(&root.join("a"), &SMALL.transforms());
    scene_in(
        &root.join("deep/b"),
        &serde_json::from_str(&SMALL.transforms().to_string().replace("images/", "images\\\\"))
            .unwrap(),
    );
    fs::remove_file(root.join("deep/b/images/shot 8.png")).unwrap();
    fs::rename(root.join("deep/b/images/shot 9.png"), root.join("deep/b/images/shot 9.PNG"))
        .unwrap();
    write(root.join("empty/transforms.json"), SMALL.transforms().to_string());
    write(root.join("wrong/transforms.json"), "<html>");
    write(root.join("notes.json"), "{}");
    std::os::unix::fs::symlink(root, root.join("deep/loop")).unwrap();
    dir
}

#[test]
fn finds_scenes_in_folders_and_lists_and_leaves_out_what_has_no_image() {
    let dir = collection();
    let views = |path: &Path| {
        let infos =
            survey(path, &SceneConfig::default()).map_err(|error| error.to_string())?.into_iter();
        Ok::<_, String>(infos.map(|info| info.ok().map(|info| info.views)).collect::<Vec<_>>())
    };
    assert_eq!(views(dir.path()).unwrap(), [Some(3), Some(2), Some(0), None]);
    let folder = SceneFolder::open(dir.path(), &SceneConfig::default()).unwrap();
    assert_eq!((folder.scenes(), folder.left_out().len()), (3, 1));
    assert_eq!(folder.view(1, 0, Size { height: 2, width: 2 }).unwrap().frame, 1);
    assert_eq!(
        folder.fingerprint(),
        SceneFolder::open(collection().path(), &SceneConfig::default()).unwrap().fingerprint()
    );

    let list = dir.path().join("list.txt");
    write(&list, "\u{feff}# held out\r\ndeep\\b\r\n\r\na/transforms.json\r\n");
    assert_eq!(views(&list).unwrap(), [Some(2), Some(3)]);
    write(&list, "a\nnowhere");
    assert!(views(&list).unwrap_err().contains("line 2"));
}

#[test]
fn a_file_fixes_the_frames() {
    let dir = collection();
    let mut config = crate::config("8x8:2+1:1");
    let file = config.frames.insert(dir.path().join("index.json")).clone();
    let with = |index: Value| {
        write(&file, index.to_string());
        first_batch(dir.path(), config.clone())
    };
    let batch = with(json!({"a": null, "b": {"context": [2, 1], "target": [2]}})).unwrap();
    assert_eq!(
        (batch.inputs.frames, batch.targets.frames),
        (ndarray::array![[2, 1]], ndarray::array![[2]])
    );
    assert!(
        with(json!({"deep/b": {"inputs": [0, 1], "targets": [2]}}))
            .unwrap_err()
            .contains("no frame 0 with an image")
    );
    assert!(
        with(json!({"a": {"inputs": [0], "targets": [2]}}))
            .unwrap_err()
            .contains("do not fit the bucket")
    );
}

#[cfg(feature = "yaml")]
#[test]
fn takes_a_trainers_yaml_unchanged() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = |yaml: &str| {
        write(file.path(), yaml);
        SceneConfig::from_trainer_yaml(file.path()).map_err(|error| error.to_string())
    };
    let yaml = "model:\n  name: ${oc.env:NAME}\n  lr: 4e-4\ndata:\n  seed: 7\ntraining:\n  amp: yes\n  res_dict:\n    - &small [224, 256]\n    - *small\n  \
                num_views: [6, 12.0]\n  target_views: [6, 1]  # few\n  batch_size_per_gpu: [4, 2]\n";
    let config = read(yaml).unwrap();
    assert_eq!(
        (config.seed, config.buckets),
        (7, crate::config("224x256:6+6:4 224x256:12+1:2").buckets)
    );
    assert!(
        read(&yaml.replace("[4, 2]", "[4]"))
            .unwrap_err()
            .contains("2 target counts and 1 batch sizes")
    );
    assert!(read(&yaml.replace("[4, 2]", "[4, 0]")).unwrap_err().contains("a size of zero"));
}

#[test]
fn transforms_are_read_as_the_tools_that_write_them_read_them() {
    let dir = tempfile::tempdir().unwrap();
    let mut config = SceneConfig::default();
    let frame = |name: &str| json!({"file_path": name, "transform_matrix": [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0]]});
    let views = |cameras: &Value, config: &SceneConfig| {
        write(dir.path().join("transforms.json"), cameras.to_string());
        let folder = SceneFolder::open(dir.path(), config)?;
        let view = |view| {
            folder
                .view(0, view, Size { height: 8, width: 8 })
                .map(|view| (view.frame, view.intrinsics[0].round()))
        };
        (0..2).map(view).collect::<Result<Vec<_>, _>>()
    };
    for name in ["9.png", "10.png"] {
        write(
            dir.path().join("images_4").join(name),
            png(8, 8, ColorType::Grayscale, BitDepth::Eight, &[0; 64]),
        );
    }
    let mut cameras =
        json!({"fl_x": 64, "frames": [frame("images/10.png"), frame("images/9.png")]});
    assert!(
        views(&cameras, &config).unwrap_err().to_string().contains("cannot be scaled to images_4")
    );

    cameras["w"] = 32.into();
    cameras["h"] = 32.into();
    cameras["frames"][0]["camera_angle_x"] = std::f64::consts::FRAC_PI_2.into();
    assert_eq!(views(&cameras, &config).unwrap(), [(1, 16.0), (0, 4.0)]);

    cameras["frames"] = json!([frame("rgb/9.png"), frame("rgb/10.png")]);
    config.image_folder = Some("images_4".into());
    assert_eq!(views(&cameras, &config).unwrap(), [(0, 16.0), (1, 16.0)]);
    cameras["latlong"] = true.into();
    assert!(views(&cameras, &config).unwrap_err().to_string().contains("panorama"));
}
