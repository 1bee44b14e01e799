use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, Once, PoisonError};

use rayon::prelude::*;
use tallow_files::Split;
use tallow_loader::{Dataset, Fingerprint, Layout, Loader, Permutation, Rng, Row, Step};

use crate::retry::{unless_passing, with_retries};
use crate::sample::Sample;
use crate::split::{Splits, split};
use crate::{
    Augment, Bucket, Error, SceneBatch, SceneConfig, SceneFolder, SceneRequest, SceneSource,
};

/// Scenes from a [`SceneSource`], in batches whose shape each step draws from the buckets.
///
/// A scene that fails is replaced by another that the seed chooses. Clones share the source and
/// the record of failures.
#[derive(Clone)]
pub struct SceneDataset {
    source: Arc<dyn SceneSource>,
    config: SceneConfig,
    /// The scenes that are drawn, and that may stand in for each other.
    scenes: Arc<[usize]>,
    splits: Arc<Splits>,
    /// Whether a scene has the same views in every epoch and for every seed.
    has_steady_views: bool,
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
    /// Opens one scene, a folder of them, a file that lists them, or a store. No image is read.
    pub fn open(path: impl AsRef<Path>, config: SceneConfig) -> Result<Self, Error> {
        config.check_sampling()?;
        Self::new(SceneFolder::open(path, &config)?, config)
    }

    /// Scenes from any source. A bucket that no scene can fill is an error.
    pub fn new(source: impl SceneSource, config: SceneConfig) -> Result<Self, Error> {
        Self::sharing(Arc::new(source), config)
    }

    fn sharing(source: Arc<dyn SceneSource>, config: SceneConfig) -> Result<Self, Error> {
        config.check_sampling()?;
        let splits = split(&*source, &config)?;
        let dataset = Self {
            source,
            config,
            scenes: splits.train.as_slice().into(),
            splits: Arc::new(splits),
            has_steady_views: false,
            failures: Arc::default(),
            warned_of_few_views: Arc::new(Once::new()),
        };
        dataset.check_fillable()?;
        Ok(dataset)
    }

    fn check_fillable(&self) -> Result<(), Error> {
        let views = self.scenes.iter().map(|&scene| self.source.views(scene).unwrap_or(usize::MAX));
        let most = views.max().ok_or(tallow_loader::Error::Empty)?;
        for bucket in self.config.buckets.iter().filter(|bucket| bucket.weight > 0.0) {
            let needed = self.config.views_needed(bucket);
            if needed > most {
                return Err(Error::Unfillable { bucket: bucket.clone().into(), needed, most });
            }
        }
        Ok(())
    }

    /// The scenes as the config describes them, without those that it holds out.
    pub fn train(&self) -> Result<Loader<Self>, Error> {
        let loader = Loader::new(self.clone(), self.config.loader());
        if let Err(tallow_loader::Error::TooSmall { .. }) = loader {
            log::info!("`samples_per_scene` lets a few scenes fill a batch");
        }
        Ok(loader?)
    }

    /// The scenes that are held out for validation: each once, in order, unaugmented, and with the
    /// same views every time. A scene that fails is an error, and so is having none.
    pub fn validation(&self) -> Result<Loader<Self>, Error> {
        self.held_out(&self.splits.validation, "validation")
    }

    /// The scenes that are held out for the final test, given as [`validation`](Self::validation)
    /// gives its own.
    pub fn test(&self) -> Result<Loader<Self>, Error> {
        self.held_out(&self.splits.test, "test")
    }

    /// [`train`](Self::train), [`validation`](Self::validation) or [`test`](Self::test).
    pub fn split(&self, split: Split) -> Result<Loader<Self>, Error> {
        match split {
            Split::Train => self.train(),
            Split::Val => self.validation(),
            Split::Test => self.test(),
        }
    }

    /// The same as [`validation`](Self::validation) if any scene is held out for it. Otherwise it
    /// gives the training scenes in that way, but with views that the seed and the epoch choose.
    pub fn evaluation(&self) -> Result<Loader<Self>, Error> {
        if self.splits.validation.is_empty() {
            return self.each_once(&self.splits.train, false);
        }
        self.validation()
    }

    fn held_out(&self, scenes: &[usize], setting: &'static str) -> Result<Loader<Self>, Error> {
        if scenes.is_empty() {
            return Err(Error::setting(setting, "must be above 0, or no scene is held out"));
        }
        self.each_once(scenes, true)
    }

    fn each_once(&self, scenes: &[usize], has_steady_views: bool) -> Result<Loader<Self>, Error> {
        let config = SceneConfig {
            loader: self.config.loader.clone().for_held_out(),
            strict: true,
            samples_per_scene: 1,
            augment: Augment::default(),
            ..self.config.clone()
        };
        Self { config, scenes: scenes.into(), has_steady_views, ..self.clone() }.train()
    }

