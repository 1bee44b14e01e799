//! Curves in a line of text.

use tallow_runs::{Sample, Series, Stretch};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// At most `width` bars. A bar shows the mean of its points, or a spike if there is one among them.
/// `!` stands for a bar with a point that is not finite.
pub fn sparkline(series: &Series, width: usize) -> String {
    let stretches = series.stretches();
    let count = stretches.len().min(width);
    let mut bars = Vec::new();
    for bar in 0..count {
        let start = bar * stretches.len() / count;
        let end = (bar + 1) * stretches.len() / count;
        bars.extend(stretches[start..end].iter().copied().reduce(Stretch::and));
    }

    let finite = || bars.iter().filter(|bar| bar.not_finite.is_none());
    let usual = range_of(finite().map(|bar| bar.mean));
    let [low, high] = range_of(finite().map(|bar| height(bar, usual)));
    let drawn = |bar: &Stretch| match bar.not_finite {
        Some(_) => '!',
        None => BARS[(((height(bar, usual) - low) / (high - low) * 7.0).round() as usize).min(7)],
    };
    bars.iter().map(drawn).collect()
}

/// The bar's spike if it has one, or else its mean. `[low, high]` is the range of all bars' means,
/// and a spike is a point that lies outside that range by more than half its width.
fn height(bar: &Stretch, [low, high]: [f64; 2]) -> f64 {
    let outside = |sample: &Sample| (low - sample.value).max(sample.value - high);
    let extremes = bar.extremes.into_iter().flatten();
    let furthest = extremes.max_by(|one, other| outside(one).total_cmp(&outside(other)));
    let spike = furthest.filter(|sample| outside(sample) > (high - low) / 2.0);
    spike.map_or(bar.mean, |sample| sample.value)
}

/// The least and the greatest.
pub fn range_of(values: impl Iterator<Item = f64>) -> [f64; 2] {
    values.fold([f64::NAN; 2], |[low, high], value| [low.min(value), high.max(value)])
}

/// A series that has these values at steps 1, 2 and so on.
#[cfg(any(test, feature = "check"))]
pub fn series_of(values: impl IntoIterator<Item = f64>) -> Series {
    (1..).zip(values).map(|(step, value)| Sample { step, value }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_falling_broken_empty_and_long_curves() {
        assert_eq!(sparkline(&series_of([8.0, 6.0, 4.0, 2.0, 0.0, 0.0]), 3), "█▄▁");
        assert_eq!(sparkline(&series_of([1.0, f64::NAN, 1.0]), 9), "▁!▁");
        assert_eq!(sparkline(&Series::default(), 9), "");
        assert_eq!(sparkline(&series_of((0..100_000).map(f64::from)), 8), String::from_iter(BARS));
    }

    #[test]
    fn one_point_in_a_hundred_thousand_shows() {
        let with = |spike| (0..100_000).map(move |at| if at == 60_000 { spike } else { 1.0 });
        assert_eq!(sparkline(&series_of(with(2.0)), 4), "▁▁█▁");
        assert_eq!(sparkline(&series_of(with(0.0)), 4), "██▁█");
    }
}
