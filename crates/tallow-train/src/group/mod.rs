//! The processes that train one model together.

mod collective;
mod cores;
mod data;
mod device;
mod environment;
mod gradients;
mod meeting;
#[cfg(feature = "mpi")]
mod mpi;
#[cfg(feature = "nccl")]
mod nccl;
mod peer;
mod star;
#[cfg(any(test, not(feature = "nccl")))]
mod through_host;
#[cfg(any(test, feature = "nccl"))]
mod watchdog;
mod weights;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashSet;
use std::fmt;

use candle_core::{DType, Device, Tensor, TensorId};
use tallow_loader::Shard;

use self::collective::Alone;
pub use self::collective::Collective;
pub use self::cores::core_warning;
use self::environment::{first_number, is_started_for_mpi};
use self::meeting::Meeting;
use self::star::Star;
use crate::Error;

/// All ranks of a job. Each must make the same calls that span them, in the same order.
///
/// End with [`finish`](Self::finish). A process that exits without it counts as failed, which makes
/// the launcher end the other ranks instead of leaving them to wait.
pub struct Group {
    collective: Box<dyn Collective>,
    /// The variables whose values the ranks have compared.
    compared: RefCell<HashSet<TensorId>>,
    has_compared_data: Cell<bool>,
    /// Tensors from two openings of a GPU do not mix.
    device: OnceCell<Device>,
}

impl Group {
    /// Joins the ranks that torchrun, `mpirun` or `srun` started, or stands alone if there is only
    /// one. Several ranks that cannot be joined are an error, never separate models.
    pub fn join() -> Result<Self, Error> {
        let shard = Shard::from_env()?;
        let group = Self::join_as(shard)?;
        if group.collective.local_rank() == 0
            && let Some(warning) = core_warning()
        {
            log::warn!("rank {} {warning}", shard.rank());
        }
        Ok(group)
    }

    fn join_as(shard: Shard) -> Result<Self, Error> {
        let mpi_ranks = first_number(&["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"]);
        let ranks = shard.world_size().max(mpi_ranks.unwrap_or(1));
        if ranks == 1 {
            // NCCL runs with one rank too, so that one GPU is enough to try it out.
            return if cfg!(feature = "nccl") { Self::over_host(Alone) } else { Ok(Self::alone()) };
        }
        let prefers_mpi = cfg!(feature = "mpi") && is_started_for_mpi();
        if shard.world_size() > 1
            && !prefers_mpi
            && let Some(meeting) = Meeting::from_env(shard)?
        {
            return Self::over_host(Star::join(&meeting)?);
        }
        #[cfg(feature = "mpi")]
        return Self::over_host(mpi::World::join(shard.world_size())?);
        #[cfg(not(feature = "mpi"))]
        Err(Error::NoMpi { ranks })
    }

    fn over_host(collective: impl Collective + 'static) -> Result<Self, Error> {
        #[cfg(feature = "nccl")]
        let collective = nccl::Nccl::over(Box::new(collective))?;
        #[cfg(not(feature = "nccl"))]
        let collective = through_host::ThroughHost::over(collective);
        Ok(Self::new(collective))
    }

    /// One rank, whatever started it.
    pub fn alone() -> Self {
        Self::new(Alone)
    }

    /// A group on an engine of your own.
    pub fn new(collective: impl Collective + 'static) -> Self {
        Self {
            collective: Box::new(collective),
            compared: RefCell::default(),
            has_compared_data: Cell::new(false),
            device: OnceCell::new(),
        }
    }

    /// For the dataset's config.
    pub fn shard(&self) -> Shard {
        self.collective.shard()
    }

    /// Whether this is rank 0, the one that logs and saves.
    pub fn is_first(&self) -> bool {
        self.shard().rank() == 0
    }

    /// This rank's own GPU in a build with CUDA or the feature `metal`, else the CPU. Ranks that
    /// outnumber the GPUs that they see share them in turn. A GPU that is missing or does
    /// not open is an error.
    ///
    /// Every call gives the same device. It has one stream for all threads, so tensors may cross them.
    pub fn device(&self) -> Result<Device, Error> {
        if let Some(device) = self.device.get() {
            return Ok(device.clone());
        }
        let device = if candle_core::utils::cuda_is_available() {
            device::open_cuda(self.collective.local_rank())?
        } else if cfg!(feature = "metal") {
            Device::new_metal(0)?
        } else {
            Device::Cpu
        };
        Ok(self.device.get_or_init(|| device).clone())
    }

