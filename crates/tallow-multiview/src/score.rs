//! The usual score of predicted views, and the baseline that it should beat.

use ndarray::{Array5, ArrayView2, ArrayView3, ArrayView5, s};

use crate::{Error, SceneBatch};

/// An exact prediction counts as 100 dB, so that a mean stays finite.
const LEAST_SQUARED_ERROR: f64 = 1e-10;

impl SceneBatch {
    /// The PSNR in dB of each target of each real row. `predicted` has the shape of the targets'
    /// images, and is clamped to 0 to 1. With masks only the kept pixels count, and a view that has
    /// none is left out.
    pub fn psnr(&self, predicted: ArrayView5<'_, f32>) -> Result<Vec<f64>, Error> {
        let targets = &self.targets;
        if predicted.shape() != targets.images.shape() {
            let problem = format!(
                "must have the targets' shape {:?}, not {:?}",
                targets.images.shape(),
                predicted.shape()
            );
            return Err(Error::setting("the prediction", problem));
        }
        let mut scores = Vec::new();
        for (row, view) in ndarray::indices((self.real_rows, targets.frames.ncols())) {
            let image = s![row, view, .., .., ..];
            let mask = targets.masks.as_ref().map(|masks| masks.slice(s![row, view, .., ..]));
            scores.extend(psnr(predicted.slice(image), targets.images.slice(image), mask));
        }
        Ok(scores)
    }

    /// The prediction that copies, for each target, the input whose camera is nearest. Of cameras in one
    /// place it takes the one that looks most nearly the same way.
    pub fn nearest_inputs(&self) -> Array5<f32> {
        let mut copies = Array5::zeros(self.targets.images.dim());
        for (row, target) in ndarray::indices(self.targets.frames.dim()) {
            let distance = |input: usize, column: usize| -> f32 {
                let of_input = self.inputs.c2w.slice(s![row, input, ..3, column]);
                let of_target = self.targets.c2w.slice(s![row, target, ..3, column]);
                (&of_input - &of_target).mapv(|difference| difference * difference).sum()
            };
            let nearest = (0..self.inputs.frames.ncols()).min_by(|&a, &b| {
                let by_position = distance(a, 3).total_cmp(&distance(b, 3));
                by_position.then(distance(a, 2).total_cmp(&distance(b, 2)))
            });
            let image = self.inputs.images.slice(s![row, nearest.unwrap_or(0), .., .., ..]);
            let mut copy = copies.slice_mut(s![row, target, .., .., ..]);
            copy.zip_mut_with(&image, |copy, &level| *copy = f32::from(level) / 255.0);
        }
        copies
    }
}

/// `None` if the mask keeps no pixel.
fn psnr(
    predicted: ArrayView3<'_, f32>,
    target: ArrayView3<'_, u8>,
    mask: Option<ArrayView2<'_, u8>>,
) -> Option<f64> {
    let mut sum = 0.0;
    let mut count = 0;
    for (((_, y, x), &level), value) in target.indexed_iter().zip(predicted) {
        if mask.is_none_or(|mask| mask[(y, x)] != 0) {
            sum += (f64::from(value.clamp(0.0, 1.0)) - f64::from(level) / 255.0).powi(2);
            count += 1;
        }
    }
    if count == 0 {
        return None;
    }
    // Unlike `max`, `clamp` keeps a NaN, so a model that has diverged does not score 100 dB.
    Some(-10.0 * (sum / f64::from(count)).clamp(LEAST_SQUARED_ERROR, 1.0).log10())
}
