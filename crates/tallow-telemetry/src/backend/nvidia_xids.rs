//! Xid errors, which the driver tells only to those who listen as they happen.

use std::collections::BTreeMap;
use std::sync::Arc;

use nvml_wrapper::bitmasks::event::EventTypes;
use nvml_wrapper::enums::event::XidError;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{EventSet, Nvml};

use crate::Health;
use crate::probe::{Outcome, patch};

/// A failing card can send them without end.
const MOST_IN_A_READING: usize = 1000;
/// NVML's number for an Xid that it cannot tell.
const UNKNOWN: u64 = 999;

self_cell::self_cell! {
    struct Listener {
        owner: Arc<Nvml>,
        #[covariant]
        dependent: EventSet,
    }
}

/// Listens for one card's Xid errors.
pub(super) struct Xids {
    nvml: Arc<Nvml>,
    index: u32,
    listener: Option<Listener>,
    is_unsupported: bool,
    counts: BTreeMap<u64, u64>,
    last: Option<u64>,
}

impl Xids {
    pub(super) fn new(nvml: Arc<Nvml>, index: u32) -> Self {
        Self {
            nvml,
            index,
            listener: None,
            is_unsupported: false,
            counts: BTreeMap::new(),
            last: None,
        }
    }

    /// It never fails, so that the Xid which took a card away is still shown.
    pub(super) fn read(&mut self) -> Outcome {
        if self.listener.is_none() && !self.is_unsupported {
            let listener = self.listen();
            self.is_unsupported = matches!(listener, Err(NvmlError::NotSupported));
            self.listener = listener.ok();
        }
        let Some(listener) = &self.listener else { return patch(|_| {}) };
        let events = std::iter::from_fn(|| listener.borrow_dependent().wait(0).ok());
        for xid in events.take(MOST_IN_A_READING).filter_map(|event| event.event_data) {
            let number = if let XidError::Value(number) = xid { number } else { UNKNOWN };
            *self.counts.entry(number).or_default() += 1;
            self.last = Some(number);
        }
        let counts = self.counts.clone();
        let last = self.last;
        patch(move |device| {
            let health = device.health.get_or_insert_with(Health::empty);
            health.xids = Some(counts.clone());
            health.last_xid = last;
        })
    }

    fn listen(&self) -> Result<Listener, NvmlError> {
        Listener::try_new(Arc::clone(&self.nvml), |nvml| {
            let card = nvml.device_by_index(self.index)?;
            let events =
                card.register_events(EventTypes::CRITICAL_XID_ERROR, nvml.create_event_set()?);
            events.map_err(|failure| failure.error)
        })
    }
}
