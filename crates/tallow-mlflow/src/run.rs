use std::fmt;
use std::ops::Deref;
use std::path::Path;
use std::time::Duration;

use dbg_log::{Logger, Sink, Status};
use tallow_runs::{Entry, Image, Journal, RunInfo};

use crate::claim::{JOIN_EXPERIMENT_TAG, JOIN_RUN_TAG};
use crate::live::LiveMirror;
use crate::progress::ProgressFile;
#[cfg(feature = "tensorboard")]
use crate::tensorboard::LiveEvents;
use crate::{Error, RunConfig};

/// Starts a run in the default folder of runs, mirrored to `MLFLOW_TRACKING_URI` if that is set.
/// It works with the server down. This is [`RunConfig::from_env`] and [`Run::start`].
pub fn start(experiment: &str, name: &str) -> Result<Run, Error> {
    Run::start(experiment, name, RunConfig::from_env())
}

/// A [`Logger`] whose journal is mirrored in the background. Call [`end`](Self::end) when the run
/// succeeds: one that is dropped without it, as by `?` or a panic, has failed.
#[derive(Debug)]
pub struct Run {
    logger: Logger,
    journal: Option<Journal>,
    mirror: Option<LiveMirror>,
    /// It is dropped after the logger has ended, and then makes its last update.
    #[cfg(feature = "tensorboard")]
    _events: Option<LiveEvents>,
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
    /// How many artifacts have failed to upload.
    pub artifacts: usize,
    /// Why.
    pub cause: String,
}

impl fmt::Display for Unsent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, points, artifacts, cause } = self;
        match (points, artifacts) {
            (0, 1..) => write!(formatter, "{artifacts} artifact(s)")?,
            _ => write!(formatter, "{points} point(s) and the run's end")?,
        }
        write!(formatter, " are not on the server ({cause}); `tallow runs sync {id}` sends them")
    }
}

impl Run {
    /// Starts a new run.
    pub fn start(experiment: &str, name: &str, config: RunConfig) -> Result<Self, Error> {
        let experiment = if experiment.is_empty() {
            config.default_experiment.as_deref()
        } else {
            Some(experiment)
        };
        let mut journal = config.runs.create(experiment.unwrap_or_default(), name)?;
        let experiment_id =
            if experiment.is_none() { config.default_experiment_id.as_ref() } else { None };
        for (tag, id) in
            [(JOIN_RUN_TAG, config.take_run_id()), (JOIN_EXPERIMENT_TAG, experiment_id)]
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
        let journal = config.runs.reopen(id, step)?;
        // The journal already names its run on the server. `MLFLOW_RUN_ID` is used up all the same,
        // since it serves only a process's first run.
        config.take_run_id();
        Self::with_journal(journal, config)
    }

    /// Starts a run, or [goes on](Self::resume_or_start) with the one whose id and step a
    /// checkpoint has saved.
    pub fn open(
        experiment: &str,
        name: &str,
        saved: Option<(&str, u64)>,
        config: RunConfig,
    ) -> Result<Self, Error> {
        match saved {
            Some((id, step)) => Self::resume_or_start(id, step, experiment, name, config),
            None => Self::start(experiment, name, config),
        }
    }

    /// [Resumes](Self::resume) the run `id`. On a node without that run's journal, it starts a run
    /// whose tag `tallow.continues` is the id.
    pub fn resume_or_start(
        id: &str,
        step: u64,
        experiment: &str,
        name: &str,
        config: RunConfig,
    ) -> Result<Self, Error> {
        match Self::resume(id, step, config.clone()) {
            Err(Error::Journal(error @ tallow_runs::Error::NoSuchRun { .. })) => {
                log::warn!("{error}, so a new run goes on from step {step}");
                let run = Self::start(experiment, name, config)?;
                run.tag("tallow.continues", id);
                run.commit(step)?;
                Ok(run)
            }
            resumed => resumed,
        }
    }

    fn take_logger(&mut self) -> Logger {
        std::mem::replace(&mut self.logger, Logger::disabled())
    }

    /// A run that keeps nothing, for ranks other than 0.
    pub fn disabled() -> Self {
        Self {
            logger: Logger::disabled(),
            journal: None,
            mirror: None,
            #[cfg(feature = "tensorboard")]
            _events: None,
            end_timeout: Duration::ZERO,
        }
    }

    fn with_journal(journal: Journal, config: RunConfig) -> Result<Self, Error> {
        let mirrored = match &config.client {
            Some(client) => format!("mirrored to {}", client.uri()),
            None => "not mirrored".into(),
        };
        log::info!(
            "run {} is journalled in {}, {mirrored}",
            journal.id(),
            config.runs.folder().display()
        );
        let info = RunInfo::read(journal.folder())?;
        #[cfg(feature = "tensorboard")]
        let start_events = |logdir| LiveEvents::start(info.clone(), logdir, config.end_timeout);
        if config.tensorboard.is_some() && !cfg!(feature = "tensorboard") {
            log::warn!("no event files are written: tallow-mlflow lacks its feature `tensorboard`");
        }
        Ok(Self {
            #[cfg(feature = "tensorboard")]
            _events: config.tensorboard.as_deref().map(start_events).transpose()?,
            mirror: config.client.map(|client| LiveMirror::start(client, info)).transpose()?,
            logger: Logger::with_config(journal.clone(), config.log),
            journal: Some(journal),
            end_timeout: config.end_timeout,
        })
    }

    /// The run's id, for a checkpoint and for `tallow runs`. `None` if the run is disabled.
    pub fn id(&self) -> Option<&str> {
        self.journal.as_ref().map(Journal::id)
    }

    /// Copies a file into the run, from where it is uploaded.
    pub fn artifact(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        if let Some(journal) = &self.journal {
            journal.add_artifact(path)?;
        }
        Ok(())
    }

    /// Keeps an image for this key and step, which the page of `tallow runs compare`, TensorBoard
    /// and MLflow show. Another thread encodes and writes it. A failure is a warning.
    pub fn image(&self, key: &str, step: u64, image: Image) {
        if let Some(journal) = &self.journal {
            journal.add_image(key, step, image);
        }
    }

    /// Reports what is left, ends the run as finished, and waits a bounded time for the server.
    /// An error means that something is missing from the journal. A dead server is no error.
    pub fn end(self) -> Result<Ended, Error> {
        self.end_as(Status::Finished)
    }

    /// [`end`](Self::end) with another status.
    pub fn end_as(mut self, status: Status) -> Result<Ended, Error> {
        let journalled = self.take_logger().end_as(status);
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
            let artifacts = state.waiting_artifacts;
            let lacking = Unsent { id: mirror.run.id, points, artifacts, cause };
            log::warn!("{lacking}");
            unsent = Some(lacking);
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
        // Dropping the logger ends the journal, which must happen before the mirror's last pass.
        drop(self.take_logger());
        if let Err(error) = self.finish_mirror() {
            log::warn!("{error}");
        }
    }
}
