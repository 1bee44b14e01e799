//! The suite `scenes`: posed photos, from their camera files to a model that predicts views.

mod model;
mod sample;

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use tallow_loader::{Loader, Rng};
use tallow_multiview::{
    Bucket, Poses, SceneBatch, SceneConfig, SceneDataset, SceneFolder, SceneSource, Size,
};

use self::model::{NextView, SIDE};
use crate::session::Session;
use crate::training::Data;
use crate::{coverage, learning};

pub(crate) const CHECKS: &[&str] = &["files", "shapes", "ranks"];

/// Bounds on the work, so that large collections and large photos take about as long as small ones.
const MOST_VERIFIED_VIEWS: usize = 2000;
const MOST_BYTES_IN_A_CHECK: u64 = 500 << 20;

struct Opened {
    folder: SceneFolder,
    held_out: Option<SceneFolder>,
    /// The job's settings, which may have no bucket.
    config: SceneConfig,
    most_views: usize,
    /// How many views of this data one check can afford to load.
    affordable_views: u64,
}

pub(crate) fn run(session: &mut Session<'_>) -> Option<()> {
    let opened = session.obtain("files", open_and_verify)?;
    let train = session.obtain("shapes", |session| {
        session.contact_sheet = Some(contact_sheet(&opened)?);
        verify_buckets(&opened)
    })?;
    session.check("ranks", |session| cover_an_epoch(session, &opened));
    learning::run(session, &train)
}

fn open_and_verify(session: &mut Session<'_>) -> Result<(Opened, String)> {
    let asked = &session.config.scenes;
    let mut config =
        if session.config.scenes_dir.is_some() { asked.clone() } else { SceneConfig::default() };
    (config.seed, config.threads) = (session.config.seed.unwrap_or(asked.seed), asked.threads);
    let made = |name: &str, count| {
        let folder = session.scratch.join(name);
        sample::make(&folder, count, Rng::new(&[config.seed]).named(name))?;
        anyhow::Ok(SceneFolder::open(folder, &config)?)
    };
    let (folder, held_out) = match &session.config.scenes_dir {
        Some(path) => (SceneFolder::open(path, &config)?, None),
        None => (made("scenes", 128)?, Some(made("held-out scenes", 24)?)),
    };

    let infos = (0..folder.scenes()).map(|scene| folder.info(scene).map_err(ToString::to_string));
    let (sound, broken): (Vec<_>, Vec<_>) = infos.partition(Result::is_ok);
    if let Some(Err(first)) = broken.first() {
        bail!("the cameras of {} scene(s) cannot be used; the first: {first}", broken.len());
    }
    let counts: Vec<_> = sound.iter().flatten().map(|info| info.views).collect();
    let (views, listed) = (
        counts.iter().sum::<usize>(),
        sound.iter().flatten().map(|info| info.listed).sum::<usize>(),
    );
    let all = counts
        .iter()
        .enumerate()
        .flat_map(|(scene, &views)| (0..views).map(move |view| (scene, view)));
    let chosen: Vec<_> = all.step_by(views.div_ceil(MOST_VERIFIED_VIEWS)).collect();
    let mut bytes = 0;
    for (done, group) in chosen.chunks(64).enumerate() {
        let decode = |&(scene, view): &(usize, usize)| {
            Ok(folder.view(scene, view, Size { height: SIDE, width: SIDE })?.path.metadata()?.len())
        };
        bytes += group
            .par_iter()
            .map(decode)
            .collect::<Vec<Result<u64>>>()
            .into_iter()
            .sum::<Result<u64>>()?;
        session.progress((done * 64 + group.len()) as u64, chosen.len() as u64);
    }

    let mut detail = format!(
        "{} scene(s); {views} of {listed} listed images are there, and {} were decoded",
        counts.len(),
        chosen.len()
    );
    if let Some(left_out) = Some(folder.left_out()).filter(|scenes| !scenes.is_empty()) {
        let names: Vec<_> =
            left_out.iter().take(10).map(|info| info.path.display().to_string()).collect();
        detail +=
            &format!("; {} left out for having no image: {}", left_out.len(), names.join(", "));
    }
    let affordable_views = MOST_BYTES_IN_A_CHECK * chosen.len() as u64 / bytes.max(1);
    Ok((
        Opened {
            folder,
            held_out,
            config,
            most_views: counts.into_iter().max().unwrap_or(0),
            affordable_views,
        },
        detail,
    ))
}

