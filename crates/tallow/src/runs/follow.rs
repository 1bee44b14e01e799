use std::time::{Duration, Instant};

use anyhow::Result;
use tallow_runs::{RunInfo, RunStatus};

const FOLLOW_EVERY: Duration = Duration::from_secs(1);

/// The pause is at least this many times as long as the last reading took, so that a long journal
/// is read less often.
const PAUSE_FACTOR: u32 = 5;

/// Calls `look` now, and then whenever a journal has grown, until none of the runs is running.
pub(super) fn follow(
    runs: &[RunInfo],
    mut look: impl FnMut(&[RunInfo]) -> Result<()>,
) -> Result<()> {
    let mut seen = Vec::new();
    loop {
        let start = Instant::now();
        let runs: Vec<_> = runs.iter().map(|run| RunInfo::read(&run.folder)).collect();
        let runs = runs.into_iter().collect::<Result<Vec<_>, _>>()?;
        let state_of = |run: &RunInfo| Ok((run.status, run.entries()?.journal_bytes()));
        let states = runs.iter().map(state_of).collect::<Result<Vec<_>>>()?;
        if states != seen {
            look(&runs)?;
        }
        if runs.iter().all(|run| run.status != RunStatus::Running) {
            return Ok(());
        }
        seen = states;
        std::thread::sleep(FOLLOW_EVERY.max(start.elapsed() * PAUSE_FACTOR));
    }
}
