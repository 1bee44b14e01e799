//! The custom operation that candle sees.

use std::sync::{Arc, Mutex};

use candle_core::{
    Context, CpuStorage, CudaStorage, CustomOp2, Layout, MetalStorage, Result, Shape, Storage,
    Tensor, bail,
};

use super::node::Node;
use super::{Output, forget, lock};

/// Its first argument is the link before it.
pub(super) struct Link {
    node: Arc<Node>,
    role: Role,
    output: Mutex<Option<Output>>,
}

pub(super) enum Role {
    /// The second argument is an input, or else the handle of that input's producer.
    Input { is_handle: bool, producer: Option<Arc<Node>> },
    /// The second argument is a constant.
    Result,
}

impl Link {
    pub(super) fn new(node: &Arc<Node>, role: Role, output: Output) -> Self {
        Self { node: Arc::clone(node), role, output: Mutex::new(Some(output)) }
    }

    fn take_output<T>(&self, on_device: impl FnOnce(Storage) -> Option<T>) -> Result<(T, Shape)> {
        let Output { storage, shape } = lock(&self.output).take().context("a link runs once")?;
        match on_device(storage) {
            Some(storage) => Ok((storage, shape)),
            None => bail!("{}: the result is on another device than the inputs", self.name()),
        }
    }
}

impl CustomOp2 for Link {
    fn name(&self) -> &'static str {
        self.node.name
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        self.take_output(|storage| if let Storage::Cpu(own) = storage { Some(own) } else { None })
    }

    fn cuda_fwd(
        &self,
        _: &CudaStorage,
        _: &Layout,
        _: &CudaStorage,
        _: &Layout,
    ) -> Result<(CudaStorage, Shape)> {
        self.take_output(|storage| if let Storage::Cuda(own) = storage { Some(own) } else { None })
    }

    fn metal_fwd(
        &self,
        _: &MetalStorage,
        _: &Layout,
        _: &MetalStorage,
        _: &Layout,
    ) -> Result<(MetalStorage, Shape)> {
        self.take_output(|storage| if let Storage::Metal(own) = storage { Some(own) } else { None })
    }

    fn bwd(
        &self,
        before: &Tensor,
        held: &Tensor,
        _output: &Tensor,
        gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        let Role::Input { is_handle, producer } = &self.role else {
            return Ok((Some(leave(gradient, &self.node, before)?), None));
        };
        if *is_handle {
            let is_counted = gradient.device().is_cpu();
            let parts = if is_counted { gradient.to_scalar::<f32>()? as usize } else { 1 };
            self.node.run_backward(parts)?;
        }
        let mut of_held = self.node.outbox.pop()?;
        if let Some(producer) = producer {
            of_held = leave(&of_held, producer, held)?;
        }
        // candle visits only what has a gradient.
        Ok((before.track_op().then(|| before.detach()), Some(of_held)))
    }
}

/// Puts a gradient into a node's inbox, and gives its handle's: a count of one.
fn leave(gradient: &Tensor, node: &Node, handle: &Tensor) -> Result<Tensor> {
    node.inbox.push(gradient);
    handle.ones_like()
}

impl Drop for Link {
    fn drop(&mut self) {
        if let (Role::Result, Some(id)) = (&self.role, self.node.result_id()) {
            forget(id);
        }
    }
}
