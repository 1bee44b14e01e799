use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use tallow_multiview::*;
use tempfile::TempDir;

use crate::augment::every_augmentation;
use crate::maps::{assert_depth, fixture_mask};
use crate::room::{ROOM, Room};
use crate::stage::{PLAIN, Stage, write};
use crate::{assert_fails, batches, config, fixture, fixture_view, picture_error};

const SIZE: Size = Size { height: 30, width: 36 };

struct Site {
    _dir: TempDir,
    source: PathBuf,
    store: PathBuf,
}

impl Site {
    fn new(fill: impl FnOnce(&Path)) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let source = dir.path().join("source");
        let store = dir.path().join("store");
        fill(&source);
        Self { _dir: dir, source, store }
    }

    fn rooms() -> Self {
        Self::new(|source| {
            ROOM.write(&source.join("a"));
            Room { k1: 0.0, views: 3, ..ROOM }.write(&source.join("b"));
        })
    }

    /// 30 scenes of 3 views, of which the fourth has no cameras and the sixth a broken image.
    fn many() -> Self {
        Self::new(|source| {
            let stage = Stage { scale: 0.05, ..PLAIN };
            for folder in (0..30).map(|scene| source.join(format!("{scene:02}"))) {
                stage.write_images(&folder.join("images"));
                write(folder.join("transforms.json"), stage.transforms().to_string());
            }
            write(source.join("03/transforms.json"), "{");
            write(source.join("05/images/shot 9.png"), "<html>");
        })
    }

    fn prepare(&self, wanted: &PrepareConfig) -> Result<Prepared, Error> {
        prepare(&self.source, &self.store, &SceneConfig::default(), wanted, |_, _| {})
    }

    /// Gives the views that were done at each call for progress, and stops as a kill would at call `stop`.
    fn prepare_until(&self, wanted: &PrepareConfig, threads: usize, stop: usize) -> Vec<u64> {
        let mut calls = Vec::new();
        let progress = |done, _| {
            calls.push(done);
            if calls.len() > stop {
                std::panic::resume_unwind(Box::new(()));
            }
        };
        let config = SceneConfig::default().with_threads(threads);
        let run = || {
            prepare(&self.source, &self.store, &config, wanted, progress)
                .map_err(|error| error.to_string())
        };
        catch_unwind(AssertUnwindSafe(run)).map(Result::unwrap).ok();
        calls
    }
}

fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

fn with_maps(buckets: &str) -> SceneConfig {
    config(buckets)
        .with_depth(true)
        .with_masks(true)
        .with_poses(Poses::Mean)
        .with_samples_per_scene(2)
}

#[test]
fn a_raw_store_gives_its_folders_batches_and_takes_its_cursors() {
    let site = Site::rooms();
    let prepared = site.prepare(&PrepareConfig::new(SIZE).with_part_bytes(20_000)).unwrap();
    let stored = files(&site.store);
    assert_eq!((prepared.scenes, prepared.views, prepared.failed, stored.len()), (2, 7, 0, 5));
    assert_eq!(prepared.bytes, stored.values().map(|bytes| bytes.len() as u64).sum::<u64>());

    let plain = with_maps("30x36:2+1:2 30x36:1+0:1");
    for config in [
        plain.clone(),
        plain.with_augment(every_augmentation()).with_validation(0.5),
        config("30x36:3+1:1").with_allow_unusable_scenes(true),
    ] {
        assert_eq!(
            batches(&site.store, config.clone()).unwrap(),
            batches(&site.source, config.clone()).unwrap()
        );
        let cursor = |path| {
            SceneDataset::open(path, config.clone()).unwrap().train().unwrap().epoch(1).cursor()
        };
        assert_eq!(cursor(&site.store), cursor(&site.source));
    }
}

