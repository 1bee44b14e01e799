//! The check `data` for scenes: what a seeded sample says of the images and the cameras.

use std::collections::HashMap;

use anyhow::Result;
use tallow_loader::Rng;
use tallow_multiview::SceneSource;

use super::files::Opened;
use super::inspection::{Image, Inspection, OddIntrinsics, inspect};
use super::pose_fit::{Evidence, Misfit, PoseFit, quantile};
use crate::finding::{Finding, Share, counted};
use crate::report::Picture;
use crate::session::Session;

const MOST_SCENES: usize = 32;
const MOST_VIEWS: usize = 384;
const MOST_VIEWS_OF_A_SCENE: usize = 40;
/// Each of these faults is reported once it affects this share of the images. A sound video may
/// fade to black, or hold a frame.
const BLANK: f64 = 0.02;
const REPEATED: f64 = 0.02;
/// From this share of the images or scenes, training is pointless.
const NEARLY_ALL: f64 = 0.9;

pub(super) fn judge(session: &mut Session<'_>, opened: &Opened) -> Result<String> {
    let scenes = inspect_sample(session, opened)?;
    let images: Vec<_> = scenes.iter().flat_map(|scene| &scene.images).collect();
    session.find(
        [blank(&images), repeated(&images), still(&scenes), intrinsics(&scenes), shallow(&scenes)]
            .into_iter()
            .flatten(),
    );
    session.find(misfits(&scenes));
    Ok(format!(
        "looked at a sample of {} from {}; {}",
        counted(images.len(), "view"),
        counted(scenes.len(), "scene"),
        describe_fit(&scenes)
    ))
}

fn inspect_sample(session: &mut Session<'_>, opened: &Opened) -> Result<Vec<Inspection>> {
    let mut rng = Rng::new(&[opened.config.seed]).named("data");
    let mut all: Vec<_> = (0..opened.folder.scenes()).collect();
    let chosen = rng.choose(&mut all, MOST_SCENES);
    chosen.sort_unstable();
    let views = (MOST_VIEWS / chosen.len()).min(MOST_VIEWS_OF_A_SCENE);
    let mut scenes = Vec::new();
    for &scene in &*chosen {
        scenes.push(inspect(&opened.folder, scene, views, rng.fork(scene as u64))?);
        session.progress(scenes.len() as u64, chosen.len() as u64);
    }
    Ok(scenes)
}

fn blank(images: &[&Image]) -> Option<Finding> {
    let blank: Vec<_> = images.iter().filter(|image| image.is_blank).collect();
    let share = Share::of(blank.len(), images.len());
    if !share.reaches(BLANK) {
        return None;
    }
    let text = format!(
        "{} are blank, all black or of another single colour, such as {}; render or extract them again",
        share.counting("sampled images"),
        blank[0].path.display()
    );
    Some(Finding::fatal_if(share.reaches(NEARLY_ALL), text))
}

fn repeated(images: &[&Image]) -> Option<Finding> {
    let mut seen = HashMap::new();
    let mut copies = Vec::new();
    for image in images.iter().filter(|image| !image.is_blank) {
        if let Some(earlier) = seen.insert(image.hash, &image.path) {
            copies.push((earlier, &image.path));
        }
    }
    let share = Share::of(copies.len(), images.len());
    if !share.reaches(REPEATED) {
        return None;
    }
    let (original, copy) = &copies[0];
    let text = format!(
        "{} are repeated; {} equals {}; look for a scene that is there twice, or an export that \
         wrote one frame again and again",
        share.counting("sampled images"),
        copy.display(),
        original.display()
    );
    Some(Finding::fatal_if(seen.len() == 1, text))
}

fn still(scenes: &[Inspection]) -> Option<Finding> {
    let still: Vec<_> = scenes.iter().filter(|scene| scene.is_still).collect();
    let share = Share::of(still.len(), scenes.len());
    let text = format!(
        "the cameras don't move in {}; every view of {} has the same pose; look for poses that were \
         left as the identity, and estimate them again",
        share.counting("sampled scenes"),
        still.first()?.info.path.display()
    );
    Some(Finding::fatal_if(share.reaches(NEARLY_ALL), text))
}

/// Views that see less far than their cameras are apart have nothing in common.
fn shallow(scenes: &[Inspection]) -> Option<Finding> {
    let is_shallow = |scene: &&Inspection| scene.depth_reach.is_some_and(|reach| reach < 1.0);
    let shallow: Vec<_> = scenes.iter().filter(is_shallow).collect();
    Some(Finding::warning(format!(
        "in {1}, such as {0}, no depth reaches as far as the next camera; is `depth_scale` right?",
        shallow.first()?.info.path.display(),
        Share::of(shallow.len(), scenes.len()).counting("sampled scenes")
    )))
}

