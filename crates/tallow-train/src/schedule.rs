use std::f64::consts::PI;

use crate::Error;

/// A learning rate for each step. It is a function of the step alone, so it has nothing to save.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Schedule {
    peak: f64,
    floor: f64,
    warm_up: u64,
    steps: u64,
    decay: Decay,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Decay {
    None,
    Linear,
    Cosine,
}

impl Schedule {
    /// The same rate throughout.
    pub fn constant(rate: f64) -> Self {
        Self { peak: rate, floor: 0.0, warm_up: 0, steps: u64::MAX, decay: Decay::None }
    }

    /// Falls in a line from `peak`, to reach the floor once `steps` are done, the warm-up's included.
    pub fn linear(peak: f64, steps: u64) -> Self {
        Self { steps, decay: Decay::Linear, ..Self::constant(peak) }
    }

    /// As [`linear`](Self::linear), along half a cosine.
    pub fn cosine(peak: f64, steps: u64) -> Self {
        Self { steps, decay: Decay::Cosine, ..Self::constant(peak) }
    }

    /// First rises in a line: step *i* of these, from 1, has *i* / `steps` of the peak.
    pub fn with_warm_up(self, steps: u64) -> Self {
        Self { warm_up: steps, ..self }
    }

    /// The rate that it falls to and stays at, in place of 0.
    pub fn with_floor(self, rate: f64) -> Self {
        Self { floor: rate, ..self }
    }

    /// The rate of the step that follows `done` steps.
    pub fn rate(&self, done: u64) -> f64 {
        let Some(decayed) = done.checked_sub(self.warm_up) else {
            return self.peak * (done + 1) as f64 / self.warm_up as f64;
        };
        let progress = (decayed as f64 / self.steps.saturating_sub(self.warm_up) as f64).min(1.0);
        let left = match self.decay {
            Decay::None => return self.peak,
            Decay::Linear => 1.0 - progress,
            Decay::Cosine => (1.0 + (PI * progress).cos()) / 2.0,
        };
        self.floor + (self.peak - self.floor) * left
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.peak.is_finite() && (0.0..=self.peak).contains(&self.floor) {
            return Ok(());
        }
        let problem = format!("must have 0 ≤ floor ≤ peak, not {} and {}", self.floor, self.peak);
        Err(Error::argument("a schedule", problem))
    }
}
