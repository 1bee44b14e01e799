use crate::{Check, Report, Suite};

/// What happens while the suites run.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A check begins. This is the report to leave if the process does not live to see it end: its
    /// last failure is that check, and the later ones are skipped. Only rank 0 gets it.
    Began(&'a Report),
    /// A check has come further.
    Progress(Progress),
    /// A check has ended, or is skipped. Only rank 0 gets it.
    Ended(&'a Check),
    /// The device is Tallow's emulator of a GPU. It comes before any check has ended, and only
    /// rank 0 gets it.
    Emulated,
}

/// How far a check has come, for a progress bar.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The suite that is running.
    pub suite: Suite,
    /// The check that is running.
    pub check: &'static str,
    /// Steps done.
    pub done: u64,
    /// Steps in all, or 0 if they are not known yet.
    pub total: u64,
}
