use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, Once, PoisonError};

use rayon::prelude::*;
use tallow_loader::{Dataset, Layout, Loader, Permutation, Row, Step};

use crate::normalise::normalise;
use crate::pose::Pose;
use crate::{
    Bucket, Error, SceneBatch, SceneConfig, SceneFolder, SceneRequest, SceneSource, SourceError,
    View, Views,
};

/// Scenes from a [`SceneSource`], in batches whose shape each step draws from the buckets.
///
/// A scene that fails is replaced by another that the seed chooses. Clones share the source and
/// the record of failures.
#[derive(Clone)]
pub struct SceneDataset {
    source: Arc<dyn SceneSource>,
    config: SceneConfig,
    failures: Arc<Mutex<BTreeMap<usize, SceneFailure>>>,
    warned_of_few_views: Arc<Once>,
}

/// A scene that has failed to load.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SceneFailure {
    /// Its name.
    pub scene: String,
    /// Why, the first time.
    pub cause: String,
    /// How often, batches that were loaded ahead included.
    pub count: u64,
}

impl SceneDataset {
    /// Opens one scene, a folder of them, or a file that lists them. No image is read.
    pub fn open(path: impl AsRef<Path>, config: SceneConfig) -> Result<Self, Error> {
        config.check_buckets()?;
        Self::new(SceneFolder::open(path, &config)?, config)
    }

    /// Scenes from any source. A bucket that no scene can fill is an error.
    pub fn new(source: impl SceneSource, config: SceneConfig) -> Result<Self, Error> {
        config.check_buckets()?;
        let most =
            (0..source.scenes()).map(|scene| source.views(scene).unwrap_or(usize::MAX)).max();
        let most = most.ok_or(tallow_loader::Error::Empty)?;
        if let Some(bucket) = config
            .buckets
            .iter()
            .find(|bucket| bucket.weight > 0.0 && config.views_needed(bucket) > most)
        {
            return Err(Error::Unfillable {
                bucket: bucket.clone().into(),
                needed: config.views_needed(bucket),
                most,
            });
        }
        Ok(Self {
            source: Arc::new(source),
            config,
            failures: Arc::default(),
            warned_of_few_views: Arc::new(Once::new()),
        })
    }

    /// The scenes as the config describes them.
    pub fn train(&self) -> Result<Loader<Self>, Error> {
        Ok(Loader::new(self.clone(), self.config.loader())?)
    }

    /// The scenes unshuffled, with the remainder and with none replaced, so that each counts
    /// exactly once.
    pub fn evaluation(&self) -> Result<Loader<Self>, Error> {
        let config = SceneConfig {
            shuffle: false,
            keep_remainder: true,
            strict: true,
            ..self.config.clone()
        };
        Self { config, ..self.clone() }.train()
    }

    /// The scenes that have failed so far. Each was also one warning.
    pub fn failures(&self) -> Vec<SceneFailure> {
        self.failures.lock().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
    }

    /// The row's own scene or the first that can stand in for it, with its views.
    fn load_row(
        &self,
        row: &Row,
        bucket: &Bucket,
        epoch: u64,
    ) -> Result<(usize, Vec<View>), Error> {
        let scenes = self.source.scenes() as u64;
        let needed = self.config.views_needed(bucket);
        let order = Permutation::new(scenes, row.rng.named("replacements"));
        let others = (0..scenes).map(|place| order.at(place)).filter(|&other| other != row.index);
        let tries = if self.config.strict { 1 } else { self.config.replacements.saturating_add(1) };

        let mut causes = Vec::new();
        for scene in [row.index].into_iter().chain(others).map(|scene| scene as usize) {
            let too_few = self.source.views(scene).filter(|&views| views < needed);
            let outcome = match too_few.map(|views| {
                format!("it has {views} view(s), and the bucket {bucket} needs {needed}")
            }) {
                Some(cause) if self.config.strict => Err(cause.into()),
                Some(cause) => {
                    let warn = || {
                        log::warn!(
                            "{}: {cause}; such scenes are replaced in such steps",
                            self.source.name(scene)
                        )
                    };
                    self.warned_of_few_views.call_once(warn);
                    continue;
                }
                None => self.load_scene(SceneRequest {
                    scene,
                    bucket,
                    epoch,
                    rng: row.rng.clone(),
                    config: &self.config,
                }),
            };
            match outcome {
                Ok(views) => return Ok((scene, views)),
                Err(cause) => causes.push(self.record_failure(scene, &cause)),
            }
            if causes.len() == tries {
                break;
            }
        }
        Err(Error::Failed { epoch, place: row.place, causes })
    }

