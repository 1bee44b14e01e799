use std::fmt;
use std::ops::Deref;
use std::path::Path;
use std::time::Duration;

use dbg_log::{LogConfig, Logger, Sink, Status};
use derive_setters::Setters;
use tallow_runs::{Entry, Journal, RunInfo, Runs};

use crate::config::variable;
use crate::live::LiveMirror;
use crate::mirror::{JOIN_EXPERIMENT_TAG, JOIN_RUN_TAG};
use crate::progress::ProgressFile;
use crate::{Client, Error};

/// Starts a run in the default folder of runs, mirrored to `MLFLOW_TRACKING_URI` if that is set.
/// It works with the server down. This is [`RunConfig::from_env`] and [`Run::start`].
pub fn start(experiment: &str, name: &str) -> Result<Run, Error> {
    Run::start(experiment, name, RunConfig::from_env())
}

/// [`start`], mirrored to the server of `client` whatever the environment says.
pub fn start_on(client: Client, experiment: &str, name: &str) -> Result<Run, Error> {
    Run::start(experiment, name, RunConfig { client: Some(client), ..RunConfig::default() })
}

/// Where a run goes.
#[derive(Clone, Debug, Setters)]
#[setters(prefix = "with_", strip_option)]
#[non_exhaustive]
pub struct RunConfig {
    /// The folder for the journal. Default: `$TALLOW_RUNS`, else `tallow-runs`.
    pub runs: Runs,
    /// The server to mirror to. Default: none.
    pub client: Option<Client>,
    /// When the logger reports.
    pub log: LogConfig,
    /// How long the run's end waits for the server. Default 10 s.
    pub end_timeout: Duration,
    /// A run of the server to log into, instead of a new one (`MLFLOW_RUN_ID`).
    #[setters(into)]
    pub mlflow_run_id: Option<String>,
    /// The experiment of a run that is started with an empty name for it (`MLFLOW_EXPERIMENT_NAME`).
    #[setters(into)]
    pub default_experiment: Option<String>,
    /// The same by the server's id, where no name is given at all (`MLFLOW_EXPERIMENT_ID`).
    #[setters(into)]
    pub default_experiment_id: Option<String>,
}

impl Default for RunConfig {
    fn default() -> Self {
        Self {
            runs: Runs::default(),
            client: None,
            log: LogConfig::default(),
            end_timeout: Duration::from_secs(10),
            mlflow_run_id: None,
            default_experiment: None,
            default_experiment_id: None,
        }
    }
}

impl RunConfig {
    /// The defaults, changed by MLflow's own environment variables. Variables that give no usable
    /// client are a warning, since the journal can be synced later.
    pub fn from_env() -> Self {
        let client = Client::from_env()
            .inspect_err(|error| log::warn!("{error}; the run stays on disk only"));
        Self {
            client: client.ok().flatten(),
            mlflow_run_id: variable("MLFLOW_RUN_ID"),
            default_experiment: variable("MLFLOW_EXPERIMENT_NAME"),
            default_experiment_id: variable("MLFLOW_EXPERIMENT_ID"),
            ..Self::default()
        }
    }
}

/// A [`Logger`] whose journal is mirrored in the background. Dropping it ends it.
#[derive(Debug)]
pub struct Run {
    logger: Logger,
    journal: Option<Journal>,
    mirror: Option<LiveMirror>,
    end_timeout: Duration,
}

/// How a run's mirroring ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ended {
    /// The server's id for the run, if it got there.
    pub mlflow_run_id: Option<String>,
    /// What the server lacks. `None` if it has everything, or if there is no server.
    pub unsent: Option<Unsent>,
}

/// What is in the journal but not known to be on the server. Its `Display` says how to send it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unsent {
    /// The run's id.
    pub id: String,
    /// How many points. Params, artifacts and the run's status may be unsent too.
    pub points: u64,
    /// Why.
    pub cause: String,
}

impl fmt::Display for Unsent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, points, cause } = self;
        write!(
            formatter,
            "{points} point(s) and the run's end are not on the server ({cause}); `tallow runs sync {id}` sends them"
        )
    }
}

