//! Collections in which more than a few scenes cannot be used.

use std::fs;

use serde_json::json;
use tallow_multiview::*;
use tempfile::TempDir;

use crate::layouts::{folder_of, naming};
use crate::stage::write;
use crate::{FIXTURE_SIZE, assert_fails, batches, config, fixture};

/// Ten scenes of one view, named 0 to 9.
fn ten_scenes() -> TempDir {
    let images = Vec::from_iter((0..10).map(|scene| format!("{scene}/a.png")));
    let dir = folder_of(&[], &Vec::from_iter(images.iter().map(String::as_str)));
    for scene in 0..10 {
        write(dir.path().join(format!("{scene}/transforms.json")), naming(&["a.png"]));
    }
    dir
}

fn lenient() -> SceneConfig {
    config("8x12:1+0:1").with_allow_unusable_scenes(true)
}

#[test]
fn many_broken_camera_files_are_an_error_before_the_first_batch_in_a_store_too() {
    let dir = ten_scenes();
    for scene in 0..3 {
        assert!(batches(dir.path(), config("8x12:1+0:1")).is_ok());
        write(dir.path().join(format!("{scene}/transforms.json")), "{");
    }
    let store = dir.path().join(".store");
    let wanted = PrepareConfig::new(FIXTURE_SIZE);
    prepare(dir.path(), &store, &SceneConfig::default(), &wanted, |_, _| {}).unwrap();
    for path in [dir.path(), &store] {
        let scenes = SceneDataset::open(path, config("8x12:1+0:1")).unwrap();
        assert_fails(scenes.train().map(drop), "at least 3 of 10 scenes are damaged");
        assert_eq!(batches(path, lenient()).unwrap().len(), 20);
    }
}

#[test]
fn many_scenes_without_images_are_an_error() {
    let dir = ten_scenes();
    for scene in 0..3 {
        assert!(batches(dir.path(), config("8x12:1+0:1")).is_ok());
        fs::remove_file(dir.path().join(format!("{scene}/a.png"))).unwrap();
    }
    assert_fails(batches(dir.path(), config("8x12:1+0:1")), "3 of 10 scenes have none of their");
    assert_eq!(batches(dir.path(), lenient()).unwrap().len(), 14);
}

#[test]
fn many_scenes_that_an_index_names_in_vain_are_an_error() {
    let dir = tempfile::tempdir().unwrap();
    let chunks = dir.path().join("chunks");
    write(chunks.join("0.torch"), fs::read(fixture("scenes/plain.torch")).unwrap());
    let index =
        json!({"a": "0.torch", "b": "0.torch", "x": "1.torch", "y": "1.torch", "z": "2.torch"});
    write(chunks.join("index.json"), index.to_string());
    assert_fails(batches(&chunks, config("8x12:1+0:1")), "chunks are missing, such as 1.torch");
    assert_eq!(batches(&chunks, lenient()).unwrap().len(), 4);

    let frames = dir.path().join("frames.json");
    let first = json!({"context": [0], "target": []});
    write(&frames, json!({"a": first, "x": first, "y": first, "z": first}).to_string());
    let fixed = config("8x12:1+0:1").with_frames(&frames);
    assert_fails(batches(&chunks, fixed), "3 of its 4 scenes are not in");
    assert_eq!(batches(&chunks, lenient().with_frames(frames)).unwrap().len(), 2);
}

#[test]
fn depth_of_an_unknown_unit_is_neither_replaced_nor_stored() {
    let dir = ten_scenes();
    for scene in 0..10 {
        let name = if scene == 4 { "depth-f32.npy" } else { "depth-u16.png" };
        let depth = fs::read(fixture("scenes").join(name)).unwrap();
        write(dir.path().join(format!("{scene}/depth")), depth);
    }
    let config = lenient().with_depth(true).with_depth_path("depth").with_stretch_maps(true);
    assert_fails(batches(dir.path(), config.clone()), "4/depth: it holds floats");
    let wanted = PrepareConfig::new(FIXTURE_SIZE);
    let prepared = prepare(dir.path(), dir.path().join(".store"), &config, &wanted, |_, _| {});
    assert_fails(prepared, "set `depth_scale`");
    assert!(batches(dir.path(), config.with_depth_scale(1e-3)).is_ok());
}
