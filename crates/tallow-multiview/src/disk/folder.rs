use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use tallow_loader::Rng;

use super::discover::{Found, discover};
use super::fixed_frames::FixedFrames;
use super::scene::{self, Frame, SceneInfo};
use crate::{Error, SceneConfig, SceneRequest, SceneSource, Size, SourceError, View, image};

/// The cameras of this many frames stay in memory, about 15 MB. Other scenes' are read at each use.
const KEPT_FRAMES: usize = 50_000;
const NAMED_IN_A_WARNING: usize = 5;

/// Scenes on disk: one, a folder of them at any depth, or a file that lists them.
///
/// A scene with no image is left out. One whose cameras cannot be read stays in, and fails when it
/// is loaded, so that it is reported and replaced like any other. Clones are cheap.
#[derive(Clone, Debug)]
pub struct SceneFolder {
    scenes: Arc<[Scene]>,
    left_out: Arc<[SceneInfo]>,
    config: SceneConfig,
}

#[derive(Debug)]
struct Scene {
    found: Found,
    info: Result<SceneInfo, Error>,
    hash: u64,
    kept: Option<Vec<Frame>>,
    fixed: Option<Vec<usize>>,
}

impl SceneFolder {
    /// Reads every camera file and looks which images are there, but reads no image.
    pub fn open(path: impl AsRef<Path>, config: &SceneConfig) -> Result<Self, Error> {
        let (path, room) = (path.as_ref(), AtomicUsize::new(KEPT_FRAMES));
        let (mut found, fixed) =
            (discover(path)?, config.frames.as_deref().map(FixedFrames::read).transpose()?);
        if let Some((fixed, file)) = fixed.as_ref().zip(config.frames.as_deref()) {
            found.retain(|scene| fixed.of(&scene.path).is_some());
            match fixed.wanted_scenes().saturating_sub(found.len()) {
                _ if found.is_empty() => {
                    return Err(Error::invalid(
                        file,
                        format!("it names no scene of {}", path.display()),
                    ));
                }
                0 => {}
                absent => log::warn!(
                    "{}: {absent} of its scenes are not in {}",
                    file.display(),
                    path.display()
                ),
            }
        }
        let scenes: Vec<_> = found
            .into_par_iter()
            .map(|found| Scene::open(found, fixed.as_ref(), config, &room))
            .collect();
        let scenes = scenes.into_iter().collect::<Result<Vec<_>, _>>()?;

        let (mut scenes, empty): (Vec<_>, Vec<_>) =
            scenes.into_iter().partition(|scene| scene.views() != Some(0));
        let left_out: Arc<[_]> = empty.into_iter().filter_map(|scene| scene.info.ok()).collect();
        warn("left out, having none of their images", left_out.iter());
        warn(
            "used without their missing images",
            scenes
                .iter()
                .filter_map(|scene| scene.info.as_ref().ok())
                .filter(|info| info.views < info.listed),
        );
        if scenes.iter().all(|scene| scene.info.is_err()) {
            return Err(scenes
                .drain(..)
                .find_map(|scene| scene.info.err())
                .unwrap_or(Error::NoScenes { path: path.into() }));
        }
        Ok(Self { scenes: scenes.into(), left_out, config: config.clone() })
    }

    /// What a scene's camera file says, or why it cannot be read.
    ///
    /// # Panics
    /// If there is no such scene, as for [`view`](Self::view).
    pub fn info(&self, scene: usize) -> Result<&SceneInfo, &Error> {
        self.scenes[scene].info.as_ref()
    }

    /// The scenes that have none of their images.
    pub fn left_out(&self) -> &[SceneInfo] {
        &self.left_out
    }

    /// One of a scene's views, counted among those that have their image, with its pose in the world.
    pub fn view(&self, scene: usize, view: usize, size: Size) -> Result<View, Error> {
        let frames = self.frames(scene)?;
        let missing =
            || Error::invalid(&self.scenes[scene].found.path, format!("there is no view {view}"));
        self.load_frame(frames.get(view).ok_or_else(missing)?, size)
    }

