//! The share of each scene's views that `validation_views` holds out.

use crate::{Bucket, SceneConfig};

/// Which of a scene's views a sample may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    /// Any.
    Whole,
    /// Those that the share leaves for training.
    Training,
    /// This held-out view as the target, with the training views nearest to it as the inputs.
    Target(usize),
}

impl Part {
    /// How many views a sample takes from those that are not held out.
    pub(crate) fn views_needed(self, bucket: &Bucket, config: &SceneConfig) -> usize {
        match self {
            Self::Whole | Self::Training => config.views_needed(bucket),
            Self::Target(_) => bucket.inputs,
        }
    }
}

/// How many of so many views are left for training.
pub(crate) fn count_for_training(views: usize, share: f64) -> usize {
    ((views as f64 * (1.0 - share)).ceil() as usize).min(views)
}

/// The training views are spread evenly from the first to the last, as in nerfstudio.
pub(crate) fn for_training(views: usize, share: f64) -> Vec<usize> {
    let count = count_for_training(views, share);
    if count < 2 {
        return (0..count).collect();
    }
    // The step is a float and the last view is set apart, as in the `np.linspace` that nerfstudio calls.
    let step = (views - 1) as f64 / (count - 1) as f64;
    let before_last = (0..count - 1).map(|index| (index as f64 * step) as usize);
    before_last.chain([views - 1]).collect()
}

pub(crate) fn for_validation(views: usize, share: f64) -> Vec<usize> {
    let training = for_training(views, share);
    (0..views).filter(|view| training.binary_search(view).is_err()).collect()
}

/// The `count` of the training views whose numbers are nearest to the target's, in their order.
pub(crate) fn nearest(mut training: Vec<usize>, target: usize, count: usize) -> Vec<usize> {
    training.sort_by_key(|view| view.abs_diff(target));
    training.truncate(count);
    training.sort_unstable();
    training
}
