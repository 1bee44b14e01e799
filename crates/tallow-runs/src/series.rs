//! A metric of any length in bounded memory.

const MOST_STRETCHES: usize = 1024;

/// A value at a step.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Sample {
    pub step: u64,
    pub value: f64,
}

/// Some points that follow each other. It keeps their extremes, so thinning loses no spike.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stretch {
    /// How many points.
    pub points: u64,
    /// The first one's step.
    pub first_step: u64,
    /// The last one, whatever its value.
    pub last: Sample,
    /// The least and the greatest of the finite ones, if there are any.
    pub extremes: Option<[Sample; 2]>,
    /// The mean of the finite ones, or 0.
    pub mean: f64,
    /// The first that is NaN or infinite.
    pub not_finite: Option<Sample>,
    finite_points: u64,
}

impl Stretch {
    fn of(sample: Sample) -> Self {
        let is_finite = sample.value.is_finite();
        Self {
            points: 1,
            first_step: sample.step,
            last: sample,
            extremes: if is_finite { Some([sample; 2]) } else { None },
            mean: if is_finite { sample.value } else { 0.0 },
            not_finite: if is_finite { None } else { Some(sample) },
            finite_points: is_finite.into(),
        }
    }

    /// This and the next, as one.
    pub fn and(self, next: Self) -> Self {
        let extremes = match (self.extremes, next.extremes) {
            (Some([least, greatest]), Some([low, high])) => Some([
                if low.value < least.value { low } else { least },
                if high.value > greatest.value { high } else { greatest },
            ]),
            (one, other) => one.or(other),
        };
        let finite_points = self.finite_points + next.finite_points;
        // Each mean is weighted by its share of the points, since their sum may overflow.
        let part = |of: Self| of.mean * (of.finite_points as f64 / finite_points.max(1) as f64);
        Self {
            points: self.points + next.points,
            first_step: self.first_step,
            last: next.last,
            extremes,
            mean: part(self) + part(next),
            not_finite: self.not_finite.or(next.not_finite),
            finite_points,
        }
    }
}

/// One metric's points: each alone up to 1,024 of them, and beyond that in 512 to 1,024 stretches.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Series {
    /// All but the last hold `1 << merges` points.
    stretches: Vec<Stretch>,
    merges: u32,
}

impl Series {
    /// Adds a point.
    pub fn push(&mut self, sample: Sample) {
        let new = Stretch::of(sample);
        match self.stretches.last_mut() {
            Some(last) if last.points < 1 << self.merges => *last = last.and(new),
            _ => self.stretches.push(new),
        }
        if self.stretches.len() > MOST_STRETCHES {
            self.stretches = self.stretches.chunks(2).filter_map(joined).collect();
            self.merges += 1;
        }
    }

    /// In the order of their points.
    pub fn stretches(&self) -> &[Stretch] {
        &self.stretches
    }

    /// All its points as one stretch, if it has any.
    pub fn whole(&self) -> Option<Stretch> {
        joined(&self.stretches)
    }
}

impl FromIterator<Sample> for Series {
    fn from_iter<I: IntoIterator<Item = Sample>>(samples: I) -> Self {
        let mut series = Self::default();
        samples.into_iter().for_each(|sample| series.push(sample));
        series
    }
}

fn joined(stretches: &[Stretch]) -> Option<Stretch> {
    stretches.iter().copied().reduce(Stretch::and)
}
