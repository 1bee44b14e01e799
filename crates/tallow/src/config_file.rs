//! `--config FILE`: TOML whose tables are the datasets' own config structs.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tallow_multiview::SceneConfig;
use toml::Value;

const TABLES: [&str; 4] = ["go", "tokens", "scenes", "cells"];

/// A job's file may hold other tables than ours, for its model or its optimizer.
#[derive(Default)]
pub struct ConfigFile {
    path: PathBuf,
    tables: toml::Table,
}

impl ConfigFile {
    /// With no path, every table has its defaults.
    pub fn read(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        if is_yaml(path) {
            return Ok(Self { path: path.into(), ..Self::default() });
        }
        let tables: toml::Table = toml::from_str(&tallow_files::read_text(path)?)
            .with_context(|| path.display().to_string())?;
        let file = Self { path: path.into(), tables };
        if !file.tables.is_empty() && !TABLES.iter().any(|&name| file.tables.contains_key(name)) {
            return Err(file.lacks(&format!("none of the tables {}", TABLES.join(", "))));
        }
        Ok(file)
    }

    /// The table `[scenes]`, or the buckets and the seed of a trainer's YAML.
    pub fn scenes(&self) -> Result<SceneConfig> {
        if is_yaml(&self.path) {
            Ok(SceneConfig::from_trainer_yaml(&self.path)?)
        } else {
            self.table("scenes")
        }
    }

    /// For a command on one dataset. A file without its table is an error, since the settings that
    /// it was meant to give would be lost.
    pub fn table<T: DeserializeOwned + Serialize + Default>(&self, name: &str) -> Result<T> {
        if is_yaml(&self.path) {
            bail!(
                "{}: YAML sets only the scenes; put [{name}] in a TOML file",
                self.path.display()
            );
        }
        if !self.tables.is_empty() && !self.tables.contains_key(name) {
            return Err(self.lacks(&format!("no table [{name}]")));
        }
        self.table_if_any(name)
    }

    /// As [`scenes`](Self::scenes), for the check.
    #[cfg(feature = "check")]
    pub fn scenes_if_any(&self) -> Result<SceneConfig> {
        if is_yaml(&self.path) { self.scenes() } else { self.table_if_any("scenes") }
    }

    /// For the check, whose suites need not all have a table. One that is misspelt is an error.
    pub fn table_if_any<T: DeserializeOwned + Serialize + Default>(&self, name: &str) -> Result<T> {
        let Some(table) = self.tables.get(name) else {
            if self.tables.iter().any(|other| is_misspelt::<T>(other, name)) {
                return Err(self.lacks(&format!("no table [{name}]")));
            }
            return Ok(T::default());
        };
        let place = || format!("{}, table [{name}]", self.path.display());
        let parsed = whole_floats_as_integers(table.clone()).try_into();
        parsed.map_err(with_setting_names::<T>).with_context(place)
    }

    fn lacks(&self, what: &str) -> anyhow::Error {
        let shown = |(name, value): (&String, &Value)| match value {
            Value::Table(_) => format!("[{name}]"),
            _ => format!("`{name}` outside any table"),
        };
        let found = Vec::from_iter(self.tables.iter().map(shown)).join(", ");
        anyhow!("{} has {what}, only {found}, so its settings would be lost", self.path.display())
    }
}

/// Whether a table's name is nearly `wanted`, and it holds a setting of that table.
fn is_misspelt<T: Serialize + Default>((name, table): (&String, &Value), wanted: &str) -> bool {
    let is_near = strsim::osa_distance(&name.to_lowercase(), wanted) <= wanted.len() / 3;
    is_near && setting_names::<T>().iter().any(|setting| table.get(setting).is_some())
}

fn setting_names<T: Serialize + Default>() -> Vec<String> {
    let defaults = serde_json::to_value(T::default()).unwrap_or_default();
    defaults.as_object().into_iter().flat_map(serde_json::Map::keys).cloned().collect()
}

/// For an unknown field, serde lists the known ones only if the struct has none flattened.
fn with_setting_names<T: Serialize + Default>(error: toml::de::Error) -> anyhow::Error {
    let message = error.message();
    if !message.starts_with("unknown field") || message.contains("expected") {
        return error.into();
    }
    anyhow!("{message}, expected one of {}", setting_names::<T>().join(", "))
}

fn is_yaml(path: &Path) -> bool {
    path.extension()
        .is_some_and(|end| end.eq_ignore_ascii_case("yaml") || end.eq_ignore_ascii_case("yml"))
}

/// Scripts write `5e4` and `32.0` for counts. A setting that is a float takes an integer too.
fn whole_floats_as_integers(value: Value) -> Value {
    match value {
        Value::Float(x) if x.fract() == 0.0 && x.abs() < 2f64.powi(53) => Value::Integer(x as i64),
        Value::Array(items) => {
            items.into_iter().map(whole_floats_as_integers).collect::<Vec<_>>().into()
        }
        Value::Table(table) => Value::Table(
            table.into_iter().map(|(key, value)| (key, whole_floats_as_integers(value))).collect(),
        ),
        other => other,
    }
}
