//! A line for the terminal every few steps.

use std::time::Instant;

use anyhow::Result;
use candle_core::Tensor;

const STEPS_BETWEEN_LINES: u64 = 10;

pub struct Progress {
    last_step: u64,
    since: Instant,
    tokens: usize,
}

impl Progress {
    pub fn new(last_step: u64) -> Self {
        Self { last_step, since: Instant::now(), tokens: 0 }
    }

    /// `tokens` and `loss` are this rank's.
    pub fn show(&mut self, step: u64, tokens: usize, loss: &Tensor) -> Result<()> {
        self.tokens += tokens;
        if step.is_multiple_of(STEPS_BETWEEN_LINES) {
            let loss = loss.to_scalar::<f32>()?;
            let speed = self.tokens as f64 / self.since.elapsed().as_secs_f64();
            log::info!("step {step} of {}: loss {loss:.4}, {speed:.1} tokens/s", self.last_step);
            *self = Self::new(self.last_step);
        }
        Ok(())
    }
}