    fn load_scene(&self, request: SceneRequest<'_>) -> Result<Vec<View>, SourceError> {
        let &Bucket { size, inputs, targets, .. } = request.bucket;
        let mut views = self.source.load(request)?;
        if views.len() != inputs + targets {
            return Err(
                format!("the source gave {} views for {inputs}+{targets}", views.len()).into()
            );
        }
        let pose_of = |view: &View| {
            let problem = match view.pixels.dim() {
                found if found != (size.height, size.width, 3) => Err(format!(
                    "the pixels are {found:?}, not ({}, {}, 3)",
                    size.height, size.width
                )),
                _ if !view.intrinsics.iter().all(|&x| (x as f32).is_finite()) => {
                    Err("the intrinsics are not finite".into())
                }
                _ => Pose::from_rows(&view.c2w),
            };
            problem.map_err(|problem| format!("frame {}: {problem}", view.frame))
        };
        let mut poses = views.iter().map(pose_of).collect::<Result<Vec<_>, _>>()?;
        normalise(&mut poses, inputs, self.config.poses);
        views.iter_mut().zip(poses).for_each(|(view, pose)| view.c2w = pose.rows());
        Ok(views)
    }

    fn record_failure(&self, scene: usize, cause: &SourceError) -> String {
        let name = self.source.name(scene);
        let message = format!("{name}: {cause}");
        let mut failures = self.failures.lock().unwrap_or_else(PoisonError::into_inner);
        let failure = failures.entry(scene).or_insert(SceneFailure {
            scene: name,
            cause: cause.to_string(),
            count: 0,
        });
        failure.count += 1;
        if failure.count == 1 && !self.config.strict {
            log::warn!("{message}; another scene takes its place");
        }
        message
    }
}

impl Dataset for SceneDataset {
    type Batch = SceneBatch;
    type Error = Error;

    fn samples(&self) -> u64 {
        self.source.scenes() as u64
    }

    fn fingerprint(&self) -> u64 {
        self.source.fingerprint()
    }

    fn content_fingerprint(&self) -> Option<u64> {
        self.source.content_fingerprint()
    }

    /// No two scenes share a file.
    fn layout(&self) -> Layout<'_> {
        Layout::scattered()
    }

    fn buckets(&self) -> Vec<(usize, f64)> {
        self.config.weighted_batch_sizes()
    }

    fn load(&self, step: &Step) -> Result<SceneBatch, Error> {
        let bucket = &self.config.buckets[step.bucket()];
        let rows: Vec<_> = step.rows().collect();
        // Filler rows are all the epoch's last place, so one of them is loaded at most.
        let distinct = &rows[..step.real_rows().max(1)];
        let loaded: Vec<_> =
            distinct.par_iter().map(|row| self.load_row(row, bucket, step.epoch())).collect();
        let loaded = loaded.into_iter().collect::<Result<Vec<_>, _>>()?;
        let loaded: Vec<_> =
            (0..rows.len()).map(|row| &loaded[row.min(distinct.len() - 1)]).collect();

        let (inputs, targets): (Vec<_>, Vec<_>) =
            loaded.iter().map(|(_, views)| views.split_at(bucket.inputs)).unzip();
        Ok(SceneBatch {
            bucket: step.bucket(),
            inputs: Views::stack(&inputs, bucket.size),
            targets: Views::stack(&targets, bucket.size),
            scenes: loaded.iter().map(|(scene, _)| self.source.name(*scene)).collect(),
            drawn: rows.iter().map(|row| row.index).collect(),
            replaced: rows
                .iter()
                .zip(&loaded)
                .map(|(row, (scene, _))| row.index != *scene as u64)
                .collect(),
            real_rows: step.real_rows(),
        })
    }
}

impl fmt::Debug for SceneDataset {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("SceneDataset")
            .field("scenes", &self.source.scenes())
            .finish_non_exhaustive()
    }
}
