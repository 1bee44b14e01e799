//! Curves in a line of text.

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// At most `width` bars, each the mean of its values. `!` marks one that is not finite.
pub fn sparkline(values: &[f64], width: usize) -> String {
    let count = values.len().min(width);
    let part = |bar: usize| &values[bar * values.len() / count..(bar + 1) * values.len() / count];
    let means: Vec<_> =
        (0..count).map(part).map(|part| part.iter().sum::<f64>() / part.len() as f64).collect();
    let finite = || means.iter().copied().filter(|mean| mean.is_finite());
    let (low, high) =
        (finite().fold(f64::INFINITY, f64::min), finite().fold(f64::NEG_INFINITY, f64::max));
    let bar = |mean: f64| BARS[(((mean - low) / (high - low) * 7.0).round() as usize).min(7)];
    means.iter().map(|&mean| if mean.is_finite() { bar(mean) } else { '!' }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_falling_flat_broken_and_empty_curves() {
        assert_eq!(sparkline(&[8.0, 6.0, 4.0, 2.0, 0.0, 0.0], 3), "█▄▁");
        assert_eq!(sparkline(&[1.0, f64::NAN, 1.0], 9), "▁!▁");
        assert_eq!(sparkline(&[], 9), "");
    }
}
