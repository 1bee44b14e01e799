//! Keeps a seeded sample of each split while every record is read, and looks out for its copies.
//!
//! Two samples of large splits would rarely share a record even if one split were a copy of the
//! other. So each sampled record is compared with all that are read after it. The share that has a
//! later copy in its own split estimates the share that removing repeats would drop.
//!
//! Where rows are cut from a stream, a copy may begin anywhere in a row. There a row is known by a
//! window of its tokens, which begins at a place that the tokens themselves choose.

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use ndarray::ArrayView1;
use tallow_loader::{Permutation, Rng};
use tallow_tokens::{Split, TokenBatch};

use super::batch::real_numbers;

/// The size of the sample from each split.
const SAMPLED_RECORDS: u64 = 4096;
pub(super) const WINDOW: usize = 64;

/// A record by its split, and its number there.
pub(super) type Address = (Split, u64);

pub(super) struct Sampled {
    pub(super) address: Address,
    pub(super) hash: u64,
    /// Its one id, if it has no other.
    pub(super) constant: Option<u32>,
    pub(super) padding: Padding,
    /// A later record of its own split with the same tokens.
    pub(super) repeat: Option<Address>,
    /// A record with the same tokens in a split that was read later.
    pub(super) shared: Option<Address>,
}

/// Whether more than half of a row is padding, and of which kind.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Padding {
    Little,
    Masked,
    /// A run of this id at one of its ends, which no mask hides.
    Unmasked(u32),
}

pub(super) struct Survey {
    pub(super) sample: Vec<Sampled>,
    pub(super) top_id: u32,
    seed: u64,
    /// Whether a copy of the data would make the same rows. If not, a copy may begin anywhere in a
    /// row.
    is_aligned: bool,
    split: Split,
    /// The numbers of the current split's records that are sampled.
    chosen: HashSet<u64>,
    /// By hash, the positions in `sample` of records that may still get a copy.
    watched: HashMap<u64, Vec<usize>>,
}

impl Survey {
    pub(super) fn new(seed: u64, is_aligned: bool) -> Self {
        Self {
            sample: Vec::new(),
            top_id: 0,
            seed,
            is_aligned,
            split: Split::Train,
            chosen: HashSet::new(),
            watched: HashMap::new(),
        }
    }

    pub(super) fn begin(&mut self, split: Split, records: u64) {
        let order = Permutation::new(records, Rng::new(&[self.seed]).named("data"));
        self.split = split;
        self.chosen =
            (0..records.min(SAMPLED_RECORDS)).map(|position| order.at(position)).collect();
        self.watched.clear();
        for (position, sampled) in self.sample.iter().enumerate() {
            self.watched.entry(sampled.hash).or_default().push(position);
        }
    }

    pub(super) fn add(&mut self, batch: &TokenBatch) {
        self.top_id = batch.labels.fold(self.top_id, |top, &id| top.max(id));
        self.top_id = batch.inputs.column(0).fold(self.top_id, |top, &id| top.max(id));
        for (row, &number) in real_numbers(batch).iter().enumerate() {
            let first = batch.inputs[(row, 0)];
            let labels = batch.labels.row(row);
            let hashes = self.hashes(first, labels.as_slice().unwrap_or_default());
            let address = (self.split, number);
            for position in hashes.iter().flat_map(|hash| self.watched.remove(hash)).flatten() {
                let earlier = &mut self.sample[position];
                if earlier.address.0 == self.split {
                    earlier.repeat = Some(address);
                } else {
                    earlier.shared = Some(address);
                }
            }
            if self.chosen.contains(&number) {
                self.watched.insert(hashes[0], vec![self.sample.len()]);
                self.sample.push(Sampled {
                    address,
                    hash: hashes[0],
                    constant: labels.iter().all(|&id| id == first).then_some(first),
                    padding: padding(labels, batch.mask.as_ref().map(|mask| mask.row(row))),
                    repeat: None,
                    shared: None,
                });
            }
        }
    }

    /// The hashes that another row may have in common with this one. The first stands for the row.
    fn hashes(&self, first: u32, labels: &[u32]) -> Vec<u64> {
        let hasher = FixedState::default();
        let mut hashes = Vec::new();
        if !self.is_aligned && labels.len() >= 2 * WINDOW {
            let windows =
                labels.windows(WINDOW).filter(|window| begins_window(window[0], window[1]));
            hashes.extend(windows.map(|window| hasher.hash_one(window)));
        }
        hashes.push(hasher.hash_one((first, labels)));
        hashes
    }
}

/// True of one pair in 32, and of none within padding.
fn begins_window(id: u32, next: u32) -> bool {
    let mixed = (id.wrapping_mul(0x9e37_79b1) ^ next).wrapping_mul(0x85eb_ca6b);
    id != next && mixed >> 27 == 0
}

fn padding(labels: ArrayView1<'_, u32>, mask: Option<ArrayView1<'_, u8>>) -> Padding {
    /// A shorter run of one id may well be chance.
    const SHORTEST_RUN: usize = 4;

    let half = labels.len() / 2;
    if mask.is_some_and(|mask| mask.iter().filter(|&&counts| counts == 0).count() > half) {
        return Padding::Masked;
    }
    let labels = labels.to_vec();
    let mut runs = labels.chunk_by(|a, b| a == b);
    let mut ends = [runs.next(), runs.next_back()].into_iter().flatten();
    let long = ends.find(|run| run.len() > half && run.len() >= SHORTEST_RUN);
    long.map_or(Padding::Little, |run| Padding::Unmasked(run[0]))
}
