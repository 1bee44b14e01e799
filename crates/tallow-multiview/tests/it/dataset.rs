use std::collections::BTreeSet;
use std::f64::consts::TAU;
use std::sync::{Arc, Mutex};

use ndarray::{Array2, Array3, s};
use tallow_loader::{Rng, Shard};
use tallow_multiview::*;

use crate::{assert_fails, config};

/// Cameras on a ring of radius 5 about (1, 2, 3), looking inward. A scene's pixels are its number.
#[derive(Clone, Default)]
struct Rings {
    views: Vec<usize>,
    broken: Vec<usize>,
    asked: Arc<Mutex<Vec<usize>>>,
}

fn rings(views: &[usize], broken: impl IntoIterator<Item = usize>) -> Rings {
    Rings { views: views.into(), broken: broken.into_iter().collect(), ..Rings::default() }
}

impl SceneSource for Rings {
    fn scenes(&self) -> usize {
        self.views.len()
    }

    fn views(&self, scene: usize) -> Option<usize> {
        Some(self.views[scene])
    }

    fn load(&self, mut request: SceneRequest<'_>) -> Result<Vec<View>, SourceError> {
        let scene = request.scene;
        let size = request.bucket.size;
        self.asked.lock().unwrap().push(scene);
        if self.broken.contains(&scene) {
            return Err("planted".into());
        }
        let view = |frame: usize| {
            let (sin, cos) = (TAU * frame as f64 / self.views[scene] as f64).sin_cos();
            let c2w = [
                [cos, 0.0, sin, 1.0 - 5.0 * sin],
                [0.0, 1.0, 0.0, 2.0],
                [-sin, 0.0, cos, 3.0 - 5.0 * cos],
                [0.0, 0.0, 0.0, 1.0],
            ];
            View::new(
                Array3::from_elem((size.height, size.width, 3), scene as u8),
                [1.0; 4],
                c2w,
                frame,
            )
        };
        Ok(request.choose_frames(self.views[scene])?.into_iter().map(view).collect())
    }
}

fn epochs(source: &Rings, config: SceneConfig, count: u64) -> Result<Vec<SceneBatch>, String> {
    let batches = SceneDataset::new(source.clone(), config)
        .and_then(|scenes| scenes.train()?.epochs(..count).collect());
    batches.map_err(|error: Error| error.to_string())
}

#[test]
fn ranks_agree_on_buckets_and_draw_every_scene_once() {
    for case in 0..60 {
        let mut rng = Rng::new(&[case]);
        let mut bucket = |_| {
            Bucket::new(
                Size { height: 1 + rng.below(3), width: 2 },
                1 + rng.below(4),
                1 + rng.below(2),
                1 + rng.below(5),
            )
        };
        let mut config = SceneConfig::default();
        config.buckets = (0..=case % 4).map(&mut bucket).collect();
        config.keep_remainder = case % 3 == 0;
        config.threads = 1;
        let world_size = 1 + rng.below(3);
        let smallest_step =
            world_size * config.buckets.iter().map(|bucket| bucket.batch_size).min().unwrap();
        let source = rings(&vec![6; smallest_step + rng.below(40)], []);
        let rank = |rank| {
            let mut config = config.clone();
            config.shard = Shard::new(rank, world_size).unwrap();
            (
                config.sampler(source.views.len() as u64).unwrap(),
                epochs(&source, config, 1).unwrap(),
            )
        };
        let ranks = (0..world_size).map(rank).collect::<Vec<_>>();
        let mut seen = BTreeSet::new();
        for (sampler, batches) in &ranks {
            assert_eq!(sampler.steps_in(0), batches.len() as u64);
            assert!(
                batches
                    .iter()
                    .map(|batch| batch.bucket)
                    .eq(ranks[0].1.iter().map(|batch| batch.bucket))
            );
            for (step, batch) in sampler.epochs(0..1).zip(batches) {
                let Bucket { size, inputs, targets, batch_size, .. } = config.buckets[batch.bucket];
                assert_eq!(
                    batch.inputs.images.dim(),
                    (batch_size, inputs, 3, size.height, size.width)
                );
                assert_eq!(batch.targets.c2w.dim(), (batch_size, targets, 4, 4));
                assert!(
                    step.rows().map(|row| row.index as u8).eq(batch
                        .targets
                        .images
                        .slice(s![.., 0, 2, 0, 1])
                        .iter()
                        .copied())
                );
                assert!(batch.drawn[..batch.real_rows].iter().all(|&scene| seen.insert(scene)));
            }
        }
        assert!(
            source.views.len() - seen.len() < if config.keep_remainder { 1 } else { smallest_step },
            "case {case}"
        );
    }
}

