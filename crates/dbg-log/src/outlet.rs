//! From a window's values to the points that a sink is given.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

#[cfg(feature = "candle")]
use crate::accumulator::Accumulator;
use crate::state::Shared;
use crate::{Point, Sink};

pub(crate) struct Outlet {
    pub(crate) sink: Box<dyn Sink>,
    /// The last report. The next mostly has the same keys, and is written over it.
    points: Vec<Point>,
}

pub(crate) fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

impl Outlet {
    pub(crate) fn new(sink: impl Sink) -> Self {
        Self { sink: Box::new(sink), points: Vec::new() }
    }

    pub(crate) fn report(&mut self, shared: &Shared, step: Option<u64>) {
        let timestamp_ms = now_ms();
        let mut count = 0;
        #[cfg(feature = "candle")]
        let mut unfinished = Vec::new();
        let mut state = shared.lock();
        state.close_step(step);
        state.drain_window(|key, step, values| {
            let value = values.result();
            match self.points.get_mut(count) {
                Some(point) if Arc::ptr_eq(&point.key, key) => {
                    point.step = step;
                    point.value = value;
                    point.timestamp_ms = timestamp_ms;
                }
                _ => {
                    self.points.truncate(count);
                    self.points.push(Point { key: Arc::clone(key), step, value, timestamp_ms });
                }
            }
            #[cfg(feature = "candle")]
            if !values.on_devices.is_empty() {
                let taken = std::mem::replace(values, Accumulator::new(values.reduce));
                unfinished.push((count, taken));
            }
            count += 1;
        });
        drop(state);
        self.points.truncate(count);
        #[cfg(feature = "candle")]
        self.fetch_tensors(unfinished, shared);
        if !self.points.is_empty() {
            self.sink.points(&self.points);
        }
    }

    /// Completes the points that have values on a device. `unfinished` holds each one's index in
    /// `points`. This waits for the device, so the state must not be locked.
    #[cfg(feature = "candle")]
    fn fetch_tensors(&mut self, mut unfinished: Vec<(usize, Accumulator)>, shared: &Shared) {
        let mut scalars = Vec::new();
        let mut causes = vec![None; unfinished.len()];
        for (number, (_, values)) in unfinished.iter_mut().enumerate() {
            scalars.extend(values.on_devices.drain(..).map(|scalar| (number, scalar)));
        }
        crate::tensor::fetch(scalars, |number, value| match value {
            Ok(value) => unfinished[number].1.merge(value),
            Err(cause) => causes[number] = Some(cause),
        });
        for ((index, values), cause) in unfinished.into_iter().zip(causes).rev() {
            self.points[index].value = values.result();
            if let Some(cause) = cause {
                let key = self.points.remove(index).key.to_string();
                shared.lock().fail(crate::Failure { key, cause });
            }
        }
    }
}
