//! Sums on the GPUs, over NCCL. The ranks meet, and sum what is in host memory, through another
//! [`Collective`].

mod communicator;
mod link;

use std::cell::{Cell, OnceCell};
use std::collections::HashSet;
use std::num::NonZeroU32;
use std::time::Duration;

use candle_core::cuda::WrapErr;
use candle_core::{CudaDevice, Device, Result, Tensor};
use tallow_loader::Shard;

use self::link::Link;
use super::Collective;
use super::environment::setting;
use super::watchdog::PATIENCE_VARIABLE;

/// As long as PyTorch waits.
const DEFAULT_SECONDS: u32 = 600;

pub(super) struct Nccl {
    host: Box<dyn Collective>,
    patience: Duration,
    /// Made at the first sum on a GPU. `None` where ranks share one, which NCCL refuses.
    link: OnceCell<Option<Link>>,
    has_warned: Cell<bool>,
}

impl Nccl {
    pub(super) fn over(host: Box<dyn Collective>) -> std::result::Result<Self, crate::Error> {
        let seconds = setting(PATIENCE_VARIABLE)?.map_or(DEFAULT_SECONDS, NonZeroU32::get);
        let patience = Duration::from_secs(seconds.into());
        Ok(Self { host, patience, link: OnceCell::new(), has_warned: Cell::new(false) })
    }

    fn link(&self) -> Option<&Link> {
        self.link.get()?.as_ref()
    }

    fn connect(&self, device: &CudaDevice) -> Result<Option<Link>> {
        let shard = self.shard();
        let uuid = device.cuda_stream().context().uuid().w()?;
        let cards = gather(&*self.host, uuid.bytes.map(|byte| byte.to_ne_bytes()[0]))?;
        if HashSet::<_>::from_iter(cards).len() < shard.world_size() {
            return Ok(None);
        }
        let own = if shard.rank() == 0 { communicator::new_id()? } else { [0; 128] };
        let id = gather(&*self.host, own)?[0];
        Ok(Some(Link::join(device, shard, id, self.patience)?))
    }

    fn sum_of_gpu(&self, values: &Tensor, device: &CudaDevice) -> Result<Tensor> {
        if self.link.get().is_none() {
            let _ = self.link.set(self.connect(device)?);
        }
        let warning = match self.link() {
            Some(link) if link.is_on(device) => return link.sum(values),
            Some(_) => {
                "NCCL is bound to the device of the first sum, so those of another are taken in \
                 host memory; take every device from `group.device()`"
            }
            None => {
                "ranks share a GPU, so their gradients are summed in host memory; start no more \
                 ranks on a machine than it has GPUs"
            }
        };
        if self.shard().rank() == 0 && !self.has_warned.replace(true) {
            log::warn!("{warning}");
        }
        self.sum_on_host(values)
    }

    /// A rank leaves once a sum on its GPU is given up on, which makes sums on the host fail too.
    /// So the GPU's failure is the one to report.
    fn sum_on_host(&self, values: &Tensor) -> Result<Tensor> {
        let verify = || self.link().map_or(Ok(()), Link::verify);
        verify()?;
        let sums = self.host.sum(values);
        verify()?;
        sums
    }
}

/// Every rank's bytes, in rank order.
fn gather<const N: usize>(host: &dyn Collective, own: [u8; N]) -> Result<Vec<[u8; N]>> {
    let shard = host.shard();
    let mut rows = vec![[0f32; N]; shard.world_size()];
    rows[shard.rank()] = own.map(f32::from);
    let all = host.sum(&Tensor::new(rows.as_flattened(), &Device::Cpu)?)?.to_vec1::<f32>()?;
    Ok(all.as_chunks::<N>().0.iter().map(|bytes| bytes.map(|byte| byte as u8)).collect())
}

impl Collective for Nccl {
    fn shard(&self) -> Shard {
        self.host.shard()
    }

    fn local_rank(&self) -> usize {
        self.host.local_rank()
    }

    fn sum(&self, values: &Tensor) -> Result<Tensor> {
        match values.device() {
            Device::Cuda(device) if values.elem_count() > 0 => self.sum_of_gpu(values, device),
            _ => self.sum_on_host(values),
        }
    }

    fn synchronize(&self) -> Result<()> {
        self.link().map_or(Ok(()), Link::synchronize)
    }

    fn finish(self: Box<Self>) {
        if let Err(error) = self.synchronize() {
            log::error!("the last sums on the GPU failed: {error}");
            return;
        }
        self.host.finish();
        if let Some(Some(link)) = self.link.into_inner() {
            link.close();
        }
    }
}
