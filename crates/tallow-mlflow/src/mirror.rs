//! Sends a journal to a server.
//!
//! Exactly once comes from three things. A point keeps its timestamp from the journal, and the
//! server stores an identical point once, so anything may be sent again. The run carries our id as
//! a tag and is searched for before it is created. And a file lock lets one sender work at a time.

use std::ops::ControlFlow;
use std::time::Duration;

use tallow_runs::{Entry, RunInfo, RunStatus};

use crate::batch::{self, Item};
use crate::names;
use crate::outbox::Outbox;
use crate::progress::ProgressFile;
use crate::{Client, Error, RemoteRun};

/// On the server, the tag that holds the journal's id.
const ID_TAG: &str = "tallow.run_id";
/// Right after a journal's start, the tags that name a run or an experiment of the server to join.
pub(crate) const JOIN_RUN_TAG: &str = "tallow.mlflow_run_id";
pub(crate) const JOIN_EXPERIMENT_TAG: &str = "tallow.mlflow_experiment_id";

/// What a [`sync`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Synced {
    /// The server's id for the run.
    pub mlflow_run_id: String,
    /// Points that were sent.
    pub sent_points: u64,
    /// Points, params, tags and artifacts that the server will never take, and damaged stretches
    /// of the journal. Each cause is also one warning.
    pub refused: u64,
}

/// Sends what the server does not have yet of a run, which may be ended, dead or still running.
/// It is safe to repeat, and to call beside the run's own mirror.
pub fn sync(client: &Client, run: &RunInfo) -> Result<Synced, Error> {
    let mut mirror = Mirror::new(client.clone(), run.clone());
    mirror.pass(&|| ControlFlow::Continue(()))?;
    let Outbox { sent_points, refused, .. } = mirror.outbox;
    Ok(Synced { mlflow_run_id: mirror.mlflow_run_id.unwrap_or_default(), sent_points, refused })
}

pub(crate) struct Mirror {
    pub(crate) client: Client,
    run: RunInfo,
    progress: ProgressFile,
    /// The run on the server, once this mirror has seen it there, and how far it has sent it.
    remote: Option<RemoteRun>,
    offset: u64,
    outbox: Outbox,
    pub(crate) mlflow_run_id: Option<String>,
}

impl Mirror {
    pub(crate) fn new(client: Client, run: RunInfo) -> Self {
        let progress = ProgressFile::new(&run.folder, &client);
        Self {
            client,
            run,
            progress,
            remote: None,
            offset: 0,
            outbox: Outbox::default(),
            mlflow_run_id: None,
        }
    }

    /// Sends everything that is in the journal now, unless `carry_on` stops it between requests.
    pub(crate) fn pass(&mut self, carry_on: &dyn Fn() -> ControlFlow<()>) -> Result<(), Error> {
        let _lock = self
            .progress
            .lock(self.client.transport.config.timeout.saturating_add(Duration::from_secs(600)))?;
        let remote = match self.remote.take() {
            Some(remote) => remote,
            None => self.connect()?,
        };
        self.mlflow_run_id = Some(remote.id.clone());
        self.send_entries(&remote, carry_on)?;
        // After a failure the run is looked for again: the server may have lost its database.
        self.remote = Some(remote);
        Ok(())
    }

    fn connect(&mut self) -> Result<RemoteRun, Error> {
        let known = self.progress.read().run_id;
        let remote = match self.existing(known.as_deref())? {
            Some(remote) => remote,
            None => {
                let remote = self.find_or_create()?;
                self.advance(&remote, 0);
                remote
            }
        };
        if remote.is_deleted {
            Err(Error::Deleted { what: "run", name: remote.id })
        } else {
            Ok(remote)
        }
    }

    fn existing(&self, run_id: Option<&str>) -> Result<Option<RemoteRun>, Error> {
        match run_id.map(|id| self.client.run(id)).transpose() {
            Err(error) if error.is_missing() => Ok(None),
            outcome => outcome,
        }
    }

    fn find_or_create(&mut self) -> Result<RemoteRun, Error> {
        let run_to_join = self.opening_tag(JOIN_RUN_TAG)?;
        if let Some(joined) = self.existing(run_to_join.as_deref())? {
            self.client.set_status(&joined.id, RunStatus::Running, 0)?;
            return Ok(joined);
        }
        if let Some(id) = run_to_join {
            self.outbox
                .warn(format!("the server has no run {id} to join, so this is a run of its own"));
        }
        let experiment_id = match self.opening_tag(JOIN_EXPERIMENT_TAG)? {
            Some(id) => id,
            None if self.run.experiment.is_empty() => self.client.ensure_experiment("Default")?.id,
            None => self.client.ensure_experiment(&self.run.experiment)?.id,
        };
        let RunInfo { id, name, started_ms, .. } = &self.run;
        let name = names::cut(name, 250).unwrap_or(name);
        self.client.transport.retrying(|| {
            match self.tagged(&experiment_id)?.into_iter().max_by_key(|run| run.metrics.len()) {
                Some(found) => Ok(found),
                None => self.client.create_run(&experiment_id, name, *started_ms, &[(ID_TAG, id)]),
            }
        })
    }

