//! The full shuffle.

use std::sync::Arc;

use super::epoch::{Arrangement, EpochOrder, Span};
use crate::{Permutation, Rng};

#[derive(Debug)]
pub(crate) struct Full {
    pub(crate) samples: u64,
}

impl Arrangement for Full {
    fn epoch(self: Arc<Self>, rng: Option<Rng>) -> Arc<dyn EpochOrder> {
        Arc::new(Permuted(rng.map(|rng| Permutation::new(self.samples, rng))))
    }

    fn fingerprint(&self) -> Option<u64> {
        None
    }
}

#[derive(Debug)]
struct Permuted(Option<Permutation>);

impl EpochOrder for Permuted {
    fn at(&self, place: u64) -> (u64, Option<Span>) {
        (self.0.as_ref().map_or(place, |order| order.at(place)), None)
    }
}