#[test]
fn a_failing_scene_is_replaced_by_the_seed_marked_and_counted() {
    let source = rings(&[4; 12], [3, 7]);
    let scenes = SceneDataset::new(source.clone(), config("1x1:2+1:4")).unwrap();
    let batches: Vec<_> = scenes.train().unwrap().epochs(0..3).map(Result::unwrap).collect();
    for batch in &batches {
        assert!(
            batch
                .drawn
                .iter()
                .map(|scene| [3, 7].contains(scene))
                .eq(batch.replaced.iter().copied())
        );
        assert!(batch.scenes.iter().all(|name| name != "scene 3" && name != "scene 7"));
    }
    let failures = scenes.failures();
    assert!(
        failures
            .iter()
            .map(|failure| (&*failure.scene, &*failure.cause))
            .eq([("scene 3", "planted"), ("scene 7", "planted")])
    );
    assert_eq!(
        failures[0].count as usize,
        source.asked.lock().unwrap().iter().filter(|&&scene| scene == 3).count()
    );
    assert_eq!(epochs(&source, config("1x1:2+1:4"), 3).unwrap(), batches);
    assert!(
        scenes
            .evaluation()
            .unwrap()
            .epoch(0)
            .next()
            .unwrap()
            .unwrap_err()
            .to_string()
            .ends_with(": scene 3: planted")
    );
}

#[test]
fn tries_are_bounded_distinct_and_not_spent_on_small_scenes() {
    let lenient = config("1x1:2+1:1").with_allow_unusable_scenes(true);
    let message = epochs(&rings(&[4; 30], 0..30), lenient.clone(), 1).unwrap_err();
    let tried: BTreeSet<_> = message.split_once(": ").unwrap().1.split("; ").collect();
    assert_eq!((tried.len(), message.matches("planted").count()), (11, 11));

    let source = rings(&[[2; 40].as_slice(), &[3]].concat(), []);
    let mut config = lenient;
    config.replacements = 0;
    assert_eq!(epochs(&source, config.clone(), 1).unwrap().len(), 41);
    assert_eq!(*source.asked.lock().unwrap(), [40; 41]);
    config.strict = true;
    assert!(
        epochs(&source, config, 1)
            .unwrap_err()
            .contains("it has 2 view(s), and the bucket 1x1:2+1:1 needs 3")
    );
    assert_eq!(
        epochs(&source, crate::config("1x1:1+1:1 1x1:3+1:1"), 1).unwrap_err(),
        "the bucket 1x1:3+1:1 needs 4 views, but no scene has more than 3"
    );
}

#[test]
fn half_of_the_scenes_too_short_for_a_bucket_is_an_error() {
    let with_short = |short: usize, config| {
        let views = Vec::from_iter((0..10).map(|scene| if scene < short { 3 } else { 4 }));
        epochs(&rings(&views, []), config, 1)
    };
    let config = config("1x1:1+1:1 1x1:2+2:1");
    assert!(with_short(4, config.clone()).is_ok());
    let message = "5 of 10 scenes have fewer than the 4 views that the bucket 1x1:2+2:1 needs";
    assert_fails(with_short(5, config.clone()), message);
    assert!(with_short(9, config.with_allow_unusable_scenes(true)).is_ok());
}

#[test]
fn a_tenth_of_the_scenes_and_at_least_three_damaged_is_an_error() {
    let with = |scenes, broken, config| epochs(&rings(&vec![3; scenes], 0..broken), config, 2);
    let config = config("1x1:2+1:1");
    assert!(with(4, 2, config.clone()).is_ok());
    assert!(with(31, 3, config.clone()).is_ok());
    assert_fails(with(30, 3, config.clone()), "at least 3 of 30 scenes are damaged");
    assert!(
        with(30, 20, config.clone().with_allow_unusable_scenes(true).with_replacements(30)).is_ok()
    );

    let mut one_rank = config;
    one_rank.shard = Shard::new(0, 20).unwrap();
    let source = rings(&vec![3; 20_000], (0..20_000).step_by(5));
    assert_fails(epochs(&source, one_rank, 1), "scenes are damaged");
}