    fn opening_tag(&self, wanted: &str) -> Result<Option<String>, Error> {
        let mut opening = self.run.entries()?.flatten().take(3);
        Ok(opening.find_map(|entry| match entry {
            Entry::Tag { key, value } if key == wanted => Some(value),
            _ => None,
        }))
    }

    /// The server's runs of this journal. The filter is only a sieve, so no id can widen the result.
    fn tagged(&self, experiment_id: &str) -> Result<Vec<RemoteRun>, Error> {
        let pattern: String =
            self.run.id.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        let mut runs =
            self.client.search_runs(experiment_id, &format!("tags.`{ID_TAG}` LIKE '{pattern}'"))?;
        runs.retain(|run| run.tags.get(ID_TAG) == Some(&self.run.id));
        Ok(runs)
    }

    fn send_entries(
        &mut self,
        remote: &RemoteRun,
        carry_on: &dyn Fn() -> ControlFlow<()>,
    ) -> Result<(), Error> {
        // Read first: a journal that was dead before its entries were read has no more of them.
        let status = RunInfo::read(&self.run.folder)?.status;
        self.offset = self.offset.max(self.progress.read().offset);
        let mut entries = self.run.entries_from(self.offset)?;
        entries.make_durable()?;
        self.outbox.items.clear();
        while let Some(entry) = entries.next() {
            match entry {
                Ok(Entry::Points(points)) => {
                    points.into_iter().for_each(|point| self.outbox.push(Item::Metric(point)))
                }
                Ok(Entry::Param { key, value }) => self.outbox.push(Item::Param(key, value)),
                Ok(Entry::Tag { key, value }) => self.outbox.push(Item::Tag(key, value)),
                Ok(event) => {
                    self.outbox.send(&self.client, remote)?;
                    self.send_event(remote, event)?;
                    self.advance(remote, entries.offset());
                }
                Err(damage @ tallow_runs::Error::Damaged { .. }) => {
                    self.outbox.refuse(damage.to_string())
                }
                Err(error) => return Err(error.into()),
            }
            if batch::is_full(&self.outbox.items) {
                self.outbox.send(&self.client, remote)?;
                self.advance(remote, entries.offset());
                if carry_on().is_break() {
                    return Ok(());
                }
            }
        }
        self.outbox.send(&self.client, remote)?;
        if entries.offset() != self.offset {
            self.advance(remote, entries.offset());
        }
        if status == RunStatus::Killed && self.client.run(&remote.id)?.status == RunStatus::Running
        {
            let last_point = self.run.points()?.flatten().last();
            self.end(
                remote,
                status,
                last_point.map_or(self.run.started_ms, |point| point.timestamp_ms),
            )?;
        }
        Ok(())
    }

    fn advance(&mut self, remote: &RemoteRun, offset: u64) {
        self.offset = offset;
        self.progress.write(&remote.id, offset);
    }

    fn send_event(&mut self, remote: &RemoteRun, event: Entry) -> Result<(), Error> {
        match event {
            Entry::Resume { timestamp_ms, step } => {
                let marker = Item::Tag(
                    format!("tallow.resumed.{timestamp_ms}"),
                    format!("after step {step}"),
                );
                self.client.send(&remote.id, &[marker])?;
                self.client.set_status(&remote.id, RunStatus::Running, timestamp_ms)
            }
            Entry::End { timestamp_ms, status } => self.end(remote, status.into(), timestamp_ms),
            Entry::Artifact { name } => {
                match self.client.upload_artifact(remote, &name, self.run.artifact(&name)) {
                    Err(
                        error @ (Error::NoUploads { .. }
                        | Error::File(_)
                        | Error::Refused { status: 400 | 404 | 405 | 413, .. }),
                    ) => {
                        self.outbox
                            .refuse(format!("the artifact {name:?} stays on disk only: {error}"));
                        Ok(())
                    }
                    outcome => outcome,
                }
            }
            _ => Ok(()),
        }
    }

    fn end(&self, remote: &RemoteRun, status: RunStatus, timestamp_ms: u64) -> Result<(), Error> {
        self.client.set_status(&remote.id, status, timestamp_ms)?;
        // A creation that timed out may have gone through after the search that followed it.
        let twins = self.tagged(&remote.experiment_id)?.into_iter();
        for twin in twins
            .filter(|run| run.id != remote.id && run.metrics.is_empty() && run.params.is_empty())
        {
            if let Err(error) = self.client.delete_run(&twin.id) {
                log::warn!("the empty twin {} of this run stays on the server: {error}", twin.id);
            }
        }
        Ok(())
    }
}
