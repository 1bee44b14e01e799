//! What every order gives.

use std::fmt::Debug;
use std::ops::Range;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use crate::Rng;
use crate::rng::Draw;

/// An order for any epoch.
pub(crate) trait Arrangement: Debug + Send + Sync + RefUnwindSafe {
    /// With no generator, nothing is shuffled.
    fn epoch(self: Arc<Self>, rng: Option<Rng>) -> Arc<dyn EpochOrder>;

    /// Of what decides the order, beyond the seed and the number of samples.
    fn fingerprint(&self) -> Option<u64>;

    /// Which of an epoch's generators shuffles it.
    fn draw(&self) -> Draw {
        Draw::Order
    }

    /// The stream that a place belongs to, in an order that has streams.
    fn stream_of(&self, _place: u64) -> Option<u64> {
        None
    }
}

/// One epoch's order. Places are below the number of samples.
pub(crate) trait EpochOrder: Debug + Send + Sync + RefUnwindSafe {
    /// The sample's index, and the neighbours that are read with it.
    fn at(&self, place: u64) -> (u64, Option<Span>);

    /// Neighbours that later places need, and that whoever takes this place should read ahead.
    fn ahead(&self, _place: u64) -> Option<Span> {
        None
    }
}

/// Neighbouring samples that one window of the order takes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Span {
    pub(crate) samples: Range<u64>,
    /// Spans of one lane follow each other in one file, and share its reader.
    pub(crate) lane: u64,
    /// The places from which the span and its lane are no longer needed.
    pub(crate) until: u64,
    pub(crate) lane_until: u64,
    /// Whether one of its samples can be read alone.
    pub(crate) is_seekable: bool,
}
