//! Sums in host memory, with a warning where that takes a GPU's numbers the long way.

use std::cell::Cell;

use candle_core::{Result, Tensor};
use tallow_loader::Shard;

use super::Collective;

/// In a build without NCCL.
pub(super) struct ThroughHost<C> {
    host: C,
    has_warned: Cell<bool>,
}

impl<C> ThroughHost<C> {
    pub(super) fn over(host: C) -> Self {
        Self { host, has_warned: Cell::new(false) }
    }
}

impl<C: Collective> Collective for ThroughHost<C> {
    fn shard(&self) -> Shard {
        self.host.shard()
    }

    fn local_rank(&self) -> usize {
        self.host.local_rank()
    }

    fn sum(&self, values: &Tensor) -> Result<Tensor> {
        if values.device().is_cuda() && self.shard().rank() == 0 && !self.has_warned.replace(true) {
            log::warn!(
                "the GPUs' gradients are summed in host memory, which makes every step wait; turn \
                 on the feature `nccl` to sum them on the GPUs"
            );
        }
        self.host.sum(values)
    }

    fn finish(self: Box<Self>) {
        Box::new(self.host).finish();
    }
}
