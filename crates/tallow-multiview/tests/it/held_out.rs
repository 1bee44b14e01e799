//! What the files hold out is never trained on, in a folder or in its store.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tallow_multiview::*;
use tempfile::TempDir;

use crate::layouts::{folder_of, naming, write_model};
use crate::stage::write;
use crate::{FIXTURE_SIZE, assert_fails, config, fixture};

const IMAGES: [&str; 5] = ["0.png", "1.png", "2.png", "3.png", "4.png"];

/// The images that a split gives, below `root` and joined by spaces. Empty if it has none.
fn drawn(path: &Path, root: &Path, split: Split, config: &SceneConfig) -> String {
    let mut images = BTreeSet::new();
    // Held-out scenes have the same views for one `split_seed`.
    for split_seed in 0..24 {
        let config = config.clone().with_split_seed(split_seed).with_seed(split_seed);
        let Ok(loader) = SceneDataset::open(path, config).unwrap().split(split) else { break };
        for batch in loader.epoch(0) {
            for image in batch.unwrap().inputs.paths {
                images.insert(image.strip_prefix(root).unwrap().display().to_string());
            }
        }
    }
    Vec::from_iter(images).join(" ")
}

/// `expected` is for training, validation and the test.
#[track_caller]
fn assert_splits(root: &Path, config: SceneConfig, expected: [&str; 3]) {
    let config = config.with_buckets(crate::config("8x12:1+0:1").buckets).with_threads(1);
    let store = tempfile::tempdir().unwrap();
    let store = store.path().join("store");
    prepare(root, &store, &config, &PrepareConfig::new(FIXTURE_SIZE), |_, _| {}).unwrap();
    for path in [root, &store] {
        assert_eq!(Split::ALL.map(|split| drawn(path, root, split, &config)), expected, "{path:?}");
    }
}

fn scene_with(keys: Value) -> TempDir {
    let mut cameras: Value = serde_json::from_str(&naming(&IMAGES)).unwrap();
    cameras.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    folder_of(&[("transforms.json", cameras.to_string())], &IMAGES)
}

fn with_three_lists() -> TempDir {
    scene_with(json!({
        "train_filenames": ["0.png", "./1.png"],
        "val_filenames": ["2.png"],
        "test_filenames": ["2.png", "3.png"],
    }))
}

#[test]
fn nerfstudios_lists_give_each_frame_its_split() {
    let plain = SceneConfig::default;
    let listed = with_three_lists();
    assert_splits(listed.path(), plain(), ["0.png 1.png", "2.png", "2.png 3.png"]);
    assert_splits(listed.path(), plain().with_frame_list("all"), [&IMAGES.join(" "), "", ""]);

    let only_test = scene_with(json!({"test_filenames": ["0.png", "4.png"]}));
    assert_splits(only_test.path(), plain(), ["1.png 2.png 3.png", "", "0.png 4.png"]);
    let repeated = scene_with(json!({"train_filenames": ["0.png"], "val_filenames": ["0.png"]}));
    assert_splits(repeated.path(), plain(), ["0.png", "", ""]);
    let none_to_train = scene_with(json!({"train_filenames": [], "test_filenames": ["4.png"]}));
    assert_splits(none_to_train.path(), plain(), ["", "", "4.png"]);
}

#[test]
fn blenders_other_files_are_held_out_and_leave_trainings_cursor_alone() {
    let dir = folder_of(&[("transforms_train.json", naming(&IMAGES[..2]))], &IMAGES);
    let cursor = || {
        let scenes = SceneDataset::open(dir.path(), config("8x12:1+0:1")).unwrap();
        scenes.train().unwrap().epoch(0).cursor()
    };
    let alone = cursor();
    write(dir.path().join("transforms_val.json"), naming(&["2.png"]));
    write(dir.path().join("transforms_test.json"), naming(&["3.png"]));
    let expected = ["0.png 1.png", "2.png", "3.png"];
    assert_splits(dir.path(), SceneConfig::default(), expected);
    assert_eq!(cursor(), alone);

    write(dir.path().join("transforms.json"), naming(&IMAGES));
    assert_splits(dir.path(), SceneConfig::default(), expected);
    let path_to_render = naming(&["3.png"]).replace("file_path", "name");
    write(dir.path().join("transforms_test.json"), path_to_render);
    assert_splits(dir.path(), SceneConfig::default(), ["0.png 1.png", "2.png", ""]);
}

#[test]
fn a_scannetpp_capture_is_one_scene_with_its_test_frames_held_out() {
    let lists = json!({"train": ["0.png"], "test": ["1.png"]}).to_string();
    let images = ["dslr/resized_images/0.png", "dslr/resized_images/1.png"];
    let dir = folder_of(&[("dslr/train_test_lists.json", lists)], &images);
    write_model(&dir.path().join("dslr/colmap"), 2);
    assert_splits(dir.path(), SceneConfig::default(), [images[0], "", images[1]]);

    let mut cameras: Value = serde_json::from_str(&naming(&["0.png", "1.png"])).unwrap();
    cameras["test_frames"] = json!([cameras["frames"].as_array_mut().unwrap().pop()]);
    write(dir.path().join("dslr/nerfstudio/transforms.json"), cameras.to_string());
    assert_eq!(survey(dir.path(), &SceneConfig::default()).unwrap().len(), 1);
    assert_splits(dir.path(), SceneConfig::default(), [images[0], "", images[1]]);
}

