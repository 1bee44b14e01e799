use std::collections::BTreeSet;

use ndarray::{Array2, s};
use tallow_multiview::*;

use crate::room::{PANEL, ROOM, Room, WALL, paint};
use crate::{assert_fails, batches, config};

pub fn every_augmentation() -> Augment {
    let geometry = Augment::default().with_zoom(1.5).with_flip(0.5);
    geometry.with_brightness(0.2).with_contrast(0.2).with_saturation(0.3).with_hue(0.1)
}

fn with_maps(buckets: &str) -> SceneConfig {
    config(buckets).with_depth(true).with_masks(true).with_poses(Poses::Mean)
}

/// A view of a batch's first row.
struct Seen<'a>(&'a Views, usize);

impl Seen<'_> {
    fn camera(&self) -> ([f64; 4], Array2<f64>) {
        let intrinsics = [0, 1, 2, 3].map(|i| f64::from(self.0.intrinsics[(0, self.1, i)]));
        (intrinsics, self.0.c2w.slice(s![0, self.1, .., ..]).mapv(f64::from))
    }

    fn depth(&self, (y, x): (usize, usize)) -> f64 {
        self.0.depth.as_ref().unwrap()[(0, self.1, y, x)].into()
    }

    fn is_kept(&self, (y, x): (usize, usize)) -> bool {
        self.0.masks.as_ref().unwrap()[(0, self.1, y, x)] == 1
    }

    fn colour(&self, (y, x): (usize, usize)) -> [f64; 3] {
        [0, 1, 2].map(|channel| self.0.images[(0, self.1, channel, y, x)].into())
    }

    fn pixels(&self) -> impl Iterator<Item = (usize, usize)> {
        let (_, _, _, height, width) = self.0.images.dim();
        ndarray::indices((height, width)).into_iter().step_by(7)
    }

    fn unproject(&self, (y, x): (usize, usize)) -> [f64; 3] {
        let ([fx, fy, cx, cy], c2w) = self.camera();
        let z = self.depth((y, x));
        let point = [z * (x as f64 + 0.5 - cx) / fx, z * (y as f64 + 0.5 - cy) / fy, z, 1.0];
        [0, 1, 2].map(|i| (0..4).map(|j| c2w[(i, j)] * point[j]).sum())
    }

    /// The pixel and the z, if it is in the image.
    fn project(&self, point: [f64; 3]) -> Option<((usize, usize), f64)> {
        let ([fx, fy, cx, cy], c2w) = self.camera();
        let [x, y, z] =
            [0, 1, 2].map(|j| (0..3).map(|i| c2w[(i, j)] * (point[i] - c2w[(i, 3)])).sum::<f64>());
        let (_, _, _, height, width) = self.0.images.dim();
        let u = fx * x / z + cx;
        let v = fy * y / z + cy;
        let is_inside = (0.0..width as f64).contains(&u) && (0.0..height as f64).contains(&v);
        is_inside.then_some(((v as usize, u as usize), z))
    }
}

