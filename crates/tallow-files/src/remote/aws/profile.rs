//! One profile of AWS's `config` and `credentials` files.

use std::collections::HashMap;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use configparser::ini::Ini;

use super::variables::variable;
use crate::remote::fault::Fault;

const MAX_FILE_BYTES: u64 = 4 << 20;
/// Settings that only AWS's own command can turn into keys.
const SIGN_INS: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "login_session"];

type Settings = HashMap<String, Option<String>>;

pub(super) struct Profile {
    pub(super) name: String,
    /// Whether a variable names it. If none does it is `default`, which need not exist.
    pub(super) is_chosen: bool,
    settings: Settings,
}

impl Profile {
    pub(super) fn read() -> Result<Self, Fault> {
        let chosen = variable("AWS_PROFILE").or_else(|| variable("AWS_DEFAULT_PROFILE"));
        let is_chosen = chosen.is_some();
        let name = chosen.unwrap_or_else(|| "default".into());
        let config_path = path_of("AWS_CONFIG_FILE", "config");
        let credentials_path = path_of("AWS_SHARED_CREDENTIALS_FILE", "credentials");

        let mut config = sections_of(&config_path)?;
        let mut found = Vec::new();
        if name == "default" {
            found.extend(config.remove("default"));
        }
        found.extend(config.remove(&format!("profile {name}")));
        found.extend(sections_of(&credentials_path)?.remove(&name));
        if is_chosen && found.is_empty() {
            let text = format!(
                "AWS_PROFILE is {name:?}, and neither {} nor {} has that profile",
                config_path.display(),
                credentials_path.display()
            );
            return Err(Fault::lasting(ErrorKind::Other, text));
        }
        Ok(Self { name, is_chosen, settings: found.into_iter().flatten().collect() })
    }

    pub(super) fn get(&self, setting: &str) -> Option<&str> {
        self.settings.get(setting)?.as_deref().filter(|value| !value.is_empty())
    }

    /// False for a profile that only sets such things as a region.
    pub(super) fn gives_keys(&self) -> bool {
        self.signs_in()
            || self.get("aws_access_key_id").is_some()
            || self.get("credential_process").is_some()
    }

    pub(super) fn signs_in(&self) -> bool {
        SIGN_INS.iter().any(|setting| self.get(setting).is_some())
    }
}

fn path_of(variable_name: &str, file_name: &str) -> PathBuf {
    let home = std::env::home_dir().unwrap_or_else(|| "/".into());
    let Some(given) = variable(variable_name) else { return home.join(".aws").join(file_name) };
    match given.strip_prefix("~/") {
        Some(rest) => home.join(rest),
        None => given.into(),
    }
}

/// No error quotes the file, which holds secrets.
fn sections_of(path: &Path) -> Result<HashMap<String, Settings>, Fault> {
    if !path.is_file() {
        return Ok(HashMap::new());
    }
    let unreadable = |cause| {
        Fault::lasting(ErrorKind::Other, format!("{}: cannot read: {cause}", path.display()))
    };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| unreadable(cause.to_string()))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(unreadable(format!("it is larger than {MAX_FILE_BYTES} bytes")));
    }
    let mut parser = Ini::new_cs();
    // A command or a key may hold `;` or `#`.
    parser.set_inline_comment_symbols(Some(&[]));
    let sections = parser.read(String::from_utf8_lossy(&bytes).into_owned()).map_err(|cause| {
        let line = cause.split(':').next().unwrap_or_default();
        let text = format!("{}, {line}: not a section or a setting", path.display());
        Fault::lasting(ErrorKind::Other, text)
    })?;
    Ok(sections
        .into_iter()
        .map(|(name, settings)| (name, settings.into_iter().collect()))
        .collect())
}
