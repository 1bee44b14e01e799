use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};

use rayon::prelude::*;
use tallow_files::Split;
use tallow_loader::{Dataset, Fingerprint, Layout, Loader, Permutation, Rng, Row, Step};

use crate::failures::{Failures, SceneFailure, are_too_many};
use crate::held_out_views::Part;
use crate::retry::{Failure, with_retries};
use crate::sample::Sample;
use crate::split::{Member, Splits};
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
    members: Arc<[Member]>,
    splits: Arc<Splits>,
    /// Whether a scene has the same views in every epoch and for every seed.
    has_steady_views: bool,
    failures: Arc<Mutex<Failures>>,
    warned_of_few_views: Arc<Once>,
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
        if source.scenes() == 0 {
            return Err(tallow_loader::Error::Empty.into());
        }
        let splits = Splits::new(&*source, &config)?;
        let dataset = Self {
            source,
            config,
            members: splits.train.as_slice().into(),
            splits: Arc::new(splits),
            has_steady_views: false,
            failures: Arc::default(),
            warned_of_few_views: Arc::new(Once::new()),
        };
        dataset.check_fillable()?;
        Ok(dataset)
    }

    fn check_fillable(&self) -> Result<(), Error> {
        let views =
            self.members.iter().map(|member| member.count_views(&*self.source, &self.config));
        let Some(most) = views.map(|views| views.unwrap_or(usize::MAX)).max() else {
            return Ok(());
        };
        for bucket in self.config.buckets_in_use() {
            let needed = self.config.views_needed(bucket);
            if needed > most {
                return Err(Error::Unfillable { bucket: bucket.to_string(), needed, most });
            }
        }
        Ok(())
    }

    /// The scenes and views that neither the files nor the config hold out.
    ///
    /// It is an error if half of the scenes are too short for a bucket, or a tenth and at least three
    /// are damaged, since an epoch would repeat the others in their place.
    pub fn train(&self) -> Result<Loader<Self>, Error> {
        if self.members.is_empty() {
            let problem = "is empty, since the files hold out every scene; take `validation` or \
                           `test`, or open the held-out folder itself to train on it";
            return Err(Error::setting("the training split", problem));
        }
        if !self.config.strict {
            self.check_short_scenes()?;
            self.check_known_damage()?;
        }
        self.loader()
    }

    fn loader(&self) -> Result<Loader<Self>, Error> {
        let loader = Loader::new(self.clone(), self.config.loader());
        if let Err(tallow_loader::Error::TooSmall { .. }) = loader {
            log::info!("`samples_per_scene` lets a few scenes fill a batch");
        }
        Ok(loader?)
    }

    /// Judges by the bucket that needs the most views.
    fn check_short_scenes(&self) -> Result<(), Error> {
        let buckets = self.config.buckets_in_use();
        let Some(bucket) = buckets.max_by_key(|bucket| self.config.views_needed(bucket)) else {
            return Ok(());
        };
        let mut short = self.members.iter().filter(|&&member| self.is_short(member, bucket));
        let Some(first) = short.next() else { return Ok(()) };
        let count = 1 + short.count();
        let cause = format!(
            "{count} of {} scenes have fewer than the {} views that the bucket {bucket} needs, such as {}",
            self.members.len(),
            self.config.views_needed(bucket),
            self.source.name(first.scene)
        );
        if 2 * count >= self.members.len() && !self.config.allow_unusable_scenes {
            return Err(Error::TooManyUnusable { cause });
        }
        self.warned_of_few_views
            .call_once(|| log::warn!("{cause}; they are replaced in its steps"));
        Ok(())
    }

    fn check_known_damage(&self) -> Result<(), Error> {
        let mut causes = self.members.iter().filter_map(|member| self.source.damage(member.scene));
        let Some(first) = causes.next() else { return Ok(()) };
        let count = 1 + causes.count();
        if are_too_many(count, self.members.len()) && !self.config.allow_unusable_scenes {
            return Err(self.too_many_damaged(count, &first));
        }
        Ok(())
    }

    fn too_many_damaged(&self, count: usize, example: &str) -> Error {
        let all = self.members.len();
        let cause = format!("at least {count} of {all} scenes are damaged, such as {example}");
        Error::TooManyUnusable { cause }
    }

    /// The scenes that are held out for validation, and those that hold views out for it: each once,
    /// in order, unaugmented, and with the same views every time. A scene that fails is an error, and so is having none.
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

    /// Every scene, held out or not, given as [`validation`](Self::validation) gives its own, but
    /// with views that the seed and the epoch choose. Views that a scene holds out are not among them.
    pub fn all(&self) -> Result<Loader<Self>, Error> {
        let scenes = 0..self.source.scenes();
        let mut members = Vec::from_iter(scenes.map(|scene| Member::whole(scene, &*self.source)));
        for &member in &self.splits.train {
            members[member.scene] = member;
        }
        self.each_once(&members, false)
    }

    /// The same as [`validation`](Self::validation) if anything is held out for it. Otherwise it
    /// gives the training scenes as [`all`](Self::all) does, or where there are none, every scene.
    pub fn evaluation(&self) -> Result<Loader<Self>, Error> {
        if !self.splits.validation.is_empty() {
            return self.validation();
        }
        if self.splits.train.is_empty() {
            return self.all();
        }
        self.each_once(&self.splits.train, false)
    }

    fn held_out(&self, members: &[Member], setting: &'static str) -> Result<Loader<Self>, Error> {
        if members.is_empty() {
            let problem = format!(
                "must be above 0, or no scene is held out: the files have no `{setting}` folder or frames"
            );
            return Err(Error::setting(setting, problem));
        }
        self.each_once(members, true)
    }

    fn each_once(&self, members: &[Member], has_steady_views: bool) -> Result<Loader<Self>, Error> {
        let mut config = SceneConfig {
            loader: self.config.loader.clone().for_held_out(),
            strict: true,
            samples_per_scene: 1,
            augment: Augment::default(),
            ..self.config.clone()
        };
        if members.iter().any(|member| matches!(member.part, Part::Target(_))) {
            for bucket in &mut config.buckets {
                bucket.targets = 1;
            }
        }
        Self { config, members: members.into(), has_steady_views, ..self.clone() }.loader()
    }

    /// The scenes that have failed so far. Each that was replaced was also one warning.
    pub fn failures(&self) -> Vec<SceneFailure> {
        self.lock_failures().list()
    }

    fn lock_failures(&self) -> MutexGuard<'_, Failures> {
        self.failures.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn drawn(&self, row: &Row) -> Member {
        self.members[(row.index / u64::from(self.config.samples_per_scene)) as usize]
    }

    /// The row's own scene, and then all others in an order that the row decides.
    fn candidates(&self, row: &Row) -> impl Iterator<Item = Member> {
        let drawn = self.drawn(row);
        let count = self.members.len() as u64;
        let order = Permutation::new(count, row.rng.named("replacements"));
        let all = (0..count).map(move |position| self.members[order.at(position) as usize]);
        [drawn].into_iter().chain(all.filter(move |other| other.scene != drawn.scene))
    }

    /// The first of the row's candidates that loads.
    fn load_row(&self, row: &Row, bucket: &Bucket, epoch: u64) -> Result<Sample, Error> {
        let config = &self.config;
        let tries = if config.strict { 1 } else { config.replacements.saturating_add(1) };
        let mut causes = Vec::new();
        for member in self.candidates(row) {
            let Member { scene, views, part } = member;
            let cause = if !self.is_short(member, bucket) {
                let rng = self.rng_for(row, scene);
                let request = SceneRequest { scene, views, bucket, epoch, rng, part, config };
                match self.load_scene(request)? {
                    Ok(sample) => return Ok(sample),
                    Err(cause) => cause,
                }
            } else if config.strict {
                self.describe_shortage(member, bucket)
            } else {
                continue;
            };
            causes.push(self.record_failure(scene, cause)?);
            if causes.len() == tries {
                break;
            }
        }
        Err(Error::Failed { epoch, place: row.place, causes })
    }

    /// For a batch's views, both as they are loaded and as they are stacked.
    fn claim_room(&self, bucket: &Bucket, rows: usize) -> Result<tallow_files::Room, Error> {
        let config = &self.config;
        let pixel_bytes = 3 + 4 * u64::from(config.depth) + u64::from(config.masks);
        let sizes = [bucket.size, config.augment.to_load(bucket).size];
        let pixels: u64 = sizes.iter().map(|size| (size.height * size.width) as u64).sum();
        let view_bytes = pixels * pixel_bytes + 2 * size_of::<crate::View>() as u64;
        let bytes = view_bytes.saturating_mul((rows * (bucket.inputs + bucket.targets)) as u64);
        Ok(tallow_files::Room::claim(bytes).ok_or(tallow_loader::Error::OutOfMemory { bytes })?)
    }

    fn rng_for(&self, row: &Row, scene: usize) -> Rng {
        if self.has_steady_views {
            return Rng::new(&[self.config.split_seed, scene as u64]).named("validation");
        }
        row.rng.clone()
    }

    fn is_short(&self, member: Member, bucket: &Bucket) -> bool {
        let needed = member.part.views_needed(bucket, &self.config);
        member.count_views(&*self.source, &self.config).is_some_and(|views| views < needed)
    }

    fn describe_shortage(&self, member: Member, bucket: &Bucket) -> String {
        let needed = self.config.views_needed(bucket);
        let views = member.count_views(&*self.source, &self.config).unwrap_or(0);
        let kind = match member.views {
            Split::Train => String::new(),
            held_out => format!("{held_out} "),
        };
        format!("it has {views} {kind}view(s), and the bucket {bucket} needs {needed}")
    }

    /// The inner error is a fault of the scene, which another may replace. The outer one ends the
    /// epoch: it is of the storage, or of the settings.
    fn load_scene(&self, request: SceneRequest<'_>) -> Result<Result<Sample, String>, Error> {
        if !self.config.strict {
            self.lock_failures().count_attempt();
        }
        let retries = if self.source.is_remote() { 0 } else { self.config.retries };
        let error = match with_retries(retries, || Sample::load(&*self.source, request.clone())) {
            Ok(sample) => return Ok(Ok(sample)),
            Err(error) => error,
        };
        if error.is_of_storage() {
            let scene = self.source.name(request.scene);
            return Err(Error::Unreadable { scene, cause: error.to_string() });
        }
        if let Some(Error::UnknownDepthUnit { path }) = error.downcast_ref() {
            return Err(Error::UnknownDepthUnit { path: path.clone() });
        }
        Ok(Err(error.to_string()))
    }

    /// Gives the cause with the scene's name, or an error once too many scenes have been replaced.
    fn record_failure(&self, scene: usize, cause: String) -> Result<String, Error> {
        let name = self.source.name(scene);
        let message = format!("{name}: {cause}");
        let mut failures = self.lock_failures();
        failures.record(scene, name, cause);
        if self.config.strict {
            return Ok(message);
        }
        let is_new = failures.mark_replaced(scene);
        if !self.config.allow_unusable_scenes
            && let Some(count) = failures.too_many_replaced(self.members.len())
        {
            return Err(self.too_many_damaged(count, &message));
        }
        if is_new {
            log::warn!("{message}; another scene takes its place");
        }
        Ok(message)
    }
}

