//! Streams, and what is known to come before what.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use super::Handle;
use crate::error::{Result, fail};

/// The handles 0 and 1 are the legacy default stream.
const PER_THREAD_HANDLE: Handle = 2;
const FIRST_CREATED_HANDLE: Handle = 16;

pub(crate) type StreamId = usize;

/// One piece of work, by its place in its stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub stream: StreamId,
    time: u64,
}

/// For each stream, how much of its work is known to come earlier.
#[derive(Clone, Default)]
pub(crate) struct Clock(Vec<u64>);

impl Clock {
    pub fn covers(&self, stamp: Stamp) -> bool {
        self.0.get(stamp.stream).is_some_and(|&time| time >= stamp.time)
    }

    pub fn join(&mut self, other: &Clock) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        for (own, &other) in self.0.iter_mut().zip(&other.0) {
            *own = other.max(*own);
        }
    }

    fn tick(&mut self, stream: StreamId) -> Stamp {
        self.0.resize(self.0.len().max(stream + 1), 0);
        self.0[stream] += 1;
        Stamp { stream, time: self.0[stream] }
    }
}

#[derive(Default)]
pub(crate) struct Event {
    pub device: usize,
    pub clock: Clock,
    pub has_timing: bool,
    pub recorded_at: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// Its work comes after that of the device's blocking streams, and theirs after its own.
    Legacy,
    Blocking,
    NonBlocking,
}

struct Stream {
    device: usize,
    kind: Kind,
    clock: Clock,
    is_destroyed: bool,
}

#[derive(Default)]
pub(crate) struct Streams {
    streams: Vec<Stream>,
    /// By device, and by thread for those that are a thread's own.
    defaults: HashMap<(usize, Option<usize>), StreamId>,
    /// What some thread has waited for. How threads order each other cannot be seen from here, so
    /// one thread's wait counts for all.
    pub host: Clock,
}

impl Streams {
    pub fn create(&mut self, device: usize, is_blocking: bool) -> Handle {
        let kind = if is_blocking { Kind::Blocking } else { Kind::NonBlocking };
        FIRST_CREATED_HANDLE + self.add(device, kind)
    }

    fn add(&mut self, device: usize, kind: Kind) -> StreamId {
        self.streams.push(Stream { device, kind, clock: Clock::default(), is_destroyed: false });
        self.streams.len() - 1
    }

    pub fn destroy(&mut self, handle: Handle) -> Result<()> {
        let stream = self.created(handle)?;
        self.streams[stream].is_destroyed = true;
        Ok(())
    }

    fn created(&self, handle: Handle) -> Result<StreamId> {
        let id = handle.wrapping_sub(FIRST_CREATED_HANDLE);
        if self.streams.get(id).is_none_or(|stream| stream.is_destroyed) {
            fail!(InvalidHandle, "{handle:#x} is not a stream");
        }
        Ok(id)
    }

    /// The default streams are those of the device that is given.
    pub fn find(&mut self, handle: Handle, device: usize) -> Result<StreamId> {
        let (thread, kind) = match handle {
            ..PER_THREAD_HANDLE => (None, Kind::Legacy),
            PER_THREAD_HANDLE => (Some(thread_number()), Kind::Blocking),
            _ => return self.created(handle),
        };
        if let Some(&stream) = self.defaults.get(&(device, thread)) {
            return Ok(stream);
        }
        let stream = self.add(device, kind);
        self.defaults.insert((device, thread), stream);
        Ok(stream)
    }

    pub fn device(&self, stream: StreamId) -> usize {
        self.streams[stream].device
    }

    /// All that the stream's next work will come after.
    pub fn clock(&self, stream: StreamId) -> Clock {
        let Stream { device, kind, ref clock, .. } = self.streams[stream];
        let mut clock = clock.clone();
        clock.join(&self.host);
        let implied = match kind {
            Kind::Legacy => Kind::Blocking,
            Kind::Blocking => Kind::Legacy,
            Kind::NonBlocking => return clock,
        };
        for other in &self.streams {
            if other.device == device && other.kind == implied {
                clock.join(&other.clock);
            }
        }
        clock
    }

    /// All the work that the device has been given.
    pub fn device_clock(&self, device: usize) -> Clock {
        let mut clock = Clock::default();
        for stream in self.streams.iter().filter(|stream| stream.device == device) {
            clock.join(&stream.clock);
        }
        clock
    }

    pub fn order_after(&mut self, stream: StreamId, clock: &Clock) {
        self.streams[stream].clock.join(clock);
    }

    /// Adds a piece of work to a stream.
    pub fn advance(&mut self, stream: StreamId) -> Stamp {
        self.streams[stream].clock = self.clock(stream);
        self.streams[stream].clock.tick(stream)
    }

    /// Fails unless `now` comes after the earlier use.
    fn check(&self, now: &Use, earlier: &Use, verb: &str) -> Result<()> {
        let stream = now.stamp.stream;
        if !self.streams[stream].clock.covers(earlier.stamp) {
            fail!(
                IllegalState,
                "unordered streams: nothing orders {} on stream {stream} after {} on stream {}, \
                 which {verb} the same allocation",
                now.name,
                earlier.name,
                earlier.stamp.stream,
            );
        }
        Ok(())
    }
}

/// Unlike the standard library's id, this can still be had while the thread is ending.
fn thread_number() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local! {
        static NUMBER: usize = THREADS.fetch_add(1, Ordering::Relaxed);
    }
    NUMBER.with(|&number| number)
}

#[derive(Clone)]
pub(crate) struct Use {
    pub stamp: Stamp,
    pub name: Arc<str>,
}

/// An allocation's last write, and each stream's last read since then.
pub(crate) struct History {
    write: Use,
    reads: Vec<Use>,
}

impl History {
    pub fn new(allocation: Use) -> Self {
        Self { write: allocation, reads: Vec::new() }
    }

    pub fn add(&mut self, now: &Use, is_write: bool, streams: &Streams) -> Result<()> {
        streams.check(now, &self.write, "wrote")?;
        if is_write {
            for read in &self.reads {
                streams.check(now, read, "read")?;
            }
            *self = Self::new(now.clone());
        } else {
            self.reads.retain(|read| read.stamp.stream != now.stamp.stream);
            self.reads.push(now.clone());
        }
        Ok(())
    }
}
