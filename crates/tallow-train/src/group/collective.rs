use candle_core::Tensor;
use tallow_loader::Shard;

/// The engine under a [`Group`](crate::Group).
pub trait Collective {
    /// This process's rank among all.
    fn shard(&self) -> Shard;

    /// Its number among the ranks on its machine.
    fn local_rank(&self) -> usize;

    /// The sum of all ranks' `values`, element by element: the same bits on every rank, on the
    /// device that they came from. They are one-dimensional, `f32` or `f64`, on the CPU or the
    /// model's device.
    fn sum(&self, values: &Tensor) -> candle_core::Result<Tensor>;

    /// For an engine whose sums are only queued: waits for them, and fails if one has failed.
    fn synchronize(&self) -> candle_core::Result<()> {
        Ok(())
    }

    /// Leaves in good order. If it is dropped without this, its rank has failed, and it must not
    /// wait for the others.
    fn finish(self: Box<Self>) {}
}

/// A group of one rank.
pub(super) struct Alone;

impl Collective for Alone {
    fn shard(&self) -> Shard {
        Shard::default()
    }

    fn local_rank(&self) -> usize {
        0
    }

    fn sum(&self, values: &Tensor) -> candle_core::Result<Tensor> {
        Ok(values.clone())
    }
}
