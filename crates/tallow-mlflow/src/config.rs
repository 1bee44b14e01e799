use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use derive_setters::Setters;

use crate::environment::variable;
use crate::{Error, credentials};

/// How to reach a tracking server. Its `Debug` shows no credential.
#[derive(Clone, Setters)]
#[setters(prefix = "with_", strip_option)]
#[non_exhaustive]
pub struct ClientConfig {
    /// A bearer token (`MLFLOW_TRACKING_TOKEN`).
    #[setters(into)]
    pub token: Option<String>,
    /// A name and a password (`MLFLOW_TRACKING_USERNAME`, `MLFLOW_TRACKING_PASSWORD`). As in MLflow's
    /// client, they win over a token. They may also be part of the URI.
    pub basic_auth: Option<(String, String)>,
    /// PEM certificates to trust instead of the public ones (`MLFLOW_TRACKING_SERVER_CERT_PATH`).
    #[setters(into)]
    pub server_cert_path: Option<PathBuf>,
    /// A PEM file with this client's certificate and key (`MLFLOW_TRACKING_CLIENT_CERT_PATH`).
    #[setters(into)]
    pub client_cert_path: Option<PathBuf>,
    /// Whether to trust any certificate (`MLFLOW_TRACKING_INSECURE_TLS`).
    pub insecure_tls: bool,
    /// The workspace (`MLFLOW_WORKSPACE`).
    #[setters(into)]
    pub workspace: Option<String>,
    /// The longest that one request may take (`MLFLOW_HTTP_REQUEST_TIMEOUT`). Default 30 s.
    pub timeout: Duration,
    /// How often a request is repeated after a passing failure
    /// (`MLFLOW_HTTP_REQUEST_MAX_RETRIES`). Default 4.
    pub retries: u32,
    /// The wait before the first repeat, which then doubles. Default 0.25 s.
    pub backoff: Duration,
    /// The longest answer that is read. Default 256 MiB.
    pub max_reply_bytes: u64,
    /// The login from `~/.mlflow/credentials`. A login in the URI wins over it.
    #[setters(skip)]
    pub(crate) saved_login: Option<(String, String)>,
}

impl Default for ClientConfig {
    fn default() -> Self {
        Self {
            token: None,
            basic_auth: None,
            server_cert_path: None,
            client_cert_path: None,
            insecure_tls: false,
            workspace: None,
            timeout: Duration::from_secs(30),
            retries: 4,
            backoff: Duration::from_millis(250),
            max_reply_bytes: 256 << 20,
            saved_login: None,
        }
    }
}

fn parsed<T>(
    name: &'static str,
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, Error> {
    let Some(text) = variable(name) else { return Ok(None) };
    match parse(text.trim()) {
        Some(value) => Ok(Some(value)),
        None => {
            let problem = format!("should be {expected}, not {text:?}");
            Err(Error::BadSetting { setting: name, problem })
        }
    }
}

impl ClientConfig {
    /// The defaults, changed by MLflow's own environment variables and `~/.mlflow/credentials`.
    pub fn from_env() -> Result<Self, Error> {
        let defaults = Self::default();
        let seconds = |text: &str| {
            Duration::try_from_secs_f64(text.parse().ok()?).ok().filter(|time| !time.is_zero())
        };
        let flag = |text: &str| {
            text.to_lowercase().replace('1', "true").replace('0', "false").parse().ok()
        };
        let count = |text: &str| text.parse().ok();
        let name = variable("MLFLOW_TRACKING_USERNAME");
        let password = variable("MLFLOW_TRACKING_PASSWORD");
        Ok(Self {
            token: variable("MLFLOW_TRACKING_TOKEN"),
            basic_auth: name.clone().zip(password.clone()),
            saved_login: credentials::saved_login(name, password)?,
            server_cert_path: variable("MLFLOW_TRACKING_SERVER_CERT_PATH").map(PathBuf::from),
            client_cert_path: variable("MLFLOW_TRACKING_CLIENT_CERT_PATH").map(PathBuf::from),
            insecure_tls: parsed("MLFLOW_TRACKING_INSECURE_TLS", "true or false", flag)?
                .unwrap_or(false),
            workspace: variable("MLFLOW_WORKSPACE"),
            timeout: parsed("MLFLOW_HTTP_REQUEST_TIMEOUT", "seconds", seconds)?
                .unwrap_or(defaults.timeout),
            retries: parsed("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "a count", count)?
                .unwrap_or(defaults.retries),
            ..defaults
        })
    }
}

impl fmt::Debug for ClientConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("ClientConfig");
        fields
            .field("timeout", &self.timeout)
            .field("retries", &self.retries)
            .finish_non_exhaustive()
    }
}
