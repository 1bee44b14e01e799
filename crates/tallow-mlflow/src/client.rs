use std::collections::HashSet;
use std::fmt;
use std::path::Path;

use dbg_log::Point;
use serde_json::json;
use tallow_runs::RunStatus;

use crate::batch::{self, Item};
use crate::environment::variable;
use crate::messages::{
    CreatedExperiment, Done, ExperimentReply, Page, RunReply, WireMetric, pair_json, status_name,
};
use crate::stored::Stored;
use crate::transport::{Request, Transport, escape};
use crate::{ClientConfig, Error, Experiment, RemoteRun, credentials};

/// A client of MLflow's tracking API. Its calls wait for the server, and repeat after a passing
/// failure. In a training loop, use [`start`](crate::start) instead.
#[derive(Clone)]
pub struct Client {
    pub(crate) transport: Transport,
}

impl Client {
    /// For `http[s]://HOST[:PORT][/PREFIX]`. Nothing is sent yet, and the environment's credentials
    /// are not used. `databricks` and `databricks://PROFILE` stand for the host and the token that
    /// Databricks's variables or its file give.
    pub fn new(uri: &str) -> Result<Self, Error> {
        Self::with_config(uri, ClientConfig::default())
    }

    /// [`new`](Self::new) with credentials, certificates or other timeouts.
    pub fn with_config(uri: &str, config: ClientConfig) -> Result<Self, Error> {
        let transport = match credentials::databricks(uri.trim())? {
            Some(workspace) => {
                let token = Some(workspace.token);
                let config = ClientConfig { token, basic_auth: None, saved_login: None, ..config };
                Transport::new(&workspace.host, config)?
            }
            None => Transport::new(uri, config)?,
        };
        Ok(Self { transport })
    }

    /// For `mlflow server`'s default address, `http://127.0.0.1:5000`.
    pub fn local() -> Self {
        Self::new("http://127.0.0.1:5000").expect("the address and the default config are sound")
    }

    /// For `MLFLOW_TRACKING_URI`, with [`ClientConfig::from_env`]. `None` if that is not set.
    pub fn from_env() -> Result<Option<Self>, Error> {
        variable("MLFLOW_TRACKING_URI")
            .map(|uri| Self::with_config(&uri, ClientConfig::from_env()?))
            .transpose()
    }

    /// The server's address, without credentials.
    pub fn uri(&self) -> &str {
        &self.transport.base
    }

