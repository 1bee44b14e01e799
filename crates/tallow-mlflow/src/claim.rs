//! Finds a journal's run on the server, or makes it. Copies of one journal that are sent at once,
//! from machines that share no lock, agree on one run.
//!
//! The server cannot create a run only if there is none. So a sender creates one, looks again, and
//! marks it as chosen only if it sees no other sender's. Of two that see each other, the one with the
//! higher id deletes its own. A later sender always sees an earlier one's run, so one is chosen.

use std::time::{Duration, Instant};

use tallow_runs::{Entry, RunInfo, RunStatus};

use crate::{Client, Error, RemoteRun, names};

/// On the server, the tag that holds the journal's id.
const ID_TAG: &str = "tallow.run_id";
/// The name of the sender that made a run, until the run is [`CHOSEN`].
const CLAIM_TAG: &str = "tallow.claim";
const CHOSEN: &str = "chosen";
/// The tags that name the server's run or experiment to join. They follow a journal's first entry.
pub(crate) const JOIN_RUN_TAG: &str = "tallow.mlflow_run_id";
pub(crate) const JOIN_EXPERIMENT_TAG: &str = "tallow.mlflow_experiment_id";

/// A sender that has not settled its claim by then is taken for dead.
const PATIENCE: Duration = Duration::from_secs(10);
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

pub(crate) struct Claim<'a> {
    pub(crate) client: &'a Client,
    pub(crate) run: &'a RunInfo,
    pub(crate) sender: &'a str,
}

impl Claim<'_> {
    pub(crate) fn existing(&self, run_id: Option<&str>) -> Result<Option<RemoteRun>, Error> {
        match run_id.map(|id| self.client.run(id)).transpose() {
            Err(error) if error.is_missing() => Ok(None),
            outcome => outcome,
        }
    }

    pub(crate) fn find_or_create(&self) -> Result<RemoteRun, Error> {
        let run_to_join = self.opening_tag(JOIN_RUN_TAG)?;
        if let Some(joined) = self.existing(run_to_join.as_deref())? {
            return Ok(joined);
        }
        let experiment_id = match self.opening_tag(JOIN_EXPERIMENT_TAG)? {
            Some(id) => id,
            None if self.run.experiment.is_empty() => self.client.ensure_experiment("Default")?.id,
            None => self.client.ensure_experiment(&self.run.experiment)?.id,
        };
        let chosen = self.settle(&experiment_id)?;
        if let Some(id) = run_to_join {
            log::warn!("the server has no run {id} to join, so this is a run of its own");
        }
        Ok(chosen)
    }

    /// A run that was joined may have ended before.
    pub(crate) fn reopen_if_joined(&self, remote: &RemoteRun) -> Result<(), Error> {
        if self.opening_tag(JOIN_RUN_TAG)?.as_ref() == Some(&remote.id) {
            self.client.set_status(&remote.id, RunStatus::Running, 0)?;
        }
        Ok(())
    }

    fn settle(&self, experiment_id: &str) -> Result<RemoteRun, Error> {
        let start = Instant::now();
        let mut created = None;
        loop {
            let mut runs = self.tagged(experiment_id)?;
            // A server's search may lag behind its writes.
            let is_unlisted = |own: &RemoteRun| runs.iter().all(|run| run.id != own.id);
            runs.extend(created.clone().filter(is_unlisted));
            runs.sort_by_key(|run| (!is_chosen(run), run.metrics.is_empty(), run.id.clone()));
            let Some((first, others)) = runs.split_first() else {
                created = self.create(experiment_id)?;
                continue;
            };
            for own in others.iter().filter(|run| self.is_own(run)) {
                self.delete_unless_deleted(&own.id)?;
                created.take_if(|created| created.id == own.id);
            }
            if is_chosen(first) {
                return Ok(first.clone());
            }
            if runs.iter().all(|run| self.is_own(run)) || start.elapsed() > PATIENCE {
                self.client.log_batch(&first.id, &[], &[], &[(CLAIM_TAG, CHOSEN)])?;
                return Ok(first.clone());
            }
            std::thread::sleep(BETWEEN_LOOKS);
        }
    }

    /// The chosen run's sender may have deleted this run already, and then the server refuses.
    fn delete_unless_deleted(&self, run_id: &str) -> Result<(), Error> {
        let Err(error) = self.client.delete_run(run_id) else { return Ok(()) };
        let is_deleted = self.client.run(run_id).is_ok_and(|run| run.is_deleted);
        if is_deleted { Ok(()) } else { Err(error) }
    }

    /// A request that failed may have created the run all the same, so a retry searches first, and
    /// gives `None` if it finds a run.
    fn create(&self, experiment_id: &str) -> Result<Option<RemoteRun>, Error> {
        let RunInfo { id, name, started_ms, .. } = self.run;
        let name = names::cut(name, 250).unwrap_or(name);
        // The file store writes tags one by one, and a run without a claim counts as chosen.
        let tags = [(CLAIM_TAG, self.sender), (ID_TAG, id.as_str())];
        let mut is_retry = false;
        self.client.transport.retrying(|| {
            if is_retry && !self.tagged(experiment_id)?.is_empty() {
                return Ok(None);
            }
            is_retry = true;
            self.client.create_run(experiment_id, name, *started_ms, &tags).map(Some)
        })
    }

    /// A creation that timed out may have gone through after the search that followed it.
    pub(crate) fn delete_twins(&self, remote: &RemoteRun) -> Result<(), Error> {
        let is_empty = |run: &RemoteRun| run.metrics.is_empty() && run.params.is_empty();
        let twins = self.tagged(&remote.experiment_id)?.into_iter();
        for twin in twins.filter(|run| run.id != remote.id && is_empty(run)) {
            if let Err(error) = self.client.delete_run(&twin.id) {
                log::warn!("the empty twin {} of this run stays on the server: {error}", twin.id);
            }
        }
        Ok(())
    }

    /// Whether [`find_or_create`](Self::find_or_create) has found this run chosen by another sender.
    pub(crate) fn is_anothers(&self, found: &RemoteRun) -> bool {
        found.tags.get(CLAIM_TAG).is_some_and(|claim| claim == CHOSEN)
    }

    fn is_own(&self, run: &RemoteRun) -> bool {
        run.tags.get(CLAIM_TAG).is_some_and(|claim| claim == self.sender)
    }

    fn opening_tag(&self, wanted: &str) -> Result<Option<String>, Error> {
        let mut opening = self.run.entries()?.flatten().take(3);
        Ok(opening.find_map(|entry| match entry {
            Entry::Tag { key, value } if key == wanted => Some(value),
            _ => None,
        }))
    }

    /// The server's runs of this journal. The search has a wildcard for each special character of the
    /// id, so no id can inject a filter. The exact comparison is made here.
    fn tagged(&self, experiment_id: &str) -> Result<Vec<RemoteRun>, Error> {
        let pattern: String =
            self.run.id.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        let mut runs =
            self.client.search_runs(experiment_id, &format!("tags.`{ID_TAG}` LIKE '{pattern}'"))?;
        runs.retain(|run| run.tags.get(ID_TAG) == Some(&self.run.id));
        Ok(runs)
    }
}

/// A run without a claim tag counts as chosen.
fn is_chosen(run: &RemoteRun) -> bool {
    run.tags.get(CLAIM_TAG).is_none_or(|claim| claim == CHOSEN)
}