    fn frames(&self, scene: usize) -> Result<Cow<'_, [Frame]>, Error> {
        let scene = &self.scenes[scene];
        if let Some(kept) = &scene.kept {
            return Ok(kept.into());
        }
        let (_, frames) = scene::read(&scene.found, &self.config)?;
        if hash(&frames) != scene.hash {
            return Err(Error::invalid(
                &scene.found.path,
                "the scene has changed since it was opened",
            ));
        }
        Ok(frames.into())
    }

    fn load_frame(&self, frame: &Frame, size: Size) -> Result<View, Error> {
        let (pixels, intrinsics) = image::load(&frame.image, &frame.camera, size, &self.config)?;
        Ok(View {
            pixels,
            intrinsics,
            c2w: frame.c2w.rows(),
            frame: frame.number,
            path: frame.image.clone(),
        })
    }
}

impl Scene {
    fn open(
        found: Found,
        fixed: Option<&FixedFrames>,
        config: &SceneConfig,
        room: &AtomicUsize,
    ) -> Result<Self, Error> {
        let (info, frames) = match scene::read(&found, config) {
            Ok(read) => read,
            Err(error) => {
                return Ok(Self { found, info: Err(error), hash: 0, kept: None, fixed: None });
            }
        };
        let fixed =
            fixed.map(|fixed| fixed.places(&found.path, &frames, &config.buckets)).transpose()?;
        let fits = room
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |room| {
                room.checked_sub(frames.len())
            })
            .is_ok();
        Ok(Self { found, info: Ok(info), hash: hash(&frames), kept: fits.then_some(frames), fixed })
    }

    fn views(&self) -> Option<usize> {
        self.info.as_ref().ok().map(|info| info.views)
    }
}

/// Of which frames there are and where they stand, so that neither paths nor the choice of image
/// folder matter.
fn hash(frames: &[Frame]) -> u64 {
    let numbers = frames.iter().flat_map(|frame| {
        [frame.number as u64]
            .into_iter()
            .chain(frame.c2w.position.map(|x| (x as f32).to_bits().into()))
    });
    numbers.fold(Rng::new(&[]), |rng, number| rng.fork(number)).next_u64()
}

fn warn<'a>(what: &str, scenes: impl Iterator<Item = &'a SceneInfo> + Clone) {
    let describe = |info: &SceneInfo| {
        format!("{} ({} of {} images are there)", info.path.display(), info.views, info.listed)
    };
    let named =
        scenes.clone().take(NAMED_IN_A_WARNING).map(describe).collect::<Vec<_>>().join(", ");
    match scenes.count() {
        0 => {}
        count @ ..=NAMED_IN_A_WARNING => log::warn!("{count} scene(s) {what}: {named}"),
        count => {
            log::warn!("{count} scenes {what}: {named}, and more; `tallow scenes info` lists them")
        }
    }
}

impl SceneSource for SceneFolder {
    fn scenes(&self) -> usize {
        self.scenes.len()
    }

    fn load(&self, mut request: SceneRequest<'_>) -> Result<Vec<View>, SourceError> {
        let frames = self.frames(request.scene)?;
        let chosen = self.scenes[request.scene]
            .fixed
            .clone()
            .map_or_else(|| request.choose_frames(frames.len()), Ok)?;
        let views: Vec<_> = chosen
            .par_iter()
            .map(|&place| self.load_frame(&frames[place], request.bucket.size))
            .collect();
        Ok(views.into_iter().collect::<Result<_, _>>()?)
    }

    /// Fixed frames may repeat, and were checked against the buckets already.
    fn views(&self, scene: usize) -> Option<usize> {
        self.scenes[scene].fixed.as_ref().map(Vec::len).or(self.scenes[scene].views())
    }

    fn name(&self, scene: usize) -> String {
        self.scenes[scene].found.path.display().to_string()
    }

    fn fingerprint(&self) -> u64 {
        self.scenes.iter().fold(Rng::new(&[]), |rng, scene| rng.fork(scene.hash)).next_u64()
    }
}
