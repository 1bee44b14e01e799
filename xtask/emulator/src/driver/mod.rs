//! The state behind the libraries' calls, under one lock.
//!
//! Work is done before its call returns. What a card would do later is modelled by keeping account
//! of order: `order` fails work that nothing orders after the work it depends on, and `pinned` holds
//! back what the device writes to the host. Only a sum over ranks really ends later.

mod allocations;
mod backing;
mod modules;
mod order;
mod pinned;
mod pool;
mod work;

use std::cell::Cell;
use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};

use self::allocations::Allocations;
pub(crate) use self::allocations::{Allocation, Memory};
use self::modules::Modules;
use self::order::Streams;
pub(crate) use self::order::{Clock, Event, Stamp, StreamId};
use self::pinned::PinnedMemory;
pub(crate) use self::pool::Pool;
pub(crate) use self::work::Work;
use crate::counts::{self, Count};
use crate::error::{Error, Result, fail};
use crate::settings::SETTINGS;

/// What a program holds in place of a stream, an event, a module and so on.
pub(crate) type Handle = usize;

#[derive(Default)]
pub(crate) struct Driver {
    /// There are none before `cuInit`.
    pub devices: Vec<Device>,
    pub streams: Streams,
    pub events: HashMap<Handle, Event>,
    pub allocations: Allocations,
    pub pinned: PinnedMemory,
    pub modules: Modules,
    /// The sums over ranks that have not ended.
    pub unfinished: Vec<Stamp>,
    last_handle: Handle,
}

/// A device, with its primary context.
#[derive(Default)]
pub(crate) struct Device {
    pub pool: Pool,
    pub context_users: usize,
    /// As on a card, every call gives this until the context has been let go.
    pub fault: Option<Error>,
}

impl Device {
    pub fn check_sound(&self) -> Result<()> {
        self.fault.clone().map_or(Ok(()), Err)
    }
}

static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(Mutex::default);
static SUM_ENDED: Condvar = Condvar::new();

thread_local! {
    /// The device whose context is current.
    pub(crate) static CURRENT: Cell<Option<usize>> = const { Cell::new(None) };
}

pub(crate) struct Locked(MutexGuard<'static, Driver>);

pub(crate) fn lock() -> Locked {
    Locked(DRIVER.lock().unwrap_or_else(PoisonError::into_inner))
}

impl Locked {
    /// Lets go of the lock for as long as a sum that comes before this clock has not ended.
    fn reach(self, clock: &Clock) -> Self {
        let guard = SUM_ENDED.wait_while(self.0, |driver| !driver.has_reached(clock));
        Self(guard.unwrap_or_else(PoisonError::into_inner))
    }

    /// The host waits for all that comes before this clock.
    pub fn wait(self, clock: &Clock) -> Self {
        counts::add(Count::Waits, 1);
        let mut driver = self.reach(clock);
        driver.observe(clock);
        for device in &mut driver.devices {
            device.pool.trim_to(device.pool.release_threshold);
        }
        driver
    }

    /// Waits until the stream can take work that reads or writes memory.
    pub fn await_turn(self, stream: StreamId) -> Self {
        if self.unfinished.is_empty() {
            return self;
        }
        let clock = self.streams.clock(stream);
        self.reach(&clock)
    }
}

impl Deref for Locked {
    type Target = Driver;

    fn deref(&self) -> &Driver {
        &self.0
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut Driver {
        &mut self.0
    }
}

impl Driver {
    pub fn initialise(&mut self) -> Result<()> {
        if SETTINGS.devices == 0 {
            fail!(NoDevice, "there is no device");
        }
        self.devices.resize_with(SETTINGS.devices, Device::default);
        Ok(())
    }

    pub fn device_count(&self) -> Result<usize> {
        if self.devices.is_empty() {
            fail!(NotInitialized, "cuInit has not succeeded");
        }
        Ok(self.devices.len())
    }

    pub fn device_number(&self, ordinal: i32) -> Result<usize> {
        match usize::try_from(ordinal) {
            Ok(number) if number < self.device_count()? => Ok(number),
            _ => fail!(InvalidDevice, "there is no device {ordinal}"),
        }
    }

    /// The device of this thread's context, which must be sound.
    pub fn current_device(&self) -> Result<usize> {
        let Some(device) = CURRENT.get() else {
            fail!(InvalidContext, "this thread has no current context");
        };
        self.devices[device].check_sound()?;
        Ok(device)
    }

    /// The stream that a handle means on this thread.
    pub fn stream(&mut self, handle: Handle) -> Result<StreamId> {
        let device = self.current_device()?;
        self.streams.find(handle, device)
    }

    pub fn new_handle(&mut self) -> Handle {
        self.last_handle += 1;
        self.last_handle
    }

    pub fn has_reached(&self, clock: &Clock) -> bool {
        !self.unfinished.iter().any(|&sum| clock.covers(sum))
    }

    /// The host has learned that all that comes before this clock is done.
    pub fn observe(&mut self, clock: &Clock) {
        self.streams.host.join(clock);
        self.pinned.land(&self.streams.host);
    }

    pub fn end_sum(&mut self, sum: Stamp) {
        self.unfinished.retain(|&other| other != sum);
        SUM_ENDED.notify_all();
    }
}
