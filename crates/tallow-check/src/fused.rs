//! Compositions of `tallow-ops`' operations.

use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Module, Result, Tensor};
use tallow_ops::{Linear, cross_entropy};

pub(crate) fn backward(loss: &Tensor) -> Result<GradStore> {
    loss.backward()
}

pub(crate) fn synchronize(device: &Device) -> Result<()> {
    device.synchronize()
}

pub(crate) fn has_kernels(_: &Device, _: DType, _: usize) -> bool {
    false
}

pub(crate) trait NormOfSum: Module {
    fn forward_sum(&self, x: &Tensor, branch: &Tensor) -> Result<(Tensor, Tensor)> {
        let sum = (x + branch)?;
        let normalised = self.forward(&sum)?;
        Ok((sum, normalised))
    }
}

impl<M: Module> NormOfSum for M {}

pub(crate) trait LossOfLinear {
    fn cross_entropy(&self, x: &Tensor, labels: &Tensor, mask: Option<&Tensor>) -> Result<Tensor>;
}

impl LossOfLinear for Linear {
    fn cross_entropy(&self, x: &Tensor, labels: &Tensor, mask: Option<&Tensor>) -> Result<Tensor> {
        cross_entropy(&self.forward(x)?, labels, mask)
    }
}
