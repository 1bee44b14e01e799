//! Sums in host memory, with a warning where that takes a GPU's numbers the long way.

use std::cell::Cell;

use candle_core::{Result, Tensor};
use tallow_loader::Shard;

use super::Collective;

/// Wraps every group's engine in a build without NCCL.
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

#[cfg(all(test, feature = "cuda"))]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use candle_core::Device;

    use super::*;
    use crate::group::Alone;

    static WARNINGS: AtomicUsize = AtomicUsize::new(0);

    struct Counter;

    impl log::Log for Counter {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }

        fn log(&self, record: &log::Record<'_>) {
            if record.args().to_string().contains("turn on the feature `nccl`") {
                WARNINGS.fetch_add(1, Ordering::SeqCst);
            }
        }

        fn flush(&self) {}
    }

    #[test]
    fn the_first_sum_from_a_gpu_says_what_to_turn_on() {
        log::set_logger(&Counter).unwrap();
        log::set_max_level(log::LevelFilter::Warn);
        let collective = ThroughHost::over(Alone);
        let gpu = tallow_cuda::open(0).unwrap();
        for (device, warnings) in [(&Device::Cpu, 0), (&gpu, 1), (&gpu, 1)] {
            collective.sum(&Tensor::new(&[1f32], device).unwrap()).unwrap();
            assert_eq!(WARNINGS.load(Ordering::SeqCst), warnings);
        }
    }
}
