use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use dbg_log::LogConfig;
use derive_setters::Setters;
use tallow_runs::Runs;

use crate::Client;
use crate::environment::variable;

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
    /// A run of the server to log into, instead of a new one. One that `MLFLOW_RUN_ID` gives
    /// serves only the first run of a process, as in MLflow's client.
    #[setters(into)]
    pub mlflow_run_id: Option<String>,
    /// The experiment of a run that is started with an empty name for it (`MLFLOW_EXPERIMENT_NAME`).
    #[setters(into)]
    pub default_experiment: Option<String>,
    /// The same by the server's id, where no name is given at all (`MLFLOW_EXPERIMENT_ID`).
    #[setters(into)]
    pub default_experiment_id: Option<String>,
    /// A folder in which the run is also kept as TensorBoard's event files (`TALLOW_TENSORBOARD`).
    /// It needs the feature `tensorboard`.
    #[setters(into)]
    pub tensorboard: Option<PathBuf>,
    /// What `MLFLOW_RUN_ID` held.
    #[setters(skip)]
    inherited_run_id: Option<String>,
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
            tensorboard: None,
            inherited_run_id: None,
        }
    }
}

impl RunConfig {
    /// The defaults, changed by MLflow's own environment variables. Variables that give no usable
    /// client are a warning, since the journal can be synced later.
    pub fn from_env() -> Self {
        let client = Client::from_env().unwrap_or_else(|error| {
            log::warn!("{error}; the run stays on disk only");
            None
        });
        Self {
            client,
            mlflow_run_id: variable("MLFLOW_RUN_ID"),
            default_experiment: variable("MLFLOW_EXPERIMENT_NAME"),
            default_experiment_id: variable("MLFLOW_EXPERIMENT_ID"),
            tensorboard: variable("TALLOW_TENSORBOARD").map(PathBuf::from),
            inherited_run_id: variable("MLFLOW_RUN_ID"),
            ..Self::default()
        }
    }

    /// The run to join. An inherited one is given only once in a process.
    pub(crate) fn take_run_id(&self) -> Option<&String> {
        static TAKEN: Mutex<Vec<String>> = Mutex::new(Vec::new());
        let id = self.mlflow_run_id.as_ref()?;
        if self.mlflow_run_id == self.inherited_run_id {
            let mut taken = TAKEN.lock().unwrap_or_else(PoisonError::into_inner);
            if taken.contains(id) {
                return None;
            }
            taken.push(id.clone());
        }
        Some(id)
    }
}