fn intrinsics(scenes: &[Inspection]) -> Option<Finding> {
    let odd: Vec<_> = scenes.iter().filter_map(unexplained_intrinsics).collect();
    let example = odd.iter().min_by_key(|odd| !odd.is_impossible)?;
    let text = format!(
        "the intrinsics don't fit the image in {}; {}; state `w` and `h` of the images that they \
         were calibrated on",
        Share::of(odd.len(), scenes.len()).counting("sampled scenes"),
        example.seen
    );
    let impossible = Share::of(odd.iter().filter(|odd| odd.is_impossible).count(), scenes.len());
    Some(Finding::fatal_if(impossible.reaches(NEARLY_ALL), text))
}

/// A crop rightly moves the principal point, and then the poses still fit.
fn unexplained_intrinsics(scene: &Inspection) -> Option<&OddIntrinsics> {
    match scene.pose_fit {
        Some(PoseFit::Fits(_)) => None,
        _ => scene.odd_intrinsics.as_ref(),
    }
}

/// One finding for each cause.
fn misfits(scenes: &[Inspection]) -> Vec<Finding> {
    let mut by_cause = Vec::<(String, Vec<(&Inspection, &Misfit)>)>::new();
    for scene in scenes {
        let Some(PoseFit::Misfit(misfit)) = &scene.pose_fit else { continue };
        let cause = cause(scene, misfit);
        match by_cause.iter_mut().find(|(known, _)| *known == cause) {
            Some((_, found)) => found.push((scene, misfit)),
            None => by_cause.push((cause, vec![(scene, misfit)])),
        }
    }
    let finding = |(cause, found): (String, Vec<_>)| {
        let (scene, misfit) = found[0];
        misfit_finding(Share::of(found.len(), scenes.len()), scene, misfit, &cause)
    };
    by_cause.into_iter().map(finding).collect()
}

fn cause(scene: &Inspection, misfit: &Misfit) -> String {
    match misfit.better {
        Some((convention, _)) => {
            let (fault, remedy) = convention.describe(scene.info.layout);
            format!("they are {fault}; {remedy}")
        }
        None if misfit.evidence == Evidence::PicturesAgainstTiePoints => {
            "COLMAP's own points do fit, so look for images that were renamed, rotated or replaced since".into()
        }
        None => "no other convention fits either, so look for poses that are shuffled or given to the \
                 wrong images, and for wrong intrinsics"
            .into(),
    }
}

fn misfit_finding(share: Share, scene: &Inspection, misfit: &Misfit, cause: &str) -> Finding {
    let source = if misfit.evidence == Evidence::TiePoints { "COLMAP's points" } else { "matches" };
    let error =
        if misfit.error < 1e3 { format!("{:.1}", misfit.error) } else { "over 1000".into() };
    let corrected = misfit.better.map(|(_, error)| format!(", and {error:.1} once corrected"));
    let text = format!(
        "the poses don't fit the pictures in {}; in {}, {source} in {} of views have a median \
         epipolar error of {error} pixels{}; {cause}",
        share.counting("sampled scenes"),
        scene.info.path.display(),
        counted(misfit.pairs, "pair"),
        corrected.unwrap_or_default()
    );
    let [first, second] = misfit.example.map(|view| scene.images[view].path.display());
    let caption = format!(
        "{first} and {second}. Rings of one colour mark one point. With right poses, each ring on \
         the right lies on the line of its colour, which is drawn where the point could be."
    );
    Finding {
        picture: Some(Picture { caption, png: misfit.png.clone() }),
        ..Finding::warning(text)
    }
}

fn describe_fit(scenes: &[Inspection]) -> String {
    let mut errors = Vec::new();
    let mut unknown = 0;
    for scene in scenes {
        match scene.pose_fit {
            Some(PoseFit::Fits(error)) => errors.push(error),
            Some(PoseFit::CannotTell) => unknown += 1,
            Some(PoseFit::Misfit(_)) | None => {}
        }
    }
    let mut parts = Vec::new();
    if !errors.is_empty() {
        let count = errors.len();
        let error = quantile(errors, 0.5);
        parts.push(format!(
            "the poses fit the pictures in {count} (median epipolar error {error:.2} pixels)"
        ));
    }
    if unknown > 0 {
        parts.push(format!("in {unknown} the pictures can't tell whether the poses fit"));
    }
    if parts.is_empty() { "the poses fit in none".into() } else { parts.join("; ") }
}
