//! The order of a mix: a schedule of sources, each of which goes through an order of its own.

use std::sync::Arc;

use super::epoch::{Arrangement, EpochOrder, Span};
use super::recent::Recent;
use super::schedule::Schedule;
use crate::{Fingerprint, Rng};

#[derive(Debug)]
pub(super) struct Member {
    pub(super) weight: u64,
    /// Of its samples, among those of all the sources.
    pub(super) first_index: u64,
    pub(super) samples: u64,
    pub(super) arrangement: Arc<dyn Arrangement>,
}

#[derive(Debug)]
pub(super) struct Mixture {
    members: Vec<Member>,
    schedule: Schedule,
}

/// A source that runs out begins another pass, in another order.
#[derive(Clone, Copy)]
struct Draw {
    source: usize,
    pass: u64,
    place: u64,
}

impl Mixture {
    pub(super) fn new(places: u64, members: Vec<Member>) -> Self {
        let schedule = Schedule::new(members.iter().map(|member| member.weight).collect(), places);
        Self { members, schedule }
    }

    fn draw(&self, place: u64) -> Draw {
        let (source, drawn) = self.schedule.at(place);
        let samples = self.members[source].samples;
        Draw { source, pass: drawn / samples, place: drawn % samples }
    }

    /// A source's span, in the indices and places of the whole.
    fn lifted(&self, span: Span, Draw { source, pass, .. }: Draw) -> Span {
        let Member { first_index, samples, .. } = self.members[source];
        let place = |own: u64| self.schedule.place_after(source, pass * samples + own.min(samples));
        Span {
            samples: first_index + span.samples.start..first_index + span.samples.end,
            lane: Fingerprint::new().numbers([source as u64, pass, span.lane]).finish(),
            until: place(span.until),
            lane_until: place(span.lane_until),
            is_seekable: span.is_seekable,
        }
    }
}

impl Arrangement for Mixture {
    fn epoch(self: Arc<Self>, rng: Option<Rng>) -> Arc<dyn EpochOrder> {
        let passes = self.members.iter().map(|_| Recent::new()).collect();
        Arc::new(Mixed { mixture: self, rng, passes })
    }

    fn fingerprint(&self) -> Option<u64> {
        let numbers = |member: &Member| {
            [
                member.weight,
                member.first_index,
                member.samples,
                member.arrangement.fingerprint().unwrap_or(0),
            ]
        };
        Some(Fingerprint::new().numbers(self.members.iter().flat_map(numbers)).finish())
    }

    fn stream_of(&self, place: u64) -> Option<u64> {
        let draw = self.draw(place);
        self.members[draw.source].arrangement.stream_of(draw.place)
    }
}

#[derive(Debug)]
struct Mixed {
    mixture: Arc<Mixture>,
    rng: Option<Rng>,
    /// For each source.
    passes: Vec<Recent<dyn EpochOrder>>,
}

impl Mixed {
    fn order(&self, Draw { source, pass, .. }: Draw) -> Arc<dyn EpochOrder> {
        self.passes[source].get(pass, || {
            let rng = self.rng.as_ref().map(|rng| rng.fork(source as u64).fork(pass));
            Arc::clone(&self.mixture.members[source].arrangement).epoch(rng)
        })
    }
}

impl EpochOrder for Mixed {
    fn at(&self, place: u64) -> (u64, Option<Span>) {
        let draw = self.mixture.draw(place);
        let (index, span) = self.order(draw).at(draw.place);
        let index = self.mixture.members[draw.source].first_index + index;
        (index, span.map(|span| self.mixture.lifted(span, draw)))
    }

    fn ahead(&self, place: u64) -> Option<Span> {
        let draw = self.mixture.draw(place);
        self.order(draw).ahead(draw.place).map(|span| self.mixture.lifted(span, draw))
    }
}