    /// The scenes that have failed so far. Each was also one warning.
    pub fn failures(&self) -> Vec<SceneFailure> {
        self.failures.lock().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
    }

    fn drawn(&self, row: &Row) -> usize {
        self.scenes[(row.index / u64::from(self.config.samples_per_scene)) as usize]
    }

    /// The row's own scene, and then all others in an order that the row decides.
    fn candidates(&self, row: &Row) -> impl Iterator<Item = usize> {
        let drawn = self.drawn(row);
        let count = self.scenes.len() as u64;
        let order = Permutation::new(count, row.rng.named("replacements"));
        let all = (0..count).map(move |place| self.scenes[order.at(place) as usize]);
        [drawn].into_iter().chain(all.filter(move |&other| other != drawn))
    }

    /// The first of the row's candidates that loads.
    fn load_row(&self, row: &Row, bucket: &Bucket, epoch: u64) -> Result<Sample, Error> {
        let config = &self.config;
        let tries = if config.strict { 1 } else { config.replacements.saturating_add(1) };
        let mut causes = Vec::new();
        for scene in self.candidates(row) {
            let steady = || Rng::new(&[config.split_seed, scene as u64]).named("validation");
            let rng = if self.has_steady_views { steady() } else { row.rng.clone() };
            let request = SceneRequest { scene, bucket, epoch, rng, config };
            let cause = match self.lack_of_views(scene, bucket) {
                Some(cause) if config.strict => cause,
                Some(cause) => {
                    self.warn_of_few_views(scene, &cause);
                    continue;
                }
                None => match self.load_scene(request)? {
                    Ok(sample) => return Ok(sample),
                    Err(cause) => cause,
                },
            };
            causes.push(self.record_failure(scene, cause));
            if causes.len() == tries {
                break;
            }
        }
        Err(Error::Failed { epoch, place: row.place, causes })
    }

    fn lack_of_views(&self, scene: usize, bucket: &Bucket) -> Option<String> {
        let needed = self.config.views_needed(bucket);
        let views = self.source.views(scene).filter(|&views| views < needed)?;
        Some(format!("it has {views} view(s), and the bucket {bucket} needs {needed}"))
    }

    fn warn_of_few_views(&self, scene: usize, cause: &str) {
        self.warned_of_few_views.call_once(|| {
            let name = self.source.name(scene);
            log::warn!("{name}: {cause}; such scenes are replaced in such steps");
        });
    }

    /// The inner error is a fault of the scene, and the outer one of the storage.
    fn load_scene(&self, request: SceneRequest<'_>) -> Result<Result<Sample, String>, Error> {
        let retries = if self.source.is_remote() { 0 } else { self.config.retries };
        let outcome = with_retries(retries, || Sample::load(&*self.source, request.clone()));
        let outcome = unless_passing(outcome).map_err(|cause| Error::Unreadable {
            scene: self.source.name(request.scene),
            cause: cause.to_string(),
        })?;
        Ok(outcome.map_err(|cause| cause.to_string()))
    }

    fn record_failure(&self, scene: usize, cause: String) -> String {
        let name = self.source.name(scene);
        let message = format!("{name}: {cause}");
        let mut failures = self.failures.lock().unwrap_or_else(PoisonError::into_inner);
        let failure =
            failures.entry(scene).or_insert(SceneFailure { scene: name, cause, count: 0 });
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
        (self.scenes.len() as u64).saturating_mul(self.config.samples_per_scene.into())
    }

    fn fingerprint(&self) -> u64 {
        let of_source = self.source.fingerprint();
        if self.scenes.len() == self.source.scenes() && self.config.samples_per_scene == 1 {
            return of_source;
        }
        let scenes = self.scenes.iter().map(|&scene| scene as u64);
        let repeats = self.config.samples_per_scene.into();
        Fingerprint::new().number(of_source).number(repeats).numbers(scenes).finish()
    }

    fn is_remote(&self) -> bool {
        self.source.is_remote()
    }

    fn content_fingerprint(&self) -> Option<u64> {
        self.source.content_fingerprint()
    }

    /// A sample is a few of its scene's views, so it gains nothing from its neighbours.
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
        let samples: Vec<_> =
            (0..rows.len()).map(|row| &loaded[row.min(distinct.len() - 1)]).collect();
        let drawn = rows.iter().map(|row| self.drawn(row) as u64).collect();
        let names = samples.iter().map(|sample| self.source.name(sample.scene)).collect();
        Ok(SceneBatch::stack((step.bucket(), bucket), &samples, drawn, names, step.real_rows()))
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