    /// The sum of all ranks' `values`, element by element, on the device that they came from. They
    /// are `f32` or `f64`, with the same shape on every rank.
    pub fn sum(&self, values: &Tensor) -> Result<Tensor, Error> {
        if !matches!(values.dtype(), DType::F32 | DType::F64) {
            let problem = format!("must be f32 or f64, not {}", values.dtype().as_str());
            return Err(Error::argument("values", problem));
        }
        Ok(self.collective.sum(&values.detach().flatten_all()?)?.reshape(values.shape())?)
    }

    /// The total of all ranks' `sum` divided by the total of their `weight`, for a metric. It is NaN
    /// if no rank has any weight.
    pub fn mean(&self, sum: f64, weight: f64) -> Result<f64, Error> {
        let total = self.sum_numbers(&[if weight == 0.0 { 0.0 } else { sum }, weight])?;
        Ok(total[0] / total[1])
    }

    /// The mean of a loss over all ranks' batches, for validation. `loss_of` gives a batch's mean
    /// loss, and what that is the mean over, such as its real tokens. It waits for the device once.
    pub fn mean_loss<Batch, Cause, Failure>(
        &self,
        batches: impl IntoIterator<Item = Result<Batch, Cause>>,
        mut loss_of: impl FnMut(&Batch) -> Result<(Tensor, usize), Failure>,
    ) -> Result<f64, Failure>
    where
        Failure: From<Cause> + From<Error>,
    {
        let mut losses = Vec::new();
        let mut weights = Vec::new();
        for batch in batches {
            let (loss, weight) = loss_of(&batch?)?;
            // With no weight the loss is the mean of nothing, which may be NaN.
            if weight > 0 {
                losses.push(loss.detach());
                weights.push(weight as f64);
            }
        }
        let losses = on_host(&losses)?;
        let sum = losses.iter().zip(&weights).map(|(loss, weight)| loss * weight).sum();
        Ok(self.mean(sum, weights.iter().sum())?)
    }

    /// Whether `holds` is true on any rank.
    pub fn any(&self, holds: bool) -> Result<bool, Error> {
        Ok(self.sum_numbers(&[holds.into()])?[0] > 0.0)
    }

    /// Fails on every rank unless all have the same `value`. `what` names it in the error.
    pub fn agree(&self, what: &str, value: u64) -> Result<(), Error> {
        let bits = (0..u64::BITS).map(|bit| (value >> bit & 1) as f64);
        let counts = self.sum_numbers(&Vec::from_iter(bits))?;
        let ranks = self.shard().world_size() as f64;
        let is_same = counts.iter().all(|&count| count == 0.0 || count == ranks);
        if is_same { Ok(()) } else { Err(Error::Disagreement { what: what.into() }) }
    }

    /// Waits for the sums that NCCL has queued on this rank's GPU, and fails if one did not end in
    /// time. Such a sum gives NaN, and fails every later call. The other ranks need not call this.
    ///
    /// A checkpoint does it by itself. Call it before the weights are kept in any other way.
    pub fn synchronize(&self) -> Result<(), Error> {
        Ok(self.collective.synchronize()?)
    }

    /// Waits for the other ranks, and leaves in good order.
    pub fn finish(self) {
        self.collective.finish();
    }

    fn sum_numbers(&self, numbers: &[f64]) -> Result<Vec<f64>, Error> {
        Ok(self.collective.sum(&Tensor::new(numbers, &Device::Cpu)?)?.to_vec1()?)
    }
}

fn on_host(scalars: &[Tensor]) -> Result<Vec<f64>, Error> {
    if scalars.is_empty() {
        return Ok(Vec::new());
    }
    let all = Tensor::stack(scalars, 0)?.flatten_all()?;
    Ok(all.to_device(&Device::Cpu)?.to_dtype(DType::F64)?.to_vec1()?)
}

impl fmt::Debug for Group {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Group").field(&self.shard()).finish()
    }
}