#[test]
fn a_smaller_bucket_and_jpeg_are_close_and_a_larger_bucket_is_refused() {
    let site = Site::new(|source| Room { k1: 0.0, ..ROOM }.write(source));
    let size = Size { height: 90, width: 108 };
    for (pixels, bucket, tolerance) in
        [(Pixels::Raw, "30x36:2+1:1", 1.5), (Pixels::Jpeg, "90x108:2+1:1", 1.5)]
    {
        site.prepare(&PrepareConfig::new(size).with_pixels(pixels)).unwrap();
        let [ours, folders] = [&site.store, &site.source]
            .map(|path| batches(path, with_maps(bucket)).unwrap().remove(0).inputs);
        let errors = (ours.images.mapv(f32::from) - folders.images.mapv(f32::from)).abs();
        assert!((0.01..tolerance).contains(&errors.mean().unwrap()), "{:?}", errors.mean());
        assert!((ours.intrinsics - folders.intrinsics).iter().all(|error| error.abs() < 1e-4));
        assert_eq!((ours.c2w, ours.depth, ours.masks), (folders.c2w, folders.depth, folders.masks));
    }
    assert_fails(
        batches(&site.store, config("91x100:2+1:1")),
        "its views are 90x108, and the bucket 91x100:2+1:1 needs 91x100",
    );
    assert_fails(
        batches(&site.store, config("8x8:2+1:1").with_undistort(false)),
        "prepared with `undistort` = true, not false",
    );
    let larger = PrepareConfig::new(Size { height: 91, width: 8 });
    assert_fails(
        prepare(&site.store, site.source.join("x"), &SceneConfig::default(), &larger, |_, _| {}),
        "from the original scenes",
    );
    site.prepare(&PrepareConfig::new(size).with_depth(false)).unwrap();
    assert_fails(batches(&site.store, with_maps("8x8:2+1:1")), "no view has a depth map");
}

#[test]
fn what_fails_in_the_folder_fails_in_the_store_and_is_replaced_alike() {
    let site = Site::many();
    assert_eq!(site.prepare(&PrepareConfig::new(SIZE)).unwrap().failed, 2);
    let expected = batches(&site.source, config("30x36:2+1:5")).unwrap();
    assert_eq!(expected.iter().flat_map(|batch| &batch.replaced).filter(|&&is| is).count(), 4);
    assert_eq!(batches(&site.store, config("30x36:2+1:5")).unwrap(), expected);
    assert_fails(
        fixture_view(&site.store, &SceneConfig::default(), 5, 1),
        "shot 9.png: expected a JPEG",
    );

    let strict = SceneConfig::default().with_strict(true);
    assert_fails(
        prepare(&site.source, &site.store, &strict, &PrepareConfig::new(SIZE), |_, _| {}),
        "03/transforms.json",
    );
}

#[test]
fn stopped_anywhere_it_goes_on_and_ends_with_the_same_store() {
    let site = Site::many();
    let wanted = PrepareConfig::new(SIZE).with_part_bytes(100_000);
    let all_calls = site.prepare_until(&wanted, 1, usize::MAX);
    let expected = files(&site.store);
    assert_eq!(all_calls.last(), Some(&87));
    let draft = site.store.with_extension("partial");
    for (stop, &done) in all_calls.iter().enumerate() {
        fs::remove_dir_all(&site.store).unwrap();
        site.prepare_until(&wanted, 1, stop);
        assert_fails(survey(&site.store, &SceneConfig::default()), "this store is not finished");
        // What a kill leaves: bytes that were not committed, and a part that was just begun.
        for path in files(&draft).keys().filter(|path| !path.ends_with("progress")) {
            fs::File::options().append(true).open(path).unwrap().write_all(b"torn").unwrap();
        }
        write(draft.join("part-00009"), "torn");
        assert_eq!(site.prepare_until(&wanted, 2, usize::MAX)[0], done);
        assert!(files(&site.store) == expected && !draft.exists(), "stopped at {done}");
    }
}