fn scenes_named(names: &[&str]) -> TempDir {
    let images = Vec::from_iter(names.iter().map(|name| format!("{name}/0.png")));
    let dir = folder_of(&[], &Vec::from_iter(images.iter().map(String::as_str)));
    for name in names {
        write(dir.path().join(name).join("transforms.json"), naming(&["0.png"]));
    }
    dir
}

#[test]
fn names_below_the_path_hold_scenes_out_and_a_folder_wins_over_a_scenes_own_name() {
    let dir = scenes_named(&["contest", "eval/b", "test/train", "train/test_tube"]);
    let expected = ["contest/0.png train/test_tube/0.png", "eval/b/0.png", "test/train/0.png"];
    assert_splits(dir.path(), SceneConfig::default(), expected);
    assert_splits(&dir.path().join("eval"), SceneConfig::default(), ["b/0.png", "", ""]);

    let list = dir.path().join("list.txt");
    write(&list, "eval/b");
    assert_eq!(drawn(&list, dir.path(), Split::Train, &config("8x12:1+0:1")), "eval/b/0.png");
}

#[test]
fn chunks_are_held_out_by_their_folder() {
    let dir = tempfile::tempdir().unwrap();
    write(dir.path().join("train/0.torch"), fs::read(fixture("scenes/plain.torch")).unwrap());
    write(dir.path().join("test/0.torch"), fs::read(fixture("scenes/views.torch")).unwrap());
    let scenes = SceneDataset::open(dir.path(), config("8x12:1+0:1").with_shuffle(false)).unwrap();
    let keys = |loader: Result<tallow_loader::Loader<SceneDataset>, Error>| {
        String::from_iter(loader.unwrap().epoch(0).flat_map(|batch| batch.unwrap().scenes[0].pop()))
    };
    assert_eq!([scenes.train(), scenes.test(), scenes.all()].map(keys), ["ab", "c", "cab"]);
}

#[test]
fn a_share_is_taken_of_the_training_scenes_and_joins_those_on_disk() {
    let dir = scenes_named(&["a", "b", "c", "d", "test/e", "val/f"]);
    let scenes = SceneDataset::open(dir.path(), config("8x12:1+0:1").with_validation(0.5)).unwrap();
    let counts = Split::ALL.map(|split| scenes.split(split).unwrap().epoch(0).count());
    assert_eq!(counts, [2, 3, 1]);
}

#[test]
fn a_folder_with_nothing_to_train_on_says_so_and_gives_its_test() {
    let dir = scenes_named(&["test/a"]);
    let scenes = SceneDataset::open(dir.path(), config("8x12:1+0:1")).unwrap();
    assert_fails(scenes.train().map(drop), "the files hold out every scene");
    for loader in [scenes.test(), scenes.evaluation()] {
        assert_eq!(loader.unwrap().epoch(0).map(Result::unwrap).count(), 1);
    }
}

#[test]
fn held_out_frames_are_the_same_for_every_seed_and_epoch_and_take_no_other_splits_cursor() {
    let dir = with_three_lists();
    let open = |config| SceneDataset::open(dir.path(), config).unwrap();
    let plain = open(config("8x12:1+0:1"));
    let augment = Augment::default().with_flip(1.0);
    let varied =
        open(config("8x12:1+0:1").with_seed(5).with_samples_per_scene(3).with_augment(augment));
    let test = |scenes: &SceneDataset, epoch| {
        Vec::from_iter(scenes.test().unwrap().epoch(epoch).map(Result::unwrap))
    };
    assert!((0..6).all(|epoch| test(&varied, epoch) == test(&plain, 0)));
    let cursor = plain.validation().unwrap().epoch(0).cursor();
    assert_fails(plain.test().unwrap().epoch(0).resume(&cursor), "saved on other data");

    let too_few = open(config("8x12:1+1:1")).validation().unwrap().epoch(0).next().unwrap();
    assert_fails(too_few, "it has 1 val view(s), and the bucket 8x12:1+1:1 needs 2");
}

#[test]
fn fixed_frames_that_are_held_out_take_their_scene_out_of_training() {
    let dir = with_three_lists();
    let frames = dir.path().join("index");
    let name = dir.path().file_name().unwrap().to_str().unwrap();
    write(&frames, json!({name: {"context": [0, 1], "target": [3]}}).to_string());
    let scenes = SceneDataset::open(dir.path(), config("8x12:2+1:1").with_frames(frames)).unwrap();
    assert_fails(scenes.train().map(drop), "the files hold out every scene");
    let batch = scenes.test().unwrap().epoch(0).next().unwrap().unwrap();
    assert_eq!(batch.inputs.frames, ndarray::array![[0, 1]]);
    assert_eq!(batch.targets.frames, ndarray::array![[3]]);
}
