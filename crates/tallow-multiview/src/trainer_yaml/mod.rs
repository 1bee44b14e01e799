mod interpolation;
mod tree;

use std::path::Path;

use serde_json::Value;

use self::interpolation::resolved;
use crate::{Bucket, Error, SceneConfig, Size};

/// Under `training`.
const LISTS: [&str; 4] = ["res_dict", "num_views", "target_views", "batch_size_per_gpu"];

impl SceneConfig {
    /// The defaults, with the buckets and the seed of a trainer's YAML: `training.res_dict` (of
    /// height and width), `training.num_views`, `training.target_views`,
    /// `training.batch_size_per_gpu` and `data.seed`. Everything else in the file is ignored, but
    /// for what those refer to as `${a.b}`.
    pub fn from_trainer_yaml(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let text = tallow_files::read_text(path)?;
        tree::parse(&text)
            .and_then(|file| config_of(&file))
            .map_err(|cause| Error::invalid(path, cause))
    }
}

fn config_of(file: &Value) -> Result<SceneConfig, String> {
    let [sizes, inputs, targets, batch_sizes] = LISTS;
    let buckets = Bucket::from_lists(
        &list(file, sizes, size)?,
        &list(file, inputs, count)?,
        &list(file, targets, count)?,
        &list(file, batch_sizes, count)?,
    );
    let mut config =
        SceneConfig::default().with_buckets(buckets.map_err(|error| error.to_string())?);
    if let Some(seed) = resolved(file, &["data", "seed"])?
        && !seed.is_null()
    {
        config.seed = count(&seed).map_err(|cause| format!("data.seed: {cause}"))? as u64;
    }
    Ok(config)
}

/// From one item, a list of them, or a table whose keys are numbers.
fn list<T>(
    file: &Value,
    key: &str,
    item: fn(&Value) -> Result<T, String>,
) -> Result<Vec<T>, String> {
    let value = resolved(file, &["training", key])?.ok_or_else(|| {
        format!(
            "it has no training.{key}; the keys that are read are training.{} and data.seed. For \
             another kind of config, leave the file out and give --bucket HxW:INPUTS+TARGETS:BATCH",
            LISTS.join(", training.")
        )
    })?;
    let items = match (item(&value), &value) {
        (Ok(one), _) => Ok(vec![one]),
        (_, Value::Array(items)) => items.iter().map(item).collect(),
        (_, Value::Object(entries)) if entries.keys().all(|key| key.parse::<u32>().is_ok()) => {
            let mut entries = Vec::from_iter(entries);
            entries.sort_by_key(|(key, _)| key.parse::<u32>().ok());
            entries.into_iter().map(|(_, value)| item(value)).collect()
        }
        (Err(cause), _) => Err(cause),
    };
    items.map_err(|cause| format!("training.{key}: {cause}"))
}

fn size(value: &Value) -> Result<Size, String> {
    match value.as_array().map(Vec::as_slice) {
        Some([height, width]) => Ok(Size { height: count(height)?, width: count(width)? }),
        _ => Err(format!("expected [height, width], found {value}")),
    }
}

fn count(value: &Value) -> Result<usize, String> {
    if let Some(count) = value.as_u64() {
        return Ok(count as usize);
    }
    match value.as_f64() {
        Some(number) if number >= 0.0 && number.fract() == 0.0 => Ok(number as usize),
        _ => Err(format!("{value} is not a count")),
    }
}