    /// The experiment of this name, if there is one.
    pub fn experiment(&self, name: &str) -> Result<Option<Experiment>, Error> {
        let query = [("experiment_name", name)];
        match self.transport.call("mlflow/experiments/get-by-name", Request::Get(&query)) {
            Ok(ExperimentReply { experiment }) => Ok(Some(experiment)),
            Err(error) if error.is_missing() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The experiment of this name, created if there is none. Several processes may race to it.
    pub fn ensure_experiment(&self, name: &str) -> Result<Experiment, Error> {
        let experiment = match self.experiment(name)? {
            Some(experiment) => experiment,
            None => self.create_experiment(name)?,
        };
        if experiment.is_deleted {
            Err(Error::Deleted { what: "experiment", name: name.into() })
        } else {
            Ok(experiment)
        }
    }

    /// If another process has just created the experiment, this gives that one.
    fn create_experiment(&self, name: &str) -> Result<Experiment, Error> {
        let body = json!({"name": name});
        match self.transport.call("mlflow/experiments/create", Request::Post(&body)) {
            Ok(CreatedExperiment { experiment_id }) => {
                Ok(Experiment { id: experiment_id, name: name.into(), is_deleted: false })
            }
            Err(error) if error.has_code("RESOURCE_ALREADY_EXISTS") => {
                self.experiment(name)?.ok_or(error)
            }
            Err(error) => Err(error),
        }
    }

    /// Creates a run. This alone is never repeated, since after a lost reply that would make two.
    pub fn create_run(
        &self,
        experiment_id: &str,
        name: &str,
        started_ms: u64,
        tags: &[(&str, &str)],
    ) -> Result<RemoteRun, Error> {
        let tags: Vec<_> = tags.iter().map(|(key, value)| pair_json(key, value)).collect();
        let body = json!({"experiment_id": experiment_id, "run_name": name, "start_time": started_ms, "tags": tags});
        self.transport
            .call_once("mlflow/runs/create", Request::Post(&body))
            .map(|RunReply { run }| run)
    }

    /// A run, with its params, tags and latest metrics.
    pub fn run(&self, run_id: &str) -> Result<RemoteRun, Error> {
        self.transport
            .call("mlflow/runs/get", Request::Get(&[("run_id", run_id)]))
            .map(|RunReply { run }| run)
    }

    /// Every run of an experiment that a filter in MLflow's syntax matches; all for an empty one.
    pub fn search_runs(&self, experiment_id: &str, filter: &str) -> Result<Vec<RemoteRun>, Error> {
        self.all_pages(|token| {
            let mut body =
                json!({"experiment_ids": [experiment_id], "filter": filter, "max_results": 1000});
            if let Some(token) = token {
                body["page_token"] = json!(token);
            }
            self.transport.call("mlflow/runs/search", Request::Post(&body))
        })
    }

    /// Every point of one metric.
    pub fn history(&self, run_id: &str, key: &str) -> Result<Vec<Point>, Error> {
        let points: Vec<WireMetric> = self.all_pages(|token| {
            let mut query = vec![("run_id", run_id), ("metric_key", key), ("max_results", "10000")];
            query.extend(token.map(|token| ("page_token", token)));
            self.transport.call("mlflow/metrics/get-history", Request::Get(&query))
        })?;
        Ok(points.into_iter().map(Point::from).collect())
    }

    /// Logs any number of points, params and tags, in as many requests as the server's limits need.
    pub fn log_batch(
        &self,
        run_id: &str,
        points: &[Point],
        params: &[(&str, &str)],
        tags: &[(&str, &str)],
    ) -> Result<(), Error> {
        let params = params.iter().map(|&(key, value)| Item::Param(key.into(), value.into()));
        let tags = tags.iter().map(|&(key, value)| Item::Tag(key.into(), value.into()));
        let items: Vec<_> =
            params.chain(tags).chain(points.iter().cloned().map(Item::Metric)).collect();
        batch::requests(&items).try_for_each(|items| self.send(run_id, items))
    }

    /// Sets a run's status, and unless that is running, the time of its end.
    pub fn set_status(
        &self,
        run_id: &str,
        status: RunStatus,
        timestamp_ms: u64,
    ) -> Result<(), Error> {
        let mut body = json!({"run_id": run_id, "status": status_name(status)});
        if status != RunStatus::Running {
            body["end_time"] = timestamp_ms.into();
        }
        self.transport.call("mlflow/runs/update", Request::Post(&body)).map(|Done {}| ())
    }

    /// Marks a run as deleted. The server can restore it.
    pub fn delete_run(&self, run_id: &str) -> Result<(), Error> {
        self.transport
            .call("mlflow/runs/delete", Request::Post(&json!({"run_id": run_id})))
            .map(|Done {}| ())
    }

    /// Uploads a file as the artifact `name`, which may hold `/`. It always goes to the tracking
    /// server, whatever host the run's artifact URI names.
    pub fn upload_artifact(
        &self,
        run: &RemoteRun,
        name: &str,
        file: impl AsRef<Path>,
    ) -> Result<(), Error> {
        let root = artifact_root(&run.artifact_uri)?;
        let parts: Vec<_> = root
            .split('/')
            .chain(name.split('/'))
            .filter(|part| !part.is_empty())
            .map(escape)
            .collect();
        if parts.iter().any(|part| part == "..") {
            return Err(Error::BadSetting {
                setting: "an artifact's path",
                problem: "must not hold `..`".into(),
            });
        }
        let path = format!("mlflow-artifacts/artifacts/{}", parts.join("/"));
        self.transport.call(&path, Request::PutFile(file.as_ref())).map(|Done {}| ())
    }

    /// Sends one request. A retry leaves out the points that have arrived.
    pub(crate) fn send(&self, run_id: &str, items: &[Item]) -> Result<(), Error> {
        let mut is_retry = false;
        self.transport.retrying(|| {
            if is_retry {
                return self.send_once(run_id, &self.without_retries().lacking(run_id, items)?);
            }
            is_retry = true;
            self.send_once(run_id, items)
        })
    }

    pub(crate) fn send_once(&self, run_id: &str, items: &[Item]) -> Result<(), Error> {
        self.transport
            .call_once("mlflow/runs/log-batch", Request::Post(&batch::body(run_id, items)))
            .map(|Done {}| ())
    }

    /// The items without the points that the server's run has now.
    pub(crate) fn lacking(&self, run_id: &str, items: &[Item]) -> Result<Vec<Item>, Error> {
        Stored::in_run(self.run(run_id)?).lacking(items, |run_id, key| self.history(run_id, key))
    }

    pub(crate) fn without_retries(&self) -> Self {
        let mut client = self.clone();
        client.transport.config.retries = 0;
        client
    }

    fn all_pages<T>(
        &self,
        fetch: impl Fn(Option<&str>) -> Result<Page<T>, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut all = Vec::new();
        let mut token = None;
        let mut seen = HashSet::new();
        loop {
            let Page { items, next_page_token } = fetch(token.as_deref())?;
            let is_last = next_page_token.is_empty() || items.is_empty();
            all.extend(items);
            if is_last {
                return Ok(all);
            }
            if !seen.insert(next_page_token.clone()) {
                return Err(Error::BadReply {
                    url: self.uri().into(),
                    cause: "its pages go in a circle".into(),
                });
            }
            token = Some(next_page_token);
        }
    }
}

/// The folder of a run's artifacts, as a path within the tracking server's own artifact store.
fn artifact_root(artifact_uri: &str) -> Result<&str, Error> {
    let (scheme, rest) = artifact_uri.split_once(':').unwrap_or(("file", ""));
    match (scheme, rest.split_once("/api/2.0/mlflow-artifacts/artifacts/")) {
        ("http" | "https", Some((_, root))) => Ok(root),
        ("mlflow-artifacts", _) => match rest.strip_prefix("//") {
            Some(host_and_path) => Ok(host_and_path.split_once('/').map_or("", |(_, path)| path)),
            None => Ok(rest),
        },
        _ => Err(Error::NoUploads { scheme: scheme.into() }),
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Client").field(&self.uri()).finish()
    }
}