impl Dataset for SceneDataset {
    type Batch = SceneBatch;
    type Error = Error;

    fn samples(&self) -> u64 {
        (self.members.len() as u64).saturating_mul(self.config.samples_per_scene.into())
    }

    fn fingerprint(&self) -> u64 {
        let of_source = self.source.fingerprint();
        let has_held_out_views = self
            .members
            .iter()
            .any(|member| member.views != Split::Train || member.part != Part::Whole);
        let has_every_scene = self.members.len() == self.source.scenes();
        if has_every_scene && !has_held_out_views && self.config.samples_per_scene == 1 {
            return of_source;
        }
        let scenes = self.members.iter().map(|member| member.scene as u64);
        let repeats = self.config.samples_per_scene.into();
        let mut fingerprint = Fingerprint::new().number(of_source).number(repeats).numbers(scenes);
        if has_held_out_views {
            for member in self.members.iter() {
                let views = member.count_views(&*self.source, &self.config).unwrap_or(0);
                fingerprint = fingerprint.text(member.views.name()).number(views as u64);
            }
        }
        fingerprint.finish()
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
        let _room = self.claim_room(bucket, step.batch_size())?;
        let rows: Vec<_> = step.rows().collect();
        // Filler rows all repeat the epoch's last sample, so it is loaded only once.
        let distinct = &rows[..step.real_rows().max(1)];
        let loaded: Vec<_> =
            distinct.par_iter().map(|row| self.load_row(row, bucket, step.epoch())).collect();
        let loaded = loaded.into_iter().collect::<Result<Vec<_>, _>>()?;
        let samples: Vec<_> =
            (0..rows.len()).map(|row| &loaded[row.min(distinct.len() - 1)]).collect();
        let drawn = rows.iter().map(|row| self.drawn(row).scene as u64).collect();
        let names = samples.iter().map(|sample| self.source.name(sample.scene)).collect();
        Ok(SceneBatch::stack(step.bucket(), bucket, &samples, drawn, names, step.real_rows()))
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
