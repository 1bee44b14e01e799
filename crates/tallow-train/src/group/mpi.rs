//! Sums over MPI, through the host's memory.

use std::mem::ManuallyDrop;

use candle_core::{DType, Tensor, WithDType};
use mpi::collective::SystemOperation;
use mpi::environment::Universe;
use mpi::traits::{Communicator, CommunicatorCollectives, Equivalence};
use tallow_loader::Shard;

use super::Collective;
use crate::Error;

/// MPI counts in 32 bits.
const MOST_NUMBERS: usize = 1 << 28;

pub(super) struct World {
    /// Its drop waits for every rank, which a rank that has failed must not do.
    universe: ManuallyDrop<Universe>,
    shard: Shard,
    local_rank: usize,
}

impl World {
    pub(super) fn join(launcher: usize) -> Result<Self, Error> {
        let again = || Error::BadArgument {
            argument: "Group::join",
            problem: "can start MPI only once in a process".into(),
        };
        let (universe, _) =
            mpi::initialize_with_threading(mpi::Threading::Funneled).ok_or_else(again)?;
        let universe = ManuallyDrop::new(universe);
        let world = universe.world();
        let rank = world.rank() as usize;
        let mpi = world.size() as usize;
        if mpi != launcher {
            return Err(Error::RankCount { launcher, mpi });
        }
        let local_rank = world.split_shared(world.rank()).rank() as usize;
        Ok(Self { universe, shard: Shard::new(rank, mpi)?, local_rank })
    }

    fn sum_as<T: WithDType + Equivalence>(&self, values: &Tensor) -> candle_core::Result<Tensor> {
        let ours = values.to_vec1::<T>()?;
        let mut sums = vec![T::zero(); ours.len()];
        for (ours, sums) in ours.chunks(MOST_NUMBERS).zip(sums.chunks_mut(MOST_NUMBERS)) {
            self.universe.world().all_reduce_into(ours, sums, SystemOperation::sum());
        }
        Tensor::from_vec(sums, ours.len(), values.device())
    }
}

impl Collective for World {
    fn shard(&self) -> Shard {
        self.shard
    }

    fn local_rank(&self) -> usize {
        self.local_rank
    }

    fn sum(&self, values: &Tensor) -> candle_core::Result<Tensor> {
        if values.dtype() == DType::F64 {
            self.sum_as::<f64>(values)
        } else {
            self.sum_as::<f32>(values)
        }
    }

    fn finish(self: Box<Self>) {
        self.universe.world().barrier();
        drop(ManuallyDrop::into_inner(self.universe));
    }
}
