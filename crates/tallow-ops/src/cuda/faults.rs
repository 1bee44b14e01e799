//! How a kernel tells the host of a bad index, with no assert and no wait.

use candle_core::{DType, Device, Result, Tensor, bail};
use tallow_cuda::{Argument, Gpu, Mailbox};

use crate::indices::Role;

pub(super) struct Faults {
    /// A `u32` on the device that is 1 from a fault until its error has been given.
    pub(super) has_fault: Tensor,
    /// Holds `Report` of indices.cu.
    mailbox: Box<dyn Mailbox>,
}

impl Faults {
    pub(super) fn new(gpu: &dyn Gpu, device: &Device) -> Result<Self> {
        let has_fault = Tensor::zeros(1, DType::U32, device)?;
        // Another thread may use it on a stream of its own.
        device.synchronize()?;
        Ok(Self { has_fault, mailbox: gpu.mailbox()? })
    }

    /// What a report calls a role. 0 stands for no report.
    pub(super) fn code_of(role: Role) -> usize {
        role as usize + 1
    }

    pub(super) fn report_address(&self) -> Argument<'_> {
        Argument::Integer(self.mailbox.address() as i64)
    }

    /// Gives the error of a report that has arrived, once. Only then does it wait for the device.
    pub(super) fn check(&self) -> Result<()> {
        let [code, ..] = self.mailbox.read();
        let Some(role) = Role::ALL.into_iter().find(|&role| Self::code_of(role) as u64 == code)
        else {
            return Ok(());
        };
        self.has_fault.device().synchronize()?;
        let [_, count, position, index] = self.mailbox.read();
        self.mailbox.clear();
        self.has_fault.zero_set()?;
        bail!(
            "{} (the GPU found this in an earlier call, and has moved no weight since)",
            role.out_of_range(count as usize, position as usize, index as i64)
        )
    }
}
