//! The checks that load batches: `shapes`, `ranks` and `loading`.

use anyhow::{Context, Result, bail, ensure};
use tallow_loader::Loader;
use tallow_multiview::{
    Augment, Bucket, Poses, SceneBatch, SceneConfig, SceneDataset, SceneFolder, SceneSource, Size,
};

use super::files::{MOST_VERIFIED_VIEWS, Opened};
use super::model::{NextView, SIDE};
use crate::finding::{Finding, Share};
use crate::session::Session;
use crate::training::Data;
use crate::{coverage, loading};

/// The image size that `loading` uses if the config names no bucket and the folder is not prepared.
const USUAL_SIZE: Size = Size { height: 256, width: 256 };

impl Opened {
    /// The job's settings with small buckets that this data can fill.
    fn fitted(&self, batch_sizes: &[usize]) -> SceneConfig {
        let views = self.training_scenes.iter().flat_map(|&scene| self.folder.views(scene));
        let most_views = views.max().unwrap_or(0);
        let mut config = self.config.clone();
        let (inputs, targets) = match config.buckets.first() {
            Some(bucket) if config.frames.is_some() => (bucket.inputs, bucket.targets),
            _ if most_views >= 3 => (2, 1),
            _ => (1, 1),
        };
        let most_scenes = self.training_scenes.len().max(1);
        let size = Size { height: SIDE, width: SIDE };
        let bucket = |&scenes: &usize| Bucket::new(size, inputs, targets, scenes.min(most_scenes));
        config.buckets = batch_sizes.iter().map(bucket).collect();
        config.strict = false;
        // These buckets are not the job's, and `ranks` names the scenes that are replaced.
        config.allow_unusable_scenes = true;
        config.validation = 0.0;
        config.validation_views = 0.0;
        config.targets_between_inputs &= inputs > 1;
        config.test = 0.0;
        config.samples_per_scene = 1;
        config.augment = Augment::default();
        config.overlap |= most_views == 1;
        config
    }

    fn buckets_in_use(&self) -> impl Iterator<Item = &Bucket> {
        self.config.buckets.iter().filter(|bucket| bucket.weight > 0.0)
    }
}

fn loader(folder: &SceneFolder, config: SceneConfig) -> Result<Loader<SceneDataset>> {
    Ok(SceneDataset::new(folder.clone(), config)?.train()?)
}

fn first_batch(folder: &SceneFolder, mut config: SceneConfig) -> Result<SceneBatch> {
    config.keep_remainder = true;
    config.prefetch = 1;
    Ok(loader(folder, config)?.epoch(0).next().context("there is no batch")??)
}

pub(super) fn contact_sheet(opened: &Opened) -> Result<Vec<u8>> {
    let mut config = opened.fitted(&[3]);
    config.buckets[0].size = Size { height: 96, width: 128 };
    Ok(first_batch(&opened.folder, config)?.contact_sheet())
}

pub(super) fn task(opened: &Opened) -> Result<NextView> {
    let mut config = opened.fitted(&[8]);
    // The small model has no way to take a world's arbitrary scale.
    config.poses = Poses::First;
    let bucket = config.buckets[0].clone();
    let held_out =
        opened.held_out.as_ref().map(|folder| loader(folder, config.clone())).transpose()?;
    let data =
        Data { train: loader(&opened.folder, config)?, is_synthetic: held_out.is_some(), held_out };
    Ok(NextView::new(data, bucket, opened.affordable_views))
}

/// Loads a batch of each of the job's own buckets, at its full size.
pub(super) fn verify_buckets(opened: &Opened) -> Result<String> {
    let is_fitted = opened.config.buckets.is_empty();
    let job = if is_fitted { opened.fitted(&[2]) } else { opened.config.clone() };
    for bucket in job.buckets.iter().filter(|bucket| bucket.weight > 0.0) {
        let mut config = job.clone();
        config.buckets = vec![bucket.clone()];
        verify_shapes(&first_batch(&opened.folder, config)?, bucket)?;
    }
    let fitted = if is_fitted { ", fitted to the data" } else { "" };
    Ok(format!("batches have the shapes of {}{fitted}", names(&job.buckets)))
}

fn names(buckets: &[Bucket]) -> String {
    buckets.iter().map(Bucket::to_string).collect::<Vec<_>>().join(", ")
}

fn verify_shapes(batch: &SceneBatch, bucket: &Bucket) -> Result<()> {
    let &Bucket { size: Size { height, width }, batch_size, .. } = bucket;
    for (name, views, count) in
        [("inputs", &batch.inputs, bucket.inputs), ("targets", &batch.targets, bucket.targets)]
    {
        let found = [views.images.shape(), views.intrinsics.shape(), views.c2w.shape()];
        let expected = [
            &[batch_size, count, 3, height, width][..],
            &[batch_size, count, 4],
            &[batch_size, count, 4, 4],
        ];
        ensure!(found == expected, "the {name} of bucket {bucket} have the shapes {found:?}");
        ensure!(
            views.intrinsics.iter().chain(&views.c2w).all(|x| x.is_finite()),
            "the {name}' cameras are not finite"
        );
    }
    Ok(())
}

