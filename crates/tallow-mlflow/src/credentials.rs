//! The files in which MLflow's and Databricks's own tools keep credentials.

use std::path::{Path, PathBuf};

use configparser::ini::Ini;

use crate::Error;
use crate::environment::variable;

const DEFAULT_PROFILE: &str = "DEFAULT";

pub(crate) struct Workspace {
    pub(crate) host: String,
    pub(crate) token: String,
}

/// The name and the password of `~/.mlflow/credentials`, where a variable gives none.
pub(crate) fn saved_login(
    name: Option<String>,
    password: Option<String>,
) -> Result<Option<(String, String)>, Error> {
    let is_needed = name.is_none() || password.is_none();
    let path = in_home(".mlflow/credentials").filter(|path| is_needed && path.exists());
    let Some(path) = path else { return Ok(None) };
    let file = read(&path)?;
    // Python's parser reads `%%` as `%`.
    let saved = |key| value(&file, "mlflow", key).map(|text| text.replace("%%", "%"));
    let name = name.or_else(|| saved("mlflow_tracking_username"));
    let password = password.or_else(|| saved("mlflow_tracking_password"));
    if name.is_some() != password.is_some() {
        let needed = "mlflow_tracking_username and mlflow_tracking_password";
        log::warn!("{}: it is not used, since [mlflow] needs both {needed}", path.display());
    }
    Ok(name.zip(password))
}

/// What the URI `databricks` or `databricks://PROFILE` stands for. `None` for any other.
pub(crate) fn databricks(uri: &str) -> Result<Option<Workspace>, Error> {
    let profile = match uri.strip_prefix("databricks://") {
        Some(profile) => Some(profile.trim_end_matches('/').to_owned()),
        None if uri == "databricks" => variable("DATABRICKS_CONFIG_PROFILE"),
        None => return Ok(None),
    };
    let from_variables = variable("DATABRICKS_HOST").zip(variable("DATABRICKS_TOKEN"));
    let (host, token) = match from_variables {
        Some(pair) if uri == "databricks" => pair,
        _ => read_profile(profile.as_deref().unwrap_or(DEFAULT_PROFILE))?,
    };
    // A workspace's address is often copied with the browser's query, or without its scheme.
    let host = host.split(['?', '#']).next().unwrap_or_default().trim();
    let scheme = if host.contains("://") { "" } else { "https://" };
    Ok(Some(Workspace { host: format!("{scheme}{host}"), token }))
}

fn read_profile(profile: &str) -> Result<(String, String), Error> {
    let path = variable("DATABRICKS_CONFIG_FILE").map(PathBuf::from);
    let Some(path) = path.or_else(|| in_home(".databrickscfg")).filter(|path| path.exists()) else {
        let problem = "names Databricks, which needs DATABRICKS_HOST and DATABRICKS_TOKEN for \
                       `databricks`, or a profile in ~/.databrickscfg";
        return Err(Error::BadSetting { setting: "the tracking URI", problem: problem.into() });
    };
    let file = read(&path)?;
    let problem = format!(
        "it has no profile [{profile}] with a `host` and a `token`; other ways to log in are not supported"
    );
    let pair = value(&file, profile, "host").zip(value(&file, profile, "token"));
    pair.ok_or(Error::BadFile { path, problem })
}

fn in_home(name: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(name))
}

/// Names are read in any case. As in Python, a `#` or `;` within a line is part of its value.
fn read(path: &Path) -> Result<Ini, Error> {
    let mut file = Ini::new();
    file.set_inline_comment_symbols(Some(&[]));
    let parsed = file.read(tallow_files::read_text(path)?);
    parsed.map_err(|problem| Error::BadFile { path: path.into(), problem })?;
    Ok(file)
}

fn value(file: &Ini, section: &str, key: &str) -> Option<String> {
    file.get(section, key).filter(|value| !value.is_empty())
}
