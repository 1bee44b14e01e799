//! Which samples a subset has.

use crate::layout::partition_point;
use crate::{Fingerprint, Rng};

pub(super) enum Picks {
    Listed(Vec<u64>),
    /// The sample that is drawn from each stratum.
    Drawn(Strata),
    /// All the others.
    Left(Strata),
}

/// Equal stretches of the samples, from each of which one is drawn. A split made so takes no
/// memory, keeps the stored order, and takes its share of every part of sorted data.
#[derive(Clone, Copy)]
pub(super) struct Strata {
    pub(super) samples: u64,
    pub(super) count: u64,
    pub(super) seed: u64,
}

impl Strata {
    fn start(self, stratum: u64) -> u64 {
        (u128::from(stratum) * u128::from(self.samples) / u128::from(self.count)) as u64
    }

    fn drawn(self, stratum: u64) -> u64 {
        let length = self.start(stratum + 1) - self.start(stratum);
        self.start(stratum)
            + Rng::new(&[self.seed]).named("split").fork(stratum).below(length as usize) as u64
    }

    fn left(self, index: u64) -> u64 {
        index + partition_point(0..self.count, |stratum| self.drawn(stratum) - stratum <= index)
    }
}

impl Picks {
    pub(super) fn len(&self) -> u64 {
        match self {
            Self::Listed(indices) => indices.len() as u64,
            Self::Drawn(strata) => strata.count,
            Self::Left(strata) => strata.samples - strata.count,
        }
    }

    /// The inner source's index of one of the subset's.
    pub(super) fn at(&self, index: u64) -> u64 {
        match self {
            Self::Listed(indices) => indices[index as usize],
            Self::Drawn(strata) => strata.drawn(index),
            Self::Left(strata) => strata.left(index),
        }
    }

    pub(super) fn is_rising(&self) -> bool {
        if let Self::Listed(indices) = self { indices.is_sorted() } else { true }
    }

    pub(super) fn fingerprint(&self) -> Fingerprint {
        let start = Fingerprint::new();
        match self {
            Self::Listed(indices) => start.text("listed").numbers(indices.iter().copied()),
            Self::Drawn(strata) => {
                start.text("drawn").numbers([strata.samples, strata.count, strata.seed])
            }
            Self::Left(strata) => {
                start.text("left").numbers([strata.samples, strata.count, strata.seed])
            }
        }
    }
}
