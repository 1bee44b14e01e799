//! How a kernel tells the host of a bad index, with no assert and no wait.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use candle_core::{DType, Device, Result, Tensor, bail};
use tallow_cuda::{Argument, Gpu, Mailbox};

use crate::index_role::Role;

pub(super) struct Faults {
    /// A `u32` on the device that is 1 from a fault until its error has been given.
    pub(super) has_fault: Tensor,
    /// Holds `Report` of indices.cu.
    mailbox: Box<dyn Mailbox>,
    threads: Mutex<Threads>,
}

/// Each thread that has had indices checked, with any error that it has yet to be given. A report
/// does not say which thread caused it, and it has stopped every thread's optimizer, so every
/// thread gets the error.
pub(super) type Threads = HashMap<ThreadId, Option<String>>;

impl Faults {
    pub(super) fn new(gpu: &dyn Gpu, device: &Device) -> Result<Self> {
        let has_fault = Tensor::zeros(1, DType::U32, device)?;
        // Another thread may use it on a stream of its own.
        device.synchronize()?;
        Ok(Self { has_fault, mailbox: gpu.mailbox()?, threads: Mutex::default() })
    }

    /// The number that stands for a role in a report. 0 stands for no report.
    pub(super) fn code_of(role: Role) -> usize {
        role as usize + 1
    }

    /// For a kernel that this thread is about to launch.
    pub(super) fn report_address(&self) -> Argument<'_> {
        self.lock().entry(thread::current().id()).or_default();
        Argument::Integer(self.mailbox.address() as i64)
    }

    /// Gives each thread the error of a report that has arrived, once. Only then does it wait for
    /// the device.
    pub(super) fn check(&self) -> Result<()> {
        self.check_and_hold().map(drop)
    }

    /// As [`check`](Self::check). Until the guard is dropped, no other thread clears `has_fault`.
    pub(super) fn check_and_hold(&self) -> Result<MutexGuard<'_, Threads>> {
        let mut threads = self.lock();
        let own = thread::current().id();
        if let Some(message) = self.take_report()? {
            threads.entry(own).or_default();
            for untold in threads.values_mut() {
                *untold = Some(message.clone());
            }
        }
        match threads.get_mut(&own).and_then(Option::take) {
            Some(message) => bail!(
                "{message} (the GPU found this in an earlier call, whose results hold NaN; \
                 `FusedAdamW` has skipped this device's steps since)"
            ),
            None => Ok(threads),
        }
    }

    fn take_report(&self) -> Result<Option<String>> {
        let [code, ..] = self.mailbox.read();
        let Some(role) = Role::ALL.into_iter().find(|&role| Self::code_of(role) as u64 == code)
        else {
            return Ok(None);
        };
        self.has_fault.device().synchronize()?;
        let [_, count, position, index] = self.mailbox.read();
        self.mailbox.clear();
        self.has_fault.zero_set()?;
        Ok(Some(role.out_of_range(count as usize, position as usize, index as i64)))
    }

    fn lock(&self) -> MutexGuard<'_, Threads> {
        self.threads.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
