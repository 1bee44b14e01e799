//! The gradients that wait for an operation's backward pass.
//!
//! An inbox may also hold gradients of another pass: of one that failed, or of the outer pass
//! around a recomputation. candle does not say which pass is running, but two facts about it let us
//! tell:
//!
//! - It numbers its tensors in the order in which they are made.
//! - It makes a handle's empty gradient when a pass first reaches the handle, just after the first
//!   delivery to that inbox, and adding to an empty tensor gives the same tensor back.
//!
//! So a pass owns the last delivery before its handle's gradient was made, and all later ones.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::{LazyLock, Mutex};
use std::thread::{self, ThreadId};

use candle_core::{Context, DType, Device, Result, Tensor, bail};

use super::lock::lock;

/// A time, counted in the tensors that have been made.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment(usize);

impl Moment {
    pub(super) fn of_making(tensor: &Tensor) -> Self {
        let mut reader = IdReader(0);
        tensor.id().hash(&mut reader);
        Self(reader.0)
    }
}

/// Reads the number in a `TensorId`, which candle shows only to a hasher.
struct IdReader(usize);

impl Hasher for IdReader {
    fn write_usize(&mut self, number: usize) {
        self.0 = number;
    }

    fn write(&mut self, _: &[u8]) {}

    fn finish(&self) -> u64 {
        self.0 as u64
    }
}

/// Another release of candle might not do what this module relies on. That must not go unnoticed.
static IS_CANDLE_AS_EXPECTED: LazyLock<bool> = LazyLock::new(|| {
    let probe = || {
        let earlier = Tensor::zeros(0, DType::F32, &Device::Cpu)?;
        let later = earlier.zeros_like()?;
        let is_same = earlier.add(&later)?.detach().id() == earlier.id();
        Result::Ok(is_same && Moment::of_making(&earlier) < Moment::of_making(&later))
    };
    probe().unwrap_or(false)
});

/// A part of one output's gradient, from one use of that output.
pub(super) struct Delivery {
    pub(super) moment: Moment,
    pub(super) output: usize,
    pub(super) gradient: Tensor,
}

/// Passes on other threads may go through the same operation, so each thread has its own list.
#[derive(Default)]
pub(super) struct Inbox(Mutex<HashMap<ThreadId, Vec<Delivery>>>);

impl Inbox {
    pub(super) fn deliver(&self, delivery: Delivery) {
        lock(&self.0).entry(thread::current().id()).or_default().push(delivery);
    }

    /// The deliveries of the pass that made `handle_gradient`.
    pub(super) fn take(&self, handle_gradient: &Tensor) -> Result<Vec<Delivery>> {
        if !*IS_CANDLE_AS_EXPECTED {
            bail!("tallow-ops cannot take gradients with this release of candle; use 0.11.1");
        }
        let reached = Moment::of_making(handle_gradient);
        let mut by_thread = lock(&self.0);
        let deliveries = by_thread.entry(thread::current().id()).or_default();
        let before_reached = deliveries.iter().rfind(|delivery| delivery.moment < reached);
        let first_moment = before_reached.context("a gradient is missing")?.moment;
        // A link that uses this operation twice delivers twice at one moment.
        let start = deliveries.partition_point(|delivery| delivery.moment < first_moment);
        Ok(deliveries.split_off(start))
    }
}
