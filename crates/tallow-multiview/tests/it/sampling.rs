//! Splits, repeats, buckets without targets, and storage that fails.

use std::collections::BTreeSet;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

use ndarray::Array3;
use tallow_loader::Loader;
use tallow_multiview::*;

use crate::room::{ROOM, Room};
use crate::{assert_fails, batches, config};

/// Scenes of 20 views. Every seventh is broken, and the first loads fail in storage.
struct Named {
    folder: &'static str,
    scenes: usize,
    outages: AtomicUsize,
}

fn named(folder: &'static str, scenes: usize, outages: usize) -> Named {
    Named { folder, scenes, outages: outages.into() }
}

impl SceneSource for Named {
    fn scenes(&self) -> usize {
        self.scenes
    }

    fn name(&self, scene: usize) -> String {
        format!("{}/{scene}", self.folder)
    }

    fn load(&self, mut request: SceneRequest<'_>) -> Result<Vec<View>, SourceError> {
        if self
            .outages
            .fetch_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1))
            .is_ok()
        {
            return Err(io::Error::from_raw_os_error(5).into());
        }
        if request.scene % 7 == 6 {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "broken").into());
        }
        let pose = [
            [1.0, 0.0, 0.0, 0.0],
            [0.0, 1.0, 0.0, 0.0],
            [0.0, 0.0, 1.0, 0.0],
            [0.0, 0.0, 0.0, 1.0],
        ];
        let view = |frame| View::new(Array3::zeros((1, 1, 3)), [1.0; 4], pose, frame);
        Ok(request.choose_frames(20)?.into_iter().map(view).collect())
    }
}

fn epoch(loader: Result<Loader<SceneDataset>, Error>) -> Result<Vec<SceneBatch>, Error> {
    loader?.epoch(0).collect()
}

/// Those that training never draws.
fn held_out(source: Named, config: SceneConfig) -> BTreeSet<u64> {
    let mut scenes = BTreeSet::from_iter(0..source.scenes as u64);
    for batch in epoch(SceneDataset::new(source, config).unwrap().train()).unwrap() {
        assert!(scenes.remove(&batch.drawn[0]));
    }
    scenes
}

#[test]
fn a_split_is_exact_seeded_apart_from_the_order_and_steady_as_scenes_move_or_grow() {
    let split = || config("1x1:2+1:1").with_validation(0.2).with_allow_unusable_scenes(true);
    let usual = held_out(named("data", 100, 0), split());
    assert_eq!(usual.len(), 20);
    assert_eq!(held_out(named("/moved/elsewhere", 100, 0), split().with_seed(7)), usual);
    assert!(
        held_out(named("data", 100, 0), split().with_split_seed(1)).intersection(&usual).count()
            < 10
    );
    assert!(held_out(named("data", 110, 0), split()).intersection(&usual).count() >= 18);

    let scenes = SceneDataset::new(named("data", 100, 0), split()).unwrap();
    let stand_ins: Vec<_> = scenes
        .train()
        .unwrap()
        .epochs(0..5)
        .map(Result::unwrap)
        .filter(|batch| batch.replaced[0])
        .collect();
    assert!(stand_ins.len() > 30);
    assert!(stand_ins.iter().all(|batch| !usual.contains(&batch.scenes[0][5..].parse().unwrap())));
}

#[test]
fn validation_takes_each_held_out_scene_once_and_no_cursor_of_training() {
    let open = |share, repeats| {
        SceneDataset::new(
            named("data", 6, 0),
            config("1x1:2+1:1").with_validation(share).with_samples_per_scene(repeats),
        )
    };
    let scenes = open(0.5, 3).unwrap();
    let expected = held_out(named("data", 6, 0), config("1x1:2+1:1").with_validation(0.5));
    for loader in [scenes.validation(), scenes.evaluation()] {
        assert!(epoch(loader).unwrap().iter().map(|batch| &batch.drawn[0]).eq(&expected));
    }
    let views = |epoch| scenes.validation().unwrap().epoch(epoch).next().unwrap().unwrap().inputs;
    assert_eq!(views(0), views(1));
    let cursor = scenes.train().unwrap().epoch(0).cursor();
    let others = [open(0.5, 2).unwrap(), open(0.0, 3).unwrap()];
    for other in &others {
        assert_fails(other.train().unwrap().epoch(0).resume(&cursor), "saved on other data");
    }
    assert_fails(others[1].validation(), "no scene is held out");
    assert_fails(open(0.95, 1), "leaves none of 6");
    assert_fails(open(5.0, 1), "must be a share");
}

#[test]
fn one_scene_fills_batches_with_other_views_each_time_and_needs_no_target() {
    let scenes =
        SceneDataset::new(named("data", 1, 0), config("1x1:3+0:4").with_samples_per_scene(12));
    let batches = epoch(scenes.unwrap().train()).unwrap();
    let rows =
        batches.iter().flat_map(|batch| batch.inputs.frames.outer_iter().map(|row| row.to_vec()));
    assert_eq!(BTreeSet::from_iter(rows).len(), 12);
    assert_eq!(
        (&batches[0].drawn[..], batches[0].targets.images.dim()),
        (&[0; 4][..], (4, 0, 3, 1, 1))
    );
    assert!(!batches[0].contact_sheet().is_empty());
    #[cfg(feature = "candle")]
    assert_eq!(
        batches[0].to_device(&candle_core::Device::Cpu).unwrap().targets.images.dims(),
        [4, 0, 3, 1, 1]
    );
}

#[test]
fn a_passing_error_changes_no_batch_and_a_lasting_one_ends_the_epoch() {
    let with = |outages| {
        let config = config("1x1:2+1:1").with_retries(2).with_threads(1).with_prefetch(1);
        epoch(SceneDataset::new(named("data", 8, outages), config).unwrap().train())
    };
    assert_eq!(with(2).unwrap(), with(0).unwrap());
    assert_fails(with(3), "could not be read: Input/output error");
}

#[test]
fn an_image_that_goes_away_is_waited_for_and_never_replaced() {
    let dir = tempfile::tempdir().unwrap();
    ["a", "b"]
        .iter()
        .for_each(|name| Room { views: 2, k1: 0.0, ..ROOM }.write(&dir.path().join(name)));
    let expected = batches(dir.path(), config("8x8:1+1:2")).unwrap().remove(0);
    let [patient, hasty] = [20, 0].map(|retries| {
        SceneDataset::open(dir.path(), config("8x8:1+1:2").with_retries(retries))
            .unwrap()
            .train()
            .unwrap()
    });
    let images = dir.path().join("a/images");
    let away = dir.path().join("a/away");
    std::fs::rename(&images, &away).unwrap();
    assert_fails(hasty.epoch(0).next().unwrap(), "and is gone");
    let mut waiting = patient.epoch(0);
    assert!(!waiting.wait(std::time::Duration::from_millis(50)));
    std::fs::rename(&away, &images).unwrap();
    assert_eq!(waiting.next().unwrap().unwrap(), expected);
}
