use crate::{Error, Group, Termination};

/// When a loop saves: every so many steps, and once more when it is [told to stop](Termination).
#[derive(Debug)]
pub struct SaveTimes<'a> {
    every_steps: u64,
    group: &'a Group,
    termination: Termination,
    is_stopping: bool,
}

impl<'a> SaveTimes<'a> {
    /// Starts watching for SIGTERM and SIGUSR1. With 0 steps, only a signal makes a save due.
    pub fn every(steps: u64, group: &'a Group) -> Result<Self, Error> {
        let termination = Termination::watch()?;
        Ok(Self { every_steps: steps, group, termination, is_stopping: false })
    }

    /// Whether to save after this step. Every rank must ask at every step, and all get the same answer.
    pub fn is_due(&mut self, step: u64) -> Result<bool, Error> {
        self.is_stopping = self.termination.is_requested(self.group)?;
        Ok(self.is_stopping || step.is_multiple_of(self.every_steps))
    }

    /// Whether a signal has made the last save due, so that the loop is to end after it.
    pub fn is_stopping(&self) -> bool {
        self.is_stopping
    }
}
