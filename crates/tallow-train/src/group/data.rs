//! Ranks that average their gradients must share out the same data in the same order.

use tallow_loader::fingerprints_in_use;

use super::Group;
use crate::Error;

/// How many of rank 0's iterators are compared.
const MOST_ITERATORS: usize = 16;

impl Group {
    /// Fails on every rank unless one of rank 0's iterators has a fingerprint that all other ranks
    /// have too. A rank may have further iterators, such as one for samples to look at, or none at
    /// all, if its data come from elsewhere.
    pub(super) fn agree_on_data(&self) -> Result<(), Error> {
        // An `f64` holds 52 bits exactly. The low bit is set, so that 0 means none.
        let as_number = |fingerprint: u64| (fingerprint >> 12 | 1) as f64;
        let own = Vec::from_iter(fingerprints_in_use(self.shard()).into_iter().map(as_number));
        let mut offered = if self.is_first() { own.clone() } else { Vec::new() };
        offered.resize(MOST_ITERATORS, 0.0);
        let mut first_rank_fingerprints = self.sum_numbers(&offered)?;
        first_rank_fingerprints.retain(|&number| number != 0.0);
        if first_rank_fingerprints.is_empty() {
            return Ok(());
        }

        let lacks = |number: &f64| f64::from(!own.is_empty() && !own.contains(number));
        let ranks_lacking =
            self.sum_numbers(&Vec::from_iter(first_rank_fingerprints.iter().map(lacks)))?;
        if ranks_lacking.contains(&0.0) {
            return Ok(());
        }
        let what = "their data, or its seed or order; give every rank the same, and if two jobs \
                    have met, give each its own MASTER_PORT";
        Err(Error::Disagreement { what: what.into() })
    }
}
