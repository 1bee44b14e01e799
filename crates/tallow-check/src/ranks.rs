//! Keeps several ranks in step through checks that any one of them may fail.
//!
//! Before each exchange, and at the end of each check, every rank says whether it is still well.
//! So a rank that fails always meets the others in a vote, and all leave the check together.

use std::cell::Cell;

use anyhow::{Result, bail};
use candle_core::{Device, Tensor};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tallow_train::Group;

#[derive(Debug, thiserror::Error)]
#[error("it failed on another rank, which gives the cause on standard error")]
pub(crate) struct FailedElsewhere;

#[derive(Clone, Copy, PartialEq)]
enum State {
    InStep,
    /// All ranks have heard of a failure in this check.
    Outvoted,
    /// An exchange failed on this rank alone, and the others may still be in it.
    Lost,
}

pub(crate) struct Ranks {
    pub(crate) group: Group,
    state: Cell<State>,
}

impl Ranks {
    pub(crate) fn new(group: Group) -> Self {
        Self { group, state: Cell::new(State::InStep) }
    }

    pub(crate) fn count(&self) -> usize {
        self.group.shard().world_size()
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.state.get() == State::Lost
    }

    /// Calls `exchange`, unless a rank has failed.
    pub(crate) fn together<T>(
        &self,
        exchange: impl FnOnce(&Group) -> Result<T, tallow_train::Error>,
    ) -> Result<T> {
        if self.count() == 1 {
            return Ok(exchange(&self.group)?);
        }
        self.vote(false)?;
        self.state.set(State::Lost);
        let outcome = exchange(&self.group);
        if matches!(outcome, Ok(_) | Err(tallow_train::Error::Disagreement { .. })) {
            self.state.set(State::InStep);
        }
        Ok(outcome?)
    }

    /// Every rank's value, in rank order, unless a rank has failed.
    pub(crate) fn gather<T: Serialize + DeserializeOwned>(&self, own: &T) -> Result<Vec<T>> {
        let own = serde_json::to_vec(own)?;
        let texts = self.together(|group| gather_bytes(group, &own))?;
        Ok(texts.iter().map(|text| serde_json::from_slice(text)).collect::<Result<_, _>>()?)
    }

    /// Ends a check. It fails if the check has failed on any rank.
    pub(crate) fn conclude(&self, has_failed: bool) -> Result<()> {
        let outcome = self.vote(has_failed);
        if !self.is_lost() {
            self.state.set(State::InStep);
        }
        outcome
    }

    fn vote(&self, has_failed: bool) -> Result<()> {
        if self.state.get() == State::InStep {
            // The state stays `Lost` if the vote itself fails.
            self.state.set(State::Lost);
            let any_failed = self.group.any(has_failed)?;
            self.state.set(if any_failed { State::Outvoted } else { State::InStep });
        }
        if self.state.get() != State::InStep {
            bail!(FailedElsewhere);
        }
        Ok(())
    }
}

/// Gathers by summing: each rank adds its bytes at its own offset, and zeros elsewhere.
fn gather_bytes(group: &Group, own: &[u8]) -> Result<Vec<Vec<u8>>, tallow_train::Error> {
    let sum = |numbers: Vec<f64>| -> Result<Vec<f64>, tallow_train::Error> {
        Ok(group.sum(&Tensor::new(numbers, &Device::Cpu)?)?.to_vec1()?)
    };
    let rank = group.shard().rank();
    let mut lengths = vec![0.0; group.shard().world_size()];
    lengths[rank] = own.len() as f64;
    let lengths = sum(lengths)?;

    let mut slots: Vec<_> = lengths.iter().map(|&length| vec![0.0; length as usize]).collect();
    slots[rank] = own.iter().map(|&byte| byte.into()).collect();
    let mut bytes = sum(slots.concat())?.into_iter().map(|byte| byte as u8);
    Ok(slots.iter().map(|slot| bytes.by_ref().take(slot.len()).collect()).collect())
}
