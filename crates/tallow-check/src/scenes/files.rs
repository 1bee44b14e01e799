//! The check `files`: every camera file parses, and images decode.

use anyhow::{Result, bail};
use rayon::prelude::*;
use tallow_loader::Rng;
use tallow_multiview::{SceneConfig, SceneFolder, SceneInfo, SceneSource, Size, Split};

use super::model::SIDE;
use super::sample;
use crate::finding::counted;
use crate::session::Session;

/// Bounds on the work, so that large collections and large photos take about as long as small ones.
pub(super) const MOST_VERIFIED_VIEWS: usize = 2000;
const MOST_BYTES_IN_A_CHECK: u64 = 500 << 20;

pub(super) struct Opened {
    pub(super) folder: SceneFolder,
    pub(super) held_out: Option<SceneFolder>,
    /// The job's settings, which may have no bucket.
    pub(super) config: SceneConfig,
    /// The scenes that the files do not hold out.
    pub(super) training_scenes: Vec<usize>,
    /// How many views of this data one check can afford to load.
    pub(super) affordable_views: u64,
}

pub(super) fn open_and_verify(session: &mut Session<'_>) -> Result<(Opened, String)> {
    let asked = &session.config.scenes;
    let mut config =
        if session.config.scenes_dir.is_some() { asked.clone() } else { SceneConfig::default() };
    config.seed = session.config.seed.unwrap_or(asked.seed);
    config.threads = asked.threads;
    let synthetic = |name: &str, count| {
        let folder = session.scratch.join(name);
        sample::make(&folder, count, Rng::new(&[config.seed]).named(name))?;
        anyhow::Ok(SceneFolder::open(folder, &config)?)
    };
    let (folder, held_out) = match &session.config.scenes_dir {
        Some(path) => (SceneFolder::open(path, &config)?, None),
        None => (synthetic("scenes", 128)?, Some(synthetic("held-out scenes", 24)?)),
    };

    let infos = every_info(&folder)?;
    let views: Vec<_> = infos.iter().map(|info| info.views).collect();
    let decoded = decode_some(session, &folder, &views)?;
    let mut detail = format!(
        "{}; {} of {} listed images are there, and {decoded} were decoded",
        counted(infos.len(), "scene"),
        views.iter().sum::<usize>(),
        infos.iter().map(|info| info.listed).sum::<usize>(),
    );
    let left_out = folder.left_out();
    if !left_out.is_empty() {
        let names: Vec<_> =
            left_out.iter().take(10).map(|info| info.path.display().to_string()).collect();
        detail +=
            &format!("; {} left out for having no image: {}", left_out.len(), names.join(", "));
    }
    let affordable_views = affordable_views(&infos);
    let mut training_scenes = Vec::from_iter(0..folder.scenes());
    training_scenes.retain(|&scene| folder.split(scene) == Split::Train);
    Ok((Opened { folder, held_out, config, training_scenes, affordable_views }, detail))
}

fn every_info(folder: &SceneFolder) -> Result<Vec<&SceneInfo>> {
    let infos = (0..folder.scenes()).map(|scene| folder.info(scene));
    let broken: Vec<_> = infos.clone().filter_map(Result::err).collect();
    if let Some(first) = broken.first() {
        bail!(
            "the cameras of {} cannot be used; the first: {first}",
            counted(broken.len(), "scene")
        );
    }
    Ok(infos.flatten().collect())
}

fn affordable_views(infos: &[&SceneInfo]) -> u64 {
    let views = infos.iter().map(|info| info.views as u64).sum::<u64>();
    let bytes = infos.iter().map(|info| info.bytes).fold(0, u64::saturating_add);
    MOST_BYTES_IN_A_CHECK / (bytes / views.max(1)).max(1)
}

/// Decodes evenly spaced images, with the depth maps and masks that the job uses. Gives their number.
fn decode_some(session: &mut Session<'_>, folder: &SceneFolder, views: &[usize]) -> Result<usize> {
    let all = views
        .iter()
        .enumerate()
        .flat_map(|(scene, &views)| (0..views).map(move |view| (scene, view)));
    let chosen: Vec<_> =
        all.step_by(views.iter().sum::<usize>().div_ceil(MOST_VERIFIED_VIEWS)).collect();
    let decode = |&(scene, view): &(usize, usize)| {
        folder.view(scene, view, Size { height: SIDE, width: SIDE }).map(drop)
    };
    for (done, group) in chosen.chunks(64).enumerate() {
        let outcomes: Vec<_> = group.par_iter().map(decode).collect();
        outcomes.into_iter().collect::<Result<(), _>>()?;
        session.progress((done * 64 + group.len()) as u64, chosen.len() as u64);
    }
    Ok(chosen.len())
}
