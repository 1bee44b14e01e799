//! What a job that predicts new views needs: held-out views, targets between inputs, rays and a score.

use std::collections::BTreeSet;

use ndarray::{Array2, Array3, Array5, s};
use tallow_loader::Loader;
use tallow_multiview::*;

use crate::{assert_fails, config};

/// One scene. View `n` stands at x = n, and each of its 1 × 2 pixels has the level 5n. The mask keeps
/// the first pixel.
struct Walk(usize);

impl SceneSource for Walk {
    fn scenes(&self) -> usize {
        1
    }

    fn views(&self, _: usize) -> Option<usize> {
        Some(self.0)
    }

    fn load(&self, mut request: SceneRequest<'_>) -> Result<Vec<View>, SourceError> {
        let view = |frame: usize| {
            let x = frame as f64;
            let c2w = [[1., 0., 0., x], [0., 1., 0., 0.], [0., 0., 1., 0.], [0., 0., 0., 1.]];
            let pixels = Array3::from_elem((1, 2, 3), (5 * frame) as u8);
            let mut view = View::new(pixels, [1.0, 1.0, 1.0, 0.5], c2w, frame);
            view.mask = Some(Array2::from(vec![[1, 0]]));
            view
        };
        Ok(request.choose_frames(self.0)?.into_iter().map(view).collect())
    }
}

/// Each real row's inputs and targets.
fn frames(loader: Result<Loader<SceneDataset>, Error>) -> Vec<(Vec<u32>, Vec<u32>)> {
    let mut rows = Vec::new();
    for batch in loader.unwrap().epoch(0).map(Result::unwrap) {
        for row in 0..batch.real_rows {
            let of = |views: &Views| views.frames.row(row).to_vec();
            rows.push((of(&batch.inputs), of(&batch.targets)));
        }
    }
    rows
}

fn holding_out(views: usize, share: f64) -> Result<SceneDataset, Error> {
    let config = config("1x2:2+3:4").with_validation_views(share).with_samples_per_scene(200);
    SceneDataset::new(Walk(views), config)
}

#[test]
fn the_views_that_nerfstudio_holds_out_are_each_validated_once_and_never_trained_on() {
    // From `np.setdiff1d(np.arange(25), np.linspace(0, 24, math.ceil(25 * 0.8), dtype=int))`.
    let held_out = [4, 9, 14, 19, 23];
    let scenes = holding_out(25, 0.2).unwrap();
    let between_neighbours = held_out.map(|view| (vec![view - 1, view + 1], vec![view]));
    assert_eq!(frames(scenes.validation()), between_neighbours);

    let seen = [frames(scenes.train()), frames(scenes.all())].concat();
    let seen = BTreeSet::from_iter(seen.into_iter().flat_map(|(a, b)| [a, b].concat()));
    assert_eq!(seen, (0..25).filter(|view| !held_out.contains(view)).collect());
}

#[test]
fn a_cursor_is_refused_where_other_views_are_held_out() {
    let batches = |share| holding_out(25, share).unwrap().train().unwrap().epoch(0);
    for share in [0.0, 0.1] {
        assert_fails(batches(share).resume(&batches(0.2).cursor()), "cursor");
    }
}

#[test]
fn a_share_that_cannot_hold_is_an_error() {
    assert_fails(holding_out(6, 0.1), "validation_views of 0.1 holds out no view");
    assert_fails(holding_out(6, 0.5), "needs 5");
    assert_fails(holding_out(6, 1.0), "validation_views must be a share");
}

#[test]
fn targets_lie_between_the_inputs_if_that_is_asked_for() {
    let is_between = |(inputs, targets): &(Vec<u32>, Vec<u32>)| {
        let span = inputs.iter().min().unwrap() + 1..*inputs.iter().max().unwrap();
        targets.iter().all(|target| span.contains(target) && !inputs.contains(target))
    };
    for (is_asked, spacing) in
        [(false, Spacing::Random), (true, Spacing::Random), (true, Spacing::Even)]
    {
        let config = config("1x2:3+2:4").with_samples_per_scene(100).with_input_spacing(spacing);
        let scenes = SceneDataset::new(Walk(9), config.with_targets_between_inputs(is_asked));
        assert_eq!(frames(scenes.unwrap().train()).iter().all(is_between), is_asked);
    }
    let one_input = config("1x2:1+1:1").with_targets_between_inputs(true);
    assert_fails(SceneDataset::new(Walk(9), one_input), "needs two inputs");
}

#[test]
fn psnr_is_of_real_rows_and_kept_pixels_and_the_baseline_copies_the_nearest_input() {
    let config = config("1x2:3+1:8").with_validation_views(0.2).with_masks(true);
    let loader = SceneDataset::new(Walk(25), config).unwrap().validation().unwrap();
    let batch = loader.epoch(0).next().unwrap().unwrap();
    // The nearest input is 5 levels off, and 20 log10(255 / 5) is 34.1514.
    let mut copies = batch.nearest_inputs();
    copies.slice_mut(s![.., .., .., .., 1]).fill(1.0);
    let scores = batch.psnr(copies.view()).unwrap();
    assert_eq!(scores.len(), 5);
    assert!(scores.iter().all(|score| (score - 34.1514).abs() < 1e-3), "{scores:?}");

    let exact = batch.targets.images.mapv(|level| f32::from(level) / 255.0);
    assert_eq!(batch.psnr(exact.view()).unwrap(), [100.0; 5]);
    assert!(batch.psnr((exact * f32::NAN).view()).unwrap()[0].is_nan());
    assert_fails(batch.psnr(Array5::zeros((8, 1, 3, 2, 1)).view()), "[8, 1, 3, 1, 2]");
}

#[cfg(feature = "candle")]
#[test]
fn the_rays_on_a_device_are_those_of_the_host() {
    let config = config("6x10:2+0:3").with_poses(Poses::Mean);
    let batch = crate::batches(&crate::fixture("release-1/scenes"), config).unwrap().remove(0);
    let tensors = batch.to_device(&candle_core::Device::Cpu).unwrap();
    let rays = tensors.inputs.rays().unwrap();
    let expected = batch.inputs.rays();
    assert_eq!(rays.dims(), expected.shape());
    let rays = rays.flatten_all().unwrap().to_vec1::<f32>().unwrap();
    assert!(rays.iter().zip(&expected).all(|(found, expected)| (found - expected).abs() < 1e-5));
    assert_eq!(tensors.targets.rays().unwrap().dims(), [3, 0, 6, 6, 10]);
}
