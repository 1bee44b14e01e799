//! Files of a scene that change while it is open.

use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::json;
use tallow_multiview::*;

use crate::room::{ROOM, Room};
use crate::{assert_fails, config};

fn images_of(scene: &Path) -> Vec<std::path::PathBuf> {
    tallow_files::list(&scene.join("images")).unwrap()
}

/// Writes other bytes of the same length, and gives the file that time.
fn rewrite(image: &Path, time: SystemTime) {
    let other = Vec::from_iter(std::fs::read(image).unwrap().into_iter().rev());
    std::fs::write(image, other).unwrap();
    std::fs::File::open(image).unwrap().set_modified(time).unwrap();
}

#[test]
fn an_image_that_is_rewritten_or_cut_is_an_error_and_gets_no_stand_in() {
    let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(1 << 30);
    let rewritten = |image: &Path| rewrite(image, SystemTime::now());
    let cut_with_old_time = |image: &Path| {
        std::fs::write(image, "cut").unwrap();
        std::fs::File::open(image).unwrap().set_modified(long_ago).unwrap();
    };
    let changes: [&dyn Fn(&Path); 2] = [&rewritten, &cut_with_old_time];
    for change in changes {
        let dir = tempfile::tempdir().unwrap();
        for name in ["a", "b"] {
            Room { views: 2, k1: 0.0, ..ROOM }.write(&dir.path().join(name));
        }
        let train = SceneDataset::open(dir.path(), config("8x8:1+1:2")).unwrap().train().unwrap();
        let image = images_of(&dir.path().join("a")).remove(0);
        change(&image);
        let expected = format!("{}: cannot read: it has changed", image.display());
        assert_fails(train.epoch(0).next().unwrap(), &expected);
    }
}

#[test]
fn an_image_that_changes_during_prepare_is_not_sealed_into_the_store() {
    let dir = tempfile::tempdir().unwrap();
    let scene = dir.path().join("scene");
    Room { views: 40, k1: 0.0, ..ROOM }.write(&scene);
    let store = dir.path().join("store");
    let config = SceneConfig::default().with_threads(1);
    let wanted = PrepareConfig::new(Size { height: 8, width: 8 });
    // It is first called when 32 of the views have been read.
    let progress = |_, _| {
        for image in images_of(&scene) {
            rewrite(&image, SystemTime::now());
        }
    };
    assert_fails(prepare(&scene, &store, &config, &wanted, progress), "it has changed");
    assert!(!store.exists());
}

#[test]
fn cameras_that_are_read_at_each_use_must_keep_their_lens() {
    const TOO_MANY_TO_KEEP: usize = 50_001;

    let dir = tempfile::tempdir().unwrap();
    Room { views: 1, k1: 0.0, ..ROOM }.write(&dir.path().join("room"));
    let image = images_of(&dir.path().join("room")).remove(0);
    let pose = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0]];
    let frames = vec![json!({"file_path": image, "transform_matrix": pose}); TOO_MANY_TO_KEEP];
    let scene = dir.path().join("scene");
    let write_cameras = |focal: u32| {
        let cameras = json!({"fl_x": focal, "frames": frames}).to_string();
        tallow_files::write_atomically(scene.join("transforms.json"), cameras.as_bytes()).unwrap();
    };
    write_cameras(50);
    let folder = SceneFolder::open(&scene, &SceneConfig::default()).unwrap();
    assert_eq!(folder.poses(0).unwrap().len(), TOO_MANY_TO_KEEP);
    write_cameras(60);
    assert_fails(folder.poses(0).map(drop), "the scene has changed since it was opened");
}
