//! Which of a scene's frames become inputs and targets.

use tallow_loader::Rng;

use crate::{Bucket, InputOrder, SceneConfig, Spacing};

/// Inputs, then targets, among `0..views`. There are at least as many views as the bucket needs.
pub(crate) fn choose(
    views: usize,
    bucket: &Bucket,
    config: &SceneConfig,
    rng: &mut Rng,
) -> Vec<usize> {
    let [least, most] = bucket.window;
    let drawn_span = least + rng.below((most - least).saturating_add(1));
    let span = drawn_span.clamp(config.views_needed(bucket), views);
    let start = rng.below(views - span + 1);
    let mut window: Vec<_> = (start..start + span).collect();

    let mut chosen = match (config.input_spacing, bucket.inputs) {
        (Spacing::Random, count) if config.targets_between_inputs => {
            let mut inputs = vec![start, start + span - 1];
            inputs.extend_from_slice(rng.choose(&mut window[1..span - 1], count - 2));
            inputs
        }
        (Spacing::Random, count) => rng.choose(&mut window, count).to_vec(),
        (Spacing::Even, 1) => vec![start + span / 2],
        (Spacing::Even, count) => {
            (0..count).map(|i| start + (i * (span - 1) + (count - 1) / 2) / (count - 1)).collect()
        }
    };
    chosen.sort_unstable();
    if !config.overlap {
        window.retain(|frame| chosen.binary_search(frame).is_err());
    }
    match config.input_order {
        InputOrder::Reversible if rng.below(2) == 1 => chosen.reverse(),
        InputOrder::Shuffled => rng.shuffle(&mut chosen),
        InputOrder::Forward | InputOrder::Reversible => {}
    }
    chosen.extend_from_slice(rng.choose(&mut window, bucket.targets));
    chosen
}
