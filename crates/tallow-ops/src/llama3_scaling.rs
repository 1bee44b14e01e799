use std::f64::consts::TAU;

use candle_core::{Result, bail};

/// How Llama 3.1 and later stretch [rotary positions](crate::Rotary::llama3) over a longer context:
/// the `rope_scaling` of a `config.json` whose `rope_type` is `llama3`.
///
/// A pair that turns only a few times over the original context is slowed down. One that turns often
/// is left as it is, and those in between get a blend of both.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Llama3Scaling {
    /// How many times slower the slow pairs turn.
    pub factor: f64,
    /// `low_freq_factor`: a pair with fewer turns than this is slowed by the whole factor.
    pub low_frequency_factor: f64,
    /// `high_freq_factor`: a pair with more turns than this is not slowed.
    pub high_frequency_factor: f64,
    /// `original_max_position_embeddings`: the context that the turns are counted over.
    pub original_positions: usize,
}

impl Llama3Scaling {
    pub(crate) fn check(&self) -> Result<()> {
        let is_valid = self.factor.is_normal()
            && self.factor > 0.0
            && self.low_frequency_factor > 0.0
            && self.high_frequency_factor > self.low_frequency_factor
            && self.original_positions > 0;
        if !is_valid {
            bail!(
                "rotary: Llama 3's scaling needs numbers above 0, and a high frequency factor above \
                 the low one, not {self:?}"
            );
        }
        Ok(())
    }

    pub(crate) fn scaled(&self, frequency: f64) -> f64 {
        let turns = self.original_positions as f64 * frequency / TAU;
        let blended_range = self.high_frequency_factor - self.low_frequency_factor;
        let kept_share = ((turns - self.low_frequency_factor) / blended_range).clamp(0.0, 1.0);
        kept_share * frequency + (1.0 - kept_share) * frequency / self.factor
    }
}
