use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use derive_setters::Setters;
use tallow_cells::GrnConfig;
use tallow_go::GoConfig;
use tallow_multiview::SceneConfig;
use tallow_runs::Runs;
use tallow_tokens::{TokenConfig, TokenSource};

use crate::{Baseline, DeviceChoice, Suite};

/// What to check, and on which data.
#[derive(Clone, Default, Setters)]
#[setters(prefix = "with_", strip_option)]
#[non_exhaustive]
pub struct CheckConfig {
    /// The suites to run. Default: none named, which runs all; `tokens` only if it has sources.
    #[setters(into)]
    pub suites: Vec<Suite>,
    /// Where to train.
    pub device: DeviceChoice,
    /// Training steps. Default: each suite's own number.
    pub steps: Option<u64>,
    /// How long a step of the job takes. With it, `loading` says whether the loader keeps up.
    pub step_time: Option<Duration>,
    /// The job's number of ranks, for `loading`. Default: as many as run the check.
    pub world_size: Option<usize>,
    /// Whether a check that has a warning fails. Default false.
    pub deny_warnings: bool,
    /// Decides the models' first weights, the synthetic data, and the order of every dataset.
    /// Default: each dataset's own seed.
    pub seed: Option<u64>,
    /// Token shards. Default: synthetic ones.
    #[setters(into)]
    pub go_dir: Option<PathBuf>,
    /// How the job will read token shards.
    pub go: GoConfig,
    /// Posed scenes. Default: synthetic ones.
    #[setters(into)]
    pub scenes_dir: Option<PathBuf>,
    /// How the job will read scenes.
    pub scenes: SceneConfig,
    /// A perturbation screen: `.h5ad`, Zarr or a store. Default: a synthetic one.
    #[setters(into)]
    pub cells_file: Option<PathBuf>,
    /// Its other files, if it has several. Default: none.
    pub more_cells_files: Vec<PathBuf>,
    /// How the job will read a screen, and its cache. With no cache, the check fills one.
    pub cells: GrnConfig,
    /// An earlier report. With one, each suite that trains ends with the check `baseline`.
    pub baseline: Option<Baseline>,
    /// Where the check's own run is journalled.
    pub runs: Runs,
    /// An MLflow server to mirror that run to, with the credentials of MLflow's environment variables.
    #[setters(into)]
    pub tracking_uri: Option<String>,
    /// Token files, with their weights. Default: synthetic ones.
    #[setters(into)]
    pub token_sources: Vec<TokenSource>,
    /// How the job will read token files.
    pub tokens: TokenConfig,
}

impl CheckConfig {
    /// On synthetic data, `tokens` shows little that `go` does not, so it waits to be asked for.
    pub(crate) fn includes(&self, suite: Suite) -> bool {
        let by_default = suite != Suite::Tokens || !self.token_sources.is_empty();
        self.suites.contains(&suite) || (self.suites.is_empty() && by_default)
    }

    /// Whether a suite has been given no data of the user's.
    pub(crate) fn is_synthetic(&self, suite: Suite) -> bool {
        match suite {
            Suite::Go => self.go_dir.is_none(),
            Suite::Tokens => self.token_sources.is_empty(),
            Suite::Scenes => self.scenes_dir.is_none(),
            Suite::Cells => self.cells_file.is_none(),
            _ => true,
        }
    }
}

/// Leaves out the tracking URI, which may hold a password.
impl fmt::Debug for CheckConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("CheckConfig")
            .field("suites", &self.suites)
            .field("device", &self.device)
            .finish_non_exhaustive()
    }
}
