//! `--config FILE`: TOML whose tables are the datasets' own config structs.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tallow_multiview::SceneConfig;
use toml::Value;

const TABLES: [&str; 4] = ["go", "tokens", "scenes", "cells"];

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
        for name in tables.keys().filter(|name| !TABLES.contains(&name.as_str())) {
            log::warn!(
                "{}: `{name}` is ignored; the tables are {}",
                path.display(),
                TABLES.join(", ")
            );
        }
        Ok(Self { path: path.into(), tables })
    }

    /// The table `[scenes]`, or the buckets and the seed of a trainer's YAML.
    pub fn scenes(&self) -> Result<SceneConfig> {
        if is_yaml(&self.path) {
            Ok(SceneConfig::from_trainer_yaml(&self.path)?)
        } else {
            self.table("scenes")
        }
    }

    pub fn table<T: DeserializeOwned + Serialize + Default>(&self, name: &str) -> Result<T> {
        if is_yaml(&self.path) {
            log::warn!(
                "{}: YAML sets only the scenes, so [{name}] has its defaults",
                self.path.display()
            );
        }
        let Some(table) = self.tables.get(name) else { return Ok(T::default()) };
        let place = || format!("{}, table [{name}]", self.path.display());
        let parsed = whole_floats_as_integers(table.clone()).try_into();
        parsed.map_err(with_setting_names::<T>).with_context(place)
    }
}

/// For an unknown field, serde lists the known ones only if the struct has none flattened.
fn with_setting_names<T: Serialize + Default>(error: toml::de::Error) -> anyhow::Error {
    let message = error.message();
    if !message.starts_with("unknown field") || message.contains("expected") {
        return error.into();
    }
    let defaults = serde_json::to_value(T::default()).unwrap_or_default();
    let names = defaults.as_object().into_iter().flat_map(serde_json::Map::keys);
    anyhow!("{message}, expected one of {}", Vec::from_iter(names.map(String::as_str)).join(", "))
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