impl Run {
    /// Starts a new run.
    pub fn start(experiment: &str, name: &str, config: RunConfig) -> Result<Self, Error> {
        let experiment = Some(experiment)
            .filter(|name| !name.is_empty())
            .or(config.default_experiment.as_deref());
        let mut journal = config.runs.create(experiment.unwrap_or_default(), name)?;
        let experiment_id = config.default_experiment_id.as_ref().filter(|_| experiment.is_none());
        for (tag, id) in
            [(JOIN_RUN_TAG, config.mlflow_run_id.as_ref()), (JOIN_EXPERIMENT_TAG, experiment_id)]
        {
            if let Some(id) = id {
                journal.tag(tag, id);
                journal.flush().map_err(dbg_log::Error::Sink)?;
            }
        }
        Self::with_journal(journal, config)
    }

    /// Goes on with the run `id` after `step`, in the same journal and the same run of the server.
    /// MLflow cannot delete points, so steps that are run again stand twice, after a marker.
    pub fn resume(id: &str, step: u64, config: RunConfig) -> Result<Self, Error> {
        Self::with_journal(config.runs.reopen(id, step)?, config)
    }

    /// As [`resume`](Self::resume), for a job that may have moved to a node without the run's journal.
    /// There it starts a run whose tag `tallow.continues` is `id`.
    pub fn resume_or_start(
        id: &str,
        step: u64,
        experiment: &str,
        name: &str,
        config: RunConfig,
    ) -> Result<Self, Error> {
        let journal = match config.runs.reopen(id, step) {
            Err(error @ tallow_runs::Error::NoSuchRun { .. }) => {
                log::warn!("{error}, so a new run goes on from step {step}");
                let run = Self::start(experiment, name, config)?;
                run.tag("tallow.continues", id);
                return Ok(run);
            }
            reopened => reopened?,
        };
        Self::with_journal(journal, config)
    }

    /// A run that keeps nothing, for ranks other than 0.
    pub fn disabled() -> Self {
        Self {
            logger: Logger::disabled(),
            journal: None,
            mirror: None,
            end_timeout: Duration::ZERO,
        }
    }

    fn with_journal(journal: Journal, config: RunConfig) -> Result<Self, Error> {
        let mirrored = config
            .client
            .as_ref()
            .map_or("not mirrored".into(), |client| format!("mirrored to {}", client.uri()));
        log::info!(
            "run {} is journalled in {}, {mirrored}",
            journal.id(),
            config.runs.folder().display()
        );
        let mirror = config
            .client
            .map(|client| LiveMirror::start(client, RunInfo::read(journal.folder())?))
            .transpose()?;
        let logger = Logger::with_config(journal.clone(), config.log);
        Ok(Self { logger, journal: Some(journal), mirror, end_timeout: config.end_timeout })
    }

    /// The run's id, for a checkpoint and for `tallow runs`. `None` if the run is disabled.
    pub fn id(&self) -> Option<&str> {
        self.journal.as_ref().map(Journal::id)
    }

    /// Copies a file into the run, from where it is uploaded.
    pub fn artifact(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        Ok(self.journal.as_ref().map_or(Ok(()), |journal| journal.add_artifact(path))?)
    }

    /// Reports what is left, ends the run as finished, and waits a bounded time for the server.
    /// An error means that something is missing from the journal; a dead server is none.
    pub fn end(self) -> Result<Ended, Error> {
        self.end_as(Status::Finished)
    }

    /// [`end`](Self::end) with another status.
    pub fn end_as(mut self, status: Status) -> Result<Ended, Error> {
        let journalled = std::mem::replace(&mut self.logger, Logger::disabled()).end_as(status);
        let ended = self.finish_mirror();
        journalled?;
        ended
    }

    fn finish_mirror(&mut self) -> Result<Ended, Error> {
        let Some(mirror) = self.mirror.take() else { return Ok(Ended::default()) };
        let state = mirror.finish(self.end_timeout);
        let mut unsent = None;
        if !state.is_sent() {
            let offset = ProgressFile::new(&mirror.run.folder, &mirror.client).read().offset;
            let count =
                |entry| if let Entry::Points(points) = entry { points.len() as u64 } else { 0 };
            let points = mirror.run.entries_from(offset)?.flatten().map(count).sum();
            let cause = state
                .failure
                .unwrap_or_else(|| format!("it had not taken them after {:?}", self.end_timeout));
            unsent = Some(Unsent { id: mirror.run.id, points, cause })
                .inspect(|unsent| log::warn!("{unsent}"));
        }
        Ok(Ended { mlflow_run_id: state.mlflow_run_id, unsent })
    }
}

impl Deref for Run {
    type Target = Logger;

    fn deref(&self) -> &Logger {
        &self.logger
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.logger = Logger::disabled();
        if let Err(error) = self.finish_mirror() {
            log::warn!("{error}");
        }
    }
}
