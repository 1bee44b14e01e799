//! Curves in a line of text.

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const MOST_BINS: usize = 1024;

/// A series of any length in bounded memory: when its bins are many, neighbours are merged.
#[derive(Default)]
pub struct Curve {
    /// Each bin's sum and count. All but the last hold `1 << merges` values.
    bins: Vec<(f64, u64)>,
    merges: u32,
    range: Option<[f64; 2]>,
}

impl Curve {
    pub fn push(&mut self, value: f64) {
        let [low, high] = self.range.unwrap_or([value; 2]);
        self.range = Some([low.min(value), high.max(value)]);
        match self.bins.last_mut() {
            Some((sum, count)) if *count < 1 << self.merges => {
                (*sum, *count) = (*sum + value, *count + 1)
            }
            _ => self.bins.push((value, 1)),
        }
        if self.bins.len() > MOST_BINS {
            (self.bins, self.merges) = (self.bins.chunks(2).map(merged).collect(), self.merges + 1);
        }
    }

    pub fn len(&self) -> u64 {
        merged(&self.bins).1
    }

    /// The least and the greatest value, NaN aside.
    pub fn range(&self) -> [f64; 2] {
        self.range.unwrap_or([f64::NAN; 2])
    }

    /// At most `width` bars, each the mean of its values. `!` marks one that is not finite.
    pub fn sparkline(&self, width: usize) -> String {
        let (bins, count) = (self.bins.len(), self.bins.len().min(width));
        let part = |bar: usize| merged(&self.bins[bar * bins / count..(bar + 1) * bins / count]);
        let means: Vec<_> = (0..count).map(part).map(|(sum, count)| sum / count as f64).collect();
        let [low, high] =
            means.iter().copied().filter(|mean| mean.is_finite()).collect::<Self>().range();
        let bar = |mean: f64| BARS[(((mean - low) / (high - low) * 7.0).round() as usize).min(7)];
        means.iter().map(|&mean| if mean.is_finite() { bar(mean) } else { '!' }).collect()
    }
}

impl FromIterator<f64> for Curve {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut curve = Self::default();
        values.into_iter().for_each(|value| curve.push(value));
        curve
    }
}

fn merged(bins: &[(f64, u64)]) -> (f64, u64) {
    bins.iter().fold((0.0, 0), |all, bin| (all.0 + bin.0, all.1 + bin.1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_falling_broken_empty_and_long_curves() {
        assert_eq!(Curve::from_iter([8.0, 6.0, 4.0, 2.0, 0.0, 0.0]).sparkline(3), "█▄▁");
        assert_eq!(Curve::from_iter([1.0, f64::NAN, 1.0]).sparkline(9), "▁!▁");
        assert_eq!(Curve::default().sparkline(9), "");
        let long: Curve = (0..100_000).map(f64::from).collect();
        assert_eq!(
            (long.sparkline(8), long.len(), long.range()),
            (String::from_iter(BARS), 100_000, [0.0, 99_999.0])
        );
        assert!(long.bins.len() <= MOST_BINS);
    }
}
