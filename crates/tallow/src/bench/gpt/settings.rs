//! What the two models have in common.

use anyhow::Result;
use candle_core::Tensor;
use clap::Args;
use clap::builder::RangedU64ValueParser;

pub(super) const LEARNING_RATE: f64 = 1e-3;
pub(super) const MAX_NORM: f64 = 1.0;
pub(super) const NORM_EPS: f64 = 1e-5;
pub(super) const ROTARY_BASE: f64 = 10_000.0;

#[derive(Args, Clone, Copy)]
pub(super) struct Sizes {
    /// Transformer blocks
    #[arg(long, value_name = "N", default_value_t = 4)]
    pub(super) layers: usize,
    /// Numbers for each token
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = from_one())]
    pub(super) width: usize,
    /// Attention heads
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = from_one())]
    pub(super) heads: usize,
    /// Tokens in a row
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = from_one())]
    pub(super) seq_len: usize,
    /// Token ids
    #[arg(long, value_name = "N", default_value_t = 369, value_parser = from_one())]
    pub(super) vocab: usize,
}

pub(super) fn from_one() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=1 << 20)
}

/// Takes a step on inputs and labels, and gives the loss.
pub(super) type Step = Box<dyn FnMut(&Tensor, &Tensor) -> Result<Tensor>>;