fn distance(a: [f64; 3], b: [f64; 3]) -> f64 {
    (0..3).map(|i| (a[i] - b[i]).abs()).fold(0.0, f64::max)
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

#[test]
fn one_views_depth_lands_on_the_same_colours_in_another_with_every_augmentation() {
    let dir = tempfile::tempdir().unwrap();
    let folder = dir.path().join("room");
    let store = dir.path().join("store");
    ROOM.write(&folder);
    let wanted = PrepareConfig::new(Size { height: 120, width: 135 });
    prepare(&folder, &store, &SceneConfig::default(), &wanted, |_, _| {}).unwrap();
    let sharp = every_augmentation().with_oversample(1.5);
    for (path, augment) in [(&folder, every_augmentation()), (&store, sharp)] {
        let config = with_maps("80x90:2+1:1").with_augment(augment).with_samples_per_scene(6);
        let batches = batches(path, config).unwrap();
        for batch in &batches {
            let from = Seen(&batch.inputs, 0);
            let to = Seen(&batch.targets, 0);
            let landed: Vec<_> = from
                .pixels()
                .filter_map(|at| Some((at, to.project(from.unproject(at))?)))
                .collect();
            let is_visible =
                |(_, (there, z)): &&(_, (_, f64))| (to.depth(*there) / z - 1.0).abs() < 0.01;
            let visible: Vec<_> =
                landed.iter().filter(is_visible).map(|&(here, (there, _))| (here, there)).collect();
            assert!(visible.len() > 600 && visible.len() * 10 > landed.len() * 9);
            assert!(visible.iter().all(|&(here, there)| from.is_kept(here) == to.is_kept(there)));

            let error_beside = |down: isize, across: isize| {
                let moved = |(y, x): (usize, usize)| {
                    (y.saturating_add_signed(down).min(79), x.saturating_add_signed(across).min(89))
                };
                mean(&Vec::from_iter(
                    visible
                        .iter()
                        .map(|&(here, there)| distance(from.colour(here), to.colour(moved(there)))),
                ))
            };
            let error = error_beside(0, 0);
            let beside =
                [(0, 1), (0, -1), (1, 0), (-1, 0)].map(|(down, across)| error_beside(down, across));
            assert!(
                error < 4.5 && beside.iter().all(|&other| other > 1.5 * error),
                "{error} {beside:?}"
            );
        }
        let flipped = batches.iter().filter(|batch| batch.flipped[0]).count();
        let centres = BTreeSet::from_iter(
            batches.iter().map(|batch| batch.inputs.intrinsics[(0, 0, 3)].to_bits()),
        );
        assert!((2..11).contains(&flipped) && centres.len() == 12);
    }
}

#[test]
fn a_point_goes_back_to_a_geo_referenced_world() {
    let dir = tempfile::tempdir().unwrap();
    let origin = [4.5e5, 5.4e6, 300.0];
    Room { origin, ..ROOM }.write(dir.path());
    let augment = Augment::default().with_zoom(1.5).with_flip(0.5);
    for poses in [Poses::Mean, Poses::First] {
        let config = with_maps("80x90:2+1:1").with_augment(augment).with_samples_per_scene(3);
        for batch in batches(dir.path(), config.with_poses(poses)).unwrap() {
            let extent =
                batch.inputs.c2w.slice(s![0, .., ..3, 3]).fold(0.0, |most, x| x.abs().max(most));
            assert!((extent - 1.0).abs() < 1e-6, "{extent}");
            let view = Seen(&batch.targets, 0);
            let mut errors = Vec::new();
            for pixel in view.pixels() {
                let world = batch.to_world(0, view.unproject(pixel));
                let point = [0, 1, 2].map(|i| world[i] - origin[i]);
                let plane = if view.is_kept(pixel) { WALL } else { PANEL };
                assert!((point[2] - plane).abs() < 0.01, "{point:?}");
                errors.push(distance(view.colour(pixel), paint(point)));
            }
            assert!(mean(&errors) < 2.0, "{}", mean(&errors));
        }
    }
}

#[test]
fn depth_is_never_blended_across_an_edge() {
    let dir = tempfile::tempdir().unwrap();
    Room { turn: 0.0, ..ROOM }.write(dir.path());
    let config =
        with_maps("31x37:2+1:1 200x211:1+1:1").with_poses(Poses::World).with_samples_per_scene(3);
    for batch in batches(dir.path(), config.with_augment(every_augmentation())).unwrap() {
        let pairs = batch.inputs.depth.iter().flatten().zip(batch.inputs.masks.iter().flatten());
        let pairs = BTreeSet::from_iter(pairs.map(|(depth, mask)| (depth.to_string(), *mask)));
        assert_eq!(pairs, [("4".into(), 0), ("6".into(), 1)].into());
    }
}

#[test]
fn a_flip_mirrors_and_colours_change_as_stated_but_never_in_evaluation() {
    let dir = tempfile::tempdir().unwrap();
    Room { views: 2, ..ROOM }.write(dir.path());
    let with = |augment| config("20x30:2+0:1").with_augment(augment);
    let first = |augment| batches(dir.path(), with(augment)).unwrap().remove(0).inputs;
    let none = Augment::default();
    let plain = first(none);
    assert_eq!(first(none.with_flip(1.0)).images, plain.images.slice(s![.., .., .., .., ..;-1]));
    let centred = first(none.with_zoom(2.0).with_shift(0.0)).intrinsics;
    let zoom = centred[(0, 0, 0)] / plain.intrinsics[(0, 0, 0)];
    assert!(
        zoom > 1.0
            && (centred[(0, 0, 2)] - 15.0 - zoom * (plain.intrinsics[(0, 0, 2)] - 15.0)).abs()
                < 1e-4
    );

    // Each scales the distance from something, by one factor for all views and channels.
    let levels = plain.images.mapv(f64::from);
    let luma = ndarray::Array5::from_shape_fn(levels.dim(), |(b, v, _, y, x)| {
        0.299 * levels[(b, v, 0, y, x)]
            + 0.587 * levels[(b, v, 1, y, x)]
            + 0.114 * levels[(b, v, 2, y, x)]
    });
    for (augment, anchor) in [
        (none.with_brightness(0.2), &levels * 0.0),
        (none.with_contrast(0.2), &levels * 0.0 + 127.5),
        (none.with_saturation(0.2), luma),
    ] {
        let before = &levels - &anchor;
        let after = first(augment).images.mapv(f64::from) - &anchor;
        let factor = (&before * &after).sum() / (&before * &before).sum();
        assert!((0.005..0.2).contains(&(factor - 1.0).abs()), "{factor}");
        assert!((after - before * factor).iter().all(|error| error.abs() < 0.65));
    }
    let turned = first(none.with_hue(0.03)).images.mapv(f64::from) - &levels;
    assert!(turned.iter().any(|change| change.abs() > 2.0));
    assert!(turned.sum_axis(ndarray::Axis(2)).iter().all(|change| change.abs() < 2.0));

    let evaluation =
        |augment| SceneDataset::open(dir.path(), with(augment)).unwrap().evaluation().unwrap();
    let [augmented, plain] =
        [every_augmentation(), none].map(|augment| evaluation(augment).epoch(0).next());
    assert_eq!(augmented.unwrap().unwrap(), plain.unwrap().unwrap());
    assert_fails(batches(dir.path(), with(none.with_zoom(0.5))), "augment.zoom");
}

#[test]
fn a_contact_sheet_has_rows_for_depth_and_masks() {
    let dir = tempfile::tempdir().unwrap();
    Room { turn: 0.0, views: 2, ..ROOM }.write(dir.path());
    let batch = batches(dir.path(), with_maps("20x30:1+1:1")).unwrap().remove(0);
    let mut reader =
        png::Decoder::new(std::io::Cursor::new(batch.contact_sheet())).read_info().unwrap();
    let mut bytes = vec![0; 3 * 26 * 2 * 36 * 3];
    reader.next_frame(&mut bytes).unwrap();
    let sheet = ndarray::Array3::from_shape_vec((3 * 26, 2 * 36, 3), bytes).unwrap();
    for ((_, _, y, x), &kept) in batch.targets.masks.unwrap().indexed_iter() {
        let [depth, mask] = [29, 55].map(|top| sheet.slice(s![top + y, 39 + x, ..]).to_vec());
        assert_eq!(depth, if kept == 1 { [70, 30, 120] } else { [255, 240, 110] });
        assert_eq!(mask, [255 * kept; 3]);
    }
}
