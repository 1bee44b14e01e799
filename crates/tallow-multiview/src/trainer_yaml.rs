use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use crate::{Bucket, Error, SceneConfig, Size};

#[derive(Deserialize)]
struct File {
    training: Training,
    data: Option<Data>,
}

#[derive(Deserialize)]
struct Training {
    res_dict: List<[f64; 2]>,
    num_views: List<f64>,
    target_views: List<f64>,
    batch_size_per_gpu: List<f64>,
}

#[derive(Deserialize)]
struct Data {
    seed: Option<serde_json::Number>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of numbers, or for res_dict of [height, width]")]
enum List<T> {
    Many(Vec<T>),
    One(T),
    Numbered(BTreeMap<u32, T>),
}

impl<T> List<T> {
    fn into_vec(self) -> Vec<T> {
        match self {
            Self::Many(items) => items,
            Self::One(item) => vec![item],
            Self::Numbered(items) => items.into_values().collect(),
        }
    }
}

impl SceneConfig {
    /// The defaults, with the buckets and the seed of a trainer's YAML: `training.res_dict` (of
    /// height and width), `training.num_views`, `training.target_views`,
    /// `training.batch_size_per_gpu` and `data.seed`. Everything else in the file is ignored.
    pub fn from_trainer_yaml(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let text = tallow_files::read_text(path)?;
        let File { training, data } =
            serde_saphyr::from_str(&text).map_err(|error| Error::invalid(path, error))?;
        let count = |x: f64| {
            let is_count = x >= 0.0 && x.fract() == 0.0;
            is_count
                .then_some(x as usize)
                .ok_or_else(|| Error::invalid(path, format!("{x} is not a count")))
        };
        let counts =
            |list: List<f64>| list.into_vec().into_iter().map(count).collect::<Result<Vec<_>, _>>();
        let size =
            |[height, width]: [f64; 2]| Ok(Size { height: count(height)?, width: count(width)? });
        let sizes = training
            .res_dict
            .into_vec()
            .into_iter()
            .map(size)
            .collect::<Result<Vec<_>, Error>>()?;
        let (inputs, targets) = (counts(training.num_views)?, counts(training.target_views)?);
        let buckets =
            Bucket::from_lists(&sizes, &inputs, &targets, &counts(training.batch_size_per_gpu)?);

        let mut config = Self {
            buckets: buckets.map_err(|error| Error::invalid(path, error))?,
            ..Self::default()
        };
        if let Some(seed) = data.and_then(|data| data.seed) {
            config.seed = seed.as_u64().map_or_else(
                || count(seed.as_f64().unwrap_or(f64::NAN)).map(|seed| seed as u64),
                Ok,
            )?;
        }
        Ok(config)
    }
}