#[test]
fn views_come_from_one_window_as_configured() {
    let frames = |change: fn(&mut SceneConfig)| -> Vec<(Vec<u32>, Vec<u32>)> {
        let mut config = config("1x1:4+3:1");
        change(&mut config);
        let batches = epochs(&rings(&[300], []), config, 200).unwrap().into_iter();
        batches
            .map(|batch| {
                (
                    batch.inputs.frames.into_iter().collect(),
                    batch.targets.frames.into_iter().collect(),
                )
            })
            .collect()
    };
    let usual = frames(|_| {});
    for (inputs, targets) in &usual {
        let all: BTreeSet<_> = inputs.iter().chain(targets).collect();
        assert!(all.len() == 7 && *all.last().unwrap() - *all.first().unwrap() < 50);
        assert!(inputs.is_sorted() || inputs.iter().rev().is_sorted());
    }
    assert!((70..130).contains(&usual.iter().filter(|(inputs, _)| inputs.is_sorted()).count()));
    for (inputs, targets) in frames(|c| {
        (c.input_spacing, c.input_order, c.buckets[0].window) =
            (Spacing::Even, InputOrder::Forward, [10, 10])
    }) {
        assert!(
            inputs.iter().map(|frame| frame - inputs[0]).eq([0, 3, 6, 9])
                && targets.iter().all(|t| (inputs[0]..inputs[3]).contains(t))
        );
    }
    assert!(
        frames(|c| c.overlap = true).iter().any(|(inputs, targets)| inputs.contains(&targets[0]))
    );
}

#[test]
fn normalising_is_sound_for_an_arc_a_ring_and_one_input() {
    let poses = |views, bucket, frame, window| {
        let mut config = config(bucket);
        config.poses = frame;
        config.input_spacing = Spacing::Even;
        config.input_order = InputOrder::Forward;
        config.overlap = true;
        config.buckets[0].window = [window; 2];
        let batch = epochs(&rings(&[views], []), config, 1).unwrap().remove(0);
        [batch.inputs, batch.targets].map(|views| views.c2w.index_axis_move(ndarray::Axis(0), 0))
    };
    let assert_near = |found: ndarray::ArrayView2<'_, f32>, expected: Array2<f32>| {
        assert!((&found - &expected).iter().all(|x| x.abs() < 1e-5), "{found}")
    };

    // Three cameras 60° apart: the mean one looks along the middle one, from a third of the way in.
    let [arc, _] = poses(6, "1x1:3+1:1", Poses::Mean, 3);
    let side = 5.0 * 0.75f32.sqrt();
    let depth = 5.0 / 3.0;
    assert_near(
        arc.slice(s![.., ..3, 3]),
        ndarray::array![[side, 0.0, depth / 2.0], [0.0, 0.0, -depth], [-side, 0.0, depth / 2.0]]
            / side,
    );
    assert_near(arc.slice(s![1, ..3, ..3]), Array2::eye(3));

    let [ring, _] = poses(4, "1x1:4+1:1", Poses::Mean, 4);
    assert_near(
        ring.slice(s![.., ..3, 3]),
        ndarray::array![[0.0, 0.0, -1.0], [-1.0, 0.0, 0.0], [0.0, 0.0, 1.0], [1.0, 0.0, 0.0]],
    );
    let [first, _] = poses(4, "1x1:4+1:1", Poses::First, 4);
    assert_near(
        first.slice(s![.., ..3, 3]),
        ndarray::array![[0.0, 0.0, 0.0], [-0.5, 0.0, 0.5], [0.0, 0.0, 1.0], [0.5, 0.0, 0.5]],
    );

    for frame in [Poses::First, Poses::Mean] {
        let [input, targets] = poses(2, "1x1:1+2:1", frame, 2);
        assert_near(input.slice(s![0, .., ..]), Array2::eye(4));
        assert!(
            (targets.slice(s![.., 2, 3]).sum() - 10.0).abs() < 1e-5,
            "one input leaves the scale alone"
        );
    }
}