impl Opened {
    /// The job's settings with small buckets that this data can fill.
    fn fitted(&self, batch_sizes: &[usize]) -> SceneConfig {
        let mut config = self.config.clone();
        let (inputs, targets) = match config.buckets.first().filter(|_| config.frames.is_some()) {
            Some(bucket) => (bucket.inputs, bucket.targets),
            None => (if self.most_views >= 3 { 2 } else { 1 }, 1),
        };
        let size = Size { height: SIDE, width: SIDE };
        config.buckets = batch_sizes
            .iter()
            .map(|&scenes| Bucket::new(size, inputs, targets, scenes.min(self.folder.scenes())))
            .collect();
        (config.strict, config.overlap) = (false, config.overlap || self.most_views == 1);
        config
    }
}

fn loader(folder: &SceneFolder, config: SceneConfig) -> Result<Loader<SceneDataset>> {
    Ok(SceneDataset::new(folder.clone(), config)?.train()?)
}

fn contact_sheet(opened: &Opened) -> Result<Vec<u8>> {
    let mut config = opened.fitted(&[3]);
    (config.buckets[0].size, config.prefetch) = (Size { height: 96, width: 128 }, 1);
    Ok(loader(&opened.folder, config)?
        .epoch(0)
        .next()
        .context("there is no batch")??
        .contact_sheet())
}

/// Loads a batch of each of the job's own buckets, at its full size. Gives the task to train on.
fn verify_buckets(opened: &Opened) -> Result<(NextView, String)> {
    let job =
        if opened.config.buckets.is_empty() { opened.fitted(&[2]) } else { opened.config.clone() };
    for bucket in job.buckets.iter().filter(|bucket| bucket.weight > 0.0) {
        let mut config = job.clone();
        (config.buckets, config.keep_remainder, config.prefetch) = (vec![bucket.clone()], true, 1);
        verify_shapes(
            &loader(&opened.folder, config)?.epoch(0).next().context("there is no batch")??,
            bucket,
        )?;
    }
    let names: Vec<_> = job.buckets.iter().map(Bucket::to_string).collect();
    let fitted = if opened.config.buckets.is_empty() { ", fitted to the data" } else { "" };

    // The small model has no way to take a world's arbitrary scale.
    let mut config = opened.fitted(&[8]);
    config.poses = Poses::First;
    let bucket = config.buckets[0].clone();
    let held_out =
        opened.held_out.as_ref().map(|folder| loader(folder, config.clone())).transpose()?;
    let data =
        Data { train: loader(&opened.folder, config)?, is_made: held_out.is_some(), held_out };
    Ok((
        NextView::new(data, bucket, opened.affordable_views),
        format!("batches have the shapes of {}{fitted}", names.join(", ")),
    ))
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

fn cover_an_epoch(session: &mut Session<'_>, opened: &Opened) -> Result<String> {
    let config = opened.fitted(&[2, 1]);
    let views_in_a_step =
        (coverage::RANKS * 2 * (config.buckets[0].inputs + config.buckets[0].targets)) as u64;
    let ranks = coverage::ranks(&loader(&opened.folder, config)?)?;
    let real = |batch: Result<SceneBatch, _>| {
        Ok(batch.map(|batch| (batch.bucket, batch.drawn[..batch.real_rows].to_vec()))?)
    };
    let batches = ranks.iter().map(|rank| rank.epoch(0).map(real)).collect();
    let most_steps =
        (opened.affordable_views.min(MOST_VERIFIED_VIEWS as u64) / views_in_a_step).max(2);
    coverage::verify(
        session,
        batches,
        opened.folder.scenes() as u64,
        ranks[0].steps_per_epoch(),
        most_steps,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_of_another_bucket_or_with_a_broken_camera_fails() {
        let (dir, mut config) = (tempfile::tempdir().unwrap(), SceneConfig::default());
        sample::make(dir.path(), 1, Rng::new(&[])).unwrap();
        let bucket: Bucket = "4x6:2+1:1".parse().unwrap();
        config.buckets = vec![bucket.clone()];
        let mut batch = SceneDataset::open(dir.path(), config)
            .unwrap()
            .train()
            .unwrap()
            .epoch(0)
            .next()
            .unwrap()
            .unwrap();
        verify_shapes(&batch, &bucket).unwrap();
        assert!(verify_shapes(&batch, &"6x4:2+1:1".parse().unwrap()).is_err());
        batch.targets.c2w[(0, 0, 0, 3)] = f32::NAN;
        assert!(verify_shapes(&batch, &bucket).is_err());
    }
}
