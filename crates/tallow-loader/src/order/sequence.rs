//! The orders of files that take turns, as tf.data interleaves them.

use std::ops::Range;
use std::sync::Arc;

use super::epoch::{Arrangement, EpochOrder, Span};
use super::interleave::Interleave;
use super::windows::Windows;
use crate::rng::Draw;
use crate::{Permutation, Rng};

/// The full shuffle of interleaved files. Unshuffled, it is the interleave itself.
#[derive(Debug)]
pub(super) struct Interleaved {
    interleave: Arc<Interleave>,
    samples: u64,
}

impl Interleaved {
    pub(super) fn new(files: &[Range<u64>], samples: u64) -> Self {
        let interleave = Interleave::new(files.iter().cloned().enumerate(), Interleave::CYCLE);
        Self { interleave: Arc::new(interleave), samples }
    }
}

impl Arrangement for Interleaved {
    fn epoch(self: Arc<Self>, rng: Option<Rng>) -> Arc<dyn EpochOrder> {
        Arc::new(PermutedInterleave {
            interleave: Arc::clone(&self.interleave),
            permutation: rng.map(|rng| Permutation::new(self.samples, rng)),
        })
    }

    fn fingerprint(&self) -> Option<u64> {
        None
    }
}

#[derive(Debug)]
struct PermutedInterleave {
    interleave: Arc<Interleave>,
    permutation: Option<Permutation>,
}

impl EpochOrder for PermutedInterleave {
    fn at(&self, place: u64) -> (u64, Option<Span>) {
        let position = self.permutation.as_ref().map_or(place, |order| order.at(place));
        let (_file, index) = self.interleave.at(position);
        (index, None)
    }
}

/// The sequential order: files are shuffled, 16 take turns, and samples are permuted within windows.
///
/// Every rank reads every sample, and a window's memory depends on the samples' sizes. The block
/// order has neither fault.
#[derive(Debug)]
pub(super) struct Sequential {
    /// The indices of each file's samples.
    pub(super) files: Arc<[Range<u64>]>,
    pub(super) window_samples: u64,
}

impl Arrangement for Sequential {
    fn epoch(self: Arc<Self>, rng: Option<Rng>) -> Arc<dyn EpochOrder> {
        Arc::new(Windows::new(Arc::clone(&self.files), self.window_samples, rng))
    }

    /// Stored cursors have the window in the dataset's fingerprint.
    fn fingerprint(&self) -> Option<u64> {
        None
    }

    fn draw(&self) -> Draw {
        Draw::Dataset
    }
}
