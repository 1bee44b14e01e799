//! The custom operation that makes a result depend on its operation's handle.
//!
//! candle lets no two tensors of different origin share storage. So the result takes the storage
//! away from the tensor that the kernel wrote, and nothing is copied.

use std::cell::RefCell;
use std::sync::{Arc, Mutex};

use candle_core::backend::{BackendDevice, BackendStorage};
use candle_core::{
    Context, CpuStorage, CudaStorage, CustomOp1, DType, InplaceOp1, Layout, MetalStorage, Result,
    Shape, Storage, Tensor, bail,
};

use super::inbox::{Delivery, Moment};
use super::lock::lock;
use super::node::Node;
use super::origins::Entry;

/// A storage with no numbers, on the same device.
pub(super) fn empty_beside<S>(storage: &S) -> Result<S>
where
    S: BackendStorage<Device: BackendDevice<Storage = S>>,
{
    storage.device().zeros_impl(&0.into(), DType::F32)
}

pub(super) struct Handover {
    node: Arc<Node>,
    output: usize,
    values: Mutex<Option<Tensor>>,
    _entry: Arc<Entry>,
}

impl Handover {
    pub(super) fn new(node: &Arc<Node>, output: usize, values: Tensor, entry: &Arc<Entry>) -> Self {
        Self { node: node.clone(), output, values: Mutex::new(Some(values)), _entry: entry.clone() }
    }

    fn take_storage(&self) -> Result<(Storage, Shape)> {
        let values = lock(&self.values).take().context("a result is handed over once")?;
        let take = Take(RefCell::new(None));
        values.inplace_op1(&take)?;
        let storage = take.0.into_inner().context("a result has no storage")?;
        Ok((storage, values.shape().clone()))
    }

    fn on_another_device<T>(&self) -> Result<T> {
        bail!("{}: the result is on another device than the inputs", self.node.name)
    }
}

impl CustomOp1 for Handover {
    fn name(&self) -> &'static str {
        self.node.name
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        match self.take_storage()? {
            (Storage::Cpu(storage), shape) => Ok((storage, shape)),
            _ => self.on_another_device(),
        }
    }

    fn cuda_fwd(&self, _: &CudaStorage, _: &Layout) -> Result<(CudaStorage, Shape)> {
        match self.take_storage()? {
            (Storage::Cuda(storage), shape) => Ok((storage, shape)),
            _ => self.on_another_device(),
        }
    }

    fn metal_fwd(&self, _: &MetalStorage, _: &Layout) -> Result<(MetalStorage, Shape)> {
        match self.take_storage()? {
            (Storage::Metal(storage), shape) => Ok((storage, shape)),
            _ => self.on_another_device(),
        }
    }

    fn bwd(&self, handle: &Tensor, _: &Tensor, gradient: &Tensor) -> Result<Option<Tensor>> {
        let empty = handle.detach();
        let moment = Moment::of_making(&empty);
        let gradient = gradient.detach();
        self.node.inbox.deliver(Delivery { moment, output: self.output, gradient });
        Ok(Some(empty))
    }
}

/// Leaves a tensor with an empty storage, and keeps the one that it had.
struct Take(RefCell<Option<Storage>>);

impl Take {
    fn keep<S>(&self, storage: &mut S, wrap: fn(S) -> Storage) -> Result<()>
    where
        S: BackendStorage<Device: BackendDevice<Storage = S>>,
    {
        let empty = empty_beside(storage)?;
        self.0.replace(Some(wrap(std::mem::replace(storage, empty))));
        Ok(())
    }
}

impl InplaceOp1 for Take {
    fn name(&self) -> &'static str {
        "handing over"
    }

    fn cpu_fwd(&self, storage: &mut CpuStorage, _: &Layout) -> Result<()> {
        self.keep(storage, Storage::Cpu)
    }

    fn cuda_fwd(&self, storage: &mut CudaStorage, _: &Layout) -> Result<()> {
        self.keep(storage, Storage::Cuda)
    }

    fn metal_fwd(&self, storage: &mut MetalStorage, _: &Layout) -> Result<()> {
        self.keep(storage, Storage::Metal)
    }
}