/// Takes as few views as any of the job's buckets does, so a scene that is replaced here is never
/// trained on.
pub(super) fn cover_an_epoch(session: &mut Session<'_>, opened: &Opened) -> Result<String> {
    let least = opened.buckets_in_use().min_by_key(|bucket| opened.config.views_needed(bucket));
    let (inputs, targets) = least.map_or((1, 1), |bucket| (bucket.inputs, bucket.targets));
    let mut config = opened.fitted(&[2, 1]);
    for bucket in &mut config.buckets {
        bucket.inputs = inputs;
        bucket.targets = targets;
    }
    let needed = config.views_needed(&config.buckets[0]);
    session.find(too_short_for_a_bucket(opened, needed));

    let ranks = coverage::ranks(&loader(&opened.folder, config)?)?;
    let real = |batch: Result<SceneBatch, _>| {
        let batch = batch?;
        verify_none_replaced(opened, &batch, ranks[0].dataset(), needed)?;
        Ok((batch.bucket, batch.drawn[..batch.real_rows].to_vec()))
    };
    let batches = ranks.iter().map(|rank| rank.epoch(0).map(real)).collect();
    let views_in_a_step = (coverage::RANKS * 2 * (inputs + targets)) as u64;
    let most_steps =
        (opened.affordable_views.min(MOST_VERIFIED_VIEWS as u64) / views_in_a_step).max(2);
    coverage::verify(
        session,
        batches,
        opened.training_scenes.len() as u64,
        ranks[0].steps_per_epoch(),
        most_steps,
    )
}

fn verify_none_replaced(
    opened: &Opened,
    batch: &SceneBatch,
    dataset: &SceneDataset,
    needed: usize,
) -> Result<()> {
    let Some(row) = batch.replaced.iter().position(|&is_replaced| is_replaced) else {
        return Ok(());
    };
    let scene = batch.drawn[row] as usize;
    let name = opened.folder.name(scene);
    let cause = match dataset.failures().into_iter().find(|failure| failure.scene == name) {
        Some(failure) => failure.cause,
        None => format!(
            "{} have fewer than the {needed} views that a batch takes",
            Share::of(scenes_with_fewer(opened, needed).count(), opened.training_scenes.len())
                .counting("scenes")
        ),
    };
    bail!(
        "{name} was replaced by {}, so it is never seen and others are seen twice: {cause}; fix \
         such scenes or leave them out",
        batch.scenes[row]
    )
}

fn scenes_with_fewer(opened: &Opened, needed: usize) -> impl Iterator<Item = usize> {
    let is_short =
        move |&scene: &usize| opened.folder.views(scene).is_some_and(|views| views < needed);
    opened.training_scenes.iter().copied().filter(is_short)
}

/// Warns of scenes too short for the job's largest bucket, if that needs more than `least` views.
fn too_short_for_a_bucket(opened: &Opened, least: usize) -> Option<Finding> {
    let bucket = opened.buckets_in_use().max_by_key(|bucket| opened.config.views_needed(bucket))?;
    let needed = opened.config.views_needed(bucket);
    if needed <= least {
        return None;
    }
    let short: Vec<_> = scenes_with_fewer(opened, needed).collect();
    let example = opened.folder.name(*short.first()?);
    Some(Finding::warning(format!(
        "{} have fewer than the {needed} views that the bucket {bucket} needs, such as {example}, \
         and are replaced in its steps; leave them out, or ask for fewer views",
        Share::of(short.len(), opened.training_scenes.len()).counting("scenes")
    )))
}

pub(super) fn load_as_the_job(session: &mut Session<'_>, opened: &Opened) -> Result<String> {
    let mut config = opened.config.clone();
    let mut batch = names(&config.buckets);
    if config.buckets.is_empty() {
        config = opened.fitted(&[4]);
        let prepared = opened.folder.info(0).ok().and_then(|info| info.prepared);
        config.buckets[0].size = prepared.unwrap_or(USUAL_SIZE);
        batch = format!("{} (the config has no bucket)", config.buckets[0]);
    }
    // Keeping the remainder lets the loader open on any data. The job's own setting is put back for
    // `measure`, which then reports data that are too small.
    let keeps_remainder = std::mem::replace(&mut config.keep_remainder, true);
    let train = loader(&opened.folder, config)?;
    let job = train.config().clone().with_keep_remainder(keeps_remainder);
    loading::measure(session, &train, job, &batch)
}

#[cfg(test)]
mod tests {
    use tallow_loader::Rng;

    use super::*;

    #[test]
    fn a_batch_of_another_bucket_or_with_a_broken_camera_fails() {
        let dir = tempfile::tempdir().unwrap();
        crate::scenes::sample::make(&dir.path().join("all"), 1, Rng::new(&[])).unwrap();
        let bucket: Bucket = "4x6:2+1:1".parse().unwrap();
        let mut config = SceneConfig::default();
        config.buckets = vec![bucket.clone()];
        let mut batch =
            first_batch(&SceneFolder::open(dir.path(), &config).unwrap(), config).unwrap();
        verify_shapes(&batch, &bucket).unwrap();
        let error = verify_shapes(&batch, &"6x4:2+1:1".parse().unwrap()).unwrap_err().to_string();
        assert!(error.contains("have the shapes"), "{error}");
        batch.targets.c2w[(0, 0, 0, 3)] = f32::NAN;
        let error = verify_shapes(&batch, &bucket).unwrap_err().to_string();
        assert_eq!(error, "the targets' cameras are not finite");
    }
}
