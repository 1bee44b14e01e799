//! The unit of polling. Each probe has a thread, so one that hangs delays no other.

use std::ops::Range;
use std::time::Duration;

use crate::{Device, Host};

/// Writes one reading into a snapshot that is being put together.
pub(crate) type Patch = Box<dyn Fn(&mut Host, &mut [Device]) + Send>;

/// `None` means that there is nothing new, as after the first of the two readings that a rate takes.
pub(crate) type Outcome = Result<Option<Patch>, String>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// What never changes. It is asked for until it is known, and then kept.
    Identity,
    /// The readings that tell whether a device is alive, and how old its figures are.
    Main,
    /// Further readings, which may take this much longer than an interval.
    Extra(Duration),
    /// A device's errors. Asking can hold up other callers of the driver, so it rests between two readings.
    Health,
}

impl Role {
    const LONGEST_REST: Duration = Duration::from_secs(2);

    /// How much longer than an interval it may be between two readings.
    pub(crate) fn slack(self) -> Duration {
        match self {
            Self::Identity | Self::Main => Duration::ZERO,
            Self::Extra(slack) => slack,
            Self::Health => Self::LONGEST_REST + Duration::from_secs(1),
        }
    }

    /// The least pause after a reading that `took` this long.
    pub(crate) fn rest_after(self, took: Duration) -> Duration {
        if self == Self::Health { (took * 9).min(Self::LONGEST_REST) } else { Duration::ZERO }
    }
}

pub(crate) struct Probe {
    pub(crate) role: Role,
    /// Which of its back end's devices its patches are given.
    pub(crate) devices: Range<usize>,
    /// Its name in the description of a problem.
    pub(crate) name: String,
    pub(crate) read: Box<dyn FnMut() -> Outcome + Send>,
}

impl Probe {
    pub(crate) fn new(
        role: Role,
        devices: Range<usize>,
        name: impl Into<String>,
        read: impl FnMut() -> Outcome + Send + 'static,
    ) -> Self {
        Self { role, devices, name: name.into(), read: Box::new(read) }
    }
}

/// A patch of each of the probe's devices.
pub(crate) fn patch(write: impl Fn(&mut Device) + Send + 'static) -> Outcome {
    Ok(Some(Box::new(move |_, devices| devices.iter_mut().for_each(&write))))
}

/// What a back end has found.
#[derive(Default)]
pub(crate) struct Found {
    /// The devices, with what is known of them without asking a driver.
    pub(crate) devices: Vec<Device>,
    pub(crate) probes: Vec<Probe>,
}

impl Found {
    /// Adds a device, and gives the range for its probes.
    pub(crate) fn add(&mut self, device: Device) -> Range<usize> {
        self.devices.push(device);
        self.devices.len() - 1..self.devices.len()
    }
}