#[test]
fn it_starts_over_where_what_is_done_has_changed() {
    let site = Site::many();
    let wanted = PrepareConfig::new(SIZE);
    let resumed_at = |wanted: &PrepareConfig, change: &dyn Fn()| {
        site.prepare_until(&PrepareConfig::new(SIZE), 1, 1);
        change();
        let first = site.prepare_until(wanted, 1, usize::MAX)[0];
        let resumed = files(&site.store);
        site.prepare(wanted).unwrap();
        assert!(files(&site.store) == resumed);
        first
    };
    assert!(resumed_at(&wanted, &|| fs::remove_dir_all(site.source.join("29")).unwrap()) > 0);
    assert_eq!(
        resumed_at(&wanted, &|| fs::remove_file(site.source.join("01/images/shot 8.png")).unwrap()),
        0
    );
    assert_eq!(
        resumed_at(&wanted, &|| write(site.store.with_extension("partial").join("cameras"), "")),
        0
    );
    let touch = || {
        fs::File::open(site.source.join("00/images/shot 8.png"))
            .unwrap()
            .set_modified(std::time::UNIX_EPOCH)
            .unwrap()
    };
    assert_eq!(resumed_at(&wanted, &touch), 0);
    assert_eq!(resumed_at(&wanted.with_pixels(Pixels::Jpeg), &|| {}), 0);
}

#[test]
fn nothing_but_a_store_is_replaced() {
    let site = Site::rooms();
    let wanted = PrepareConfig::new(SIZE);
    for name in
        ["store/notes.txt", "store/.git/config", "store/index", "store.partial/notes.txt", "store"]
    {
        let path = site.store.with_file_name(name);
        write(&path, "mine");
        let cause = match name {
            "store/index" => ": expected nothing, or a scene store to replace",
            _ => " is no part of a scene store",
        };
        assert_fails(site.prepare(&wanted), &format!("{name}{cause}"));
        assert!(path.exists(), "{name}");
        fs::remove_dir_all(site.store.with_file_name(name.split('/').next().unwrap())).ok();
    }
    fs::remove_file(&site.store).unwrap();
    site.prepare(&wanted).unwrap();
    assert_fails(
        prepare(&site.store, &site.store, &SceneConfig::default(), &wanted, |_, _| {}),
        "would replace the input",
    );
}

#[test]
fn version_1_opens_and_any_change_to_it_is_an_error() {
    let config = SceneConfig::default().with_depth(true).with_masks(true);
    for (pixels, tolerance) in [("raw", 0), ("jpeg", 6)] {
        let dir = tempfile::tempdir().unwrap();
        let stored = files(&fixture("v1-scenes").join(pixels));
        let copy_of = |path: &Path| dir.path().join(path.file_name().unwrap());
        stored.iter().for_each(|(path, bytes)| write(copy_of(path), bytes));
        let views = || {
            (0..2)
                .map(|view| fixture_view(dir.path(), &config, 0, view))
                .collect::<Result<Vec<_>, _>>()
        };
        for (frame, view) in views().unwrap().iter().enumerate() {
            assert!(picture_error(view, frame) <= tolerance, "{}", picture_error(view, frame));
            assert_eq!((view.intrinsics, view.c2w[0][3]), ([15.0, 16.0, 6.75, 3.0], frame as f64));
            assert_depth(view.depth.as_ref().unwrap(), |_, _| 1e-3);
            assert_eq!(view.mask, Some(fixture_mask()));
        }
        for (path, bytes) in &stored {
            let name = path.file_name().unwrap().to_str().unwrap();
            for at in 0..bytes.len() {
                let mut changed = bytes.clone();
                changed[at] ^= 1 << (at % 8);
                write(copy_of(path), changed);
                // The index speaks for the other files' headers.
                if at >= 12 || name == "index" {
                    assert_fails(views(), name);
                }
                write(copy_of(path), &bytes[..at]);
                assert_fails(views(), name);
            }
            fs::remove_file(copy_of(path)).unwrap();
            assert_fails(views(), name);
            write(copy_of(path), bytes);
        }
    }
}
