use std::borrow::Cow;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use tallow_loader::{Fingerprint, fork_safe};

use super::discover::{Found, discover};
use super::fixed_frames::FixedFrames;
use super::frame::{Frame, SceneInfo, TiePoint};
use super::{colmap, content, scene};
use crate::image::Fit;
use crate::{Error, SceneConfig, SceneRequest, SceneSource, Size, SourceError, View, image};

/// The cameras of this many frames stay in memory, about 15 MB. Other scenes' are read at each use.
const KEPT_FRAMES: usize = 50_000;
/// The most images that are opened for a cursor's fingerprint.
const FINGERPRINTED_IMAGES: usize = 128;
const NAMED_IN_A_WARNING: usize = 5;

/// Scenes on disk: one, a folder of them at any depth, or a file that lists them.
///
/// A scene with no image is left out. One whose cameras cannot be read stays in, and fails when it
/// is loaded, so that it is reported and replaced like any other. Clones are cheap.
#[derive(Clone, Debug)]
pub struct SceneFolder {
    scenes: Arc<[Scene]>,
    left_out: Arc<[SceneInfo]>,
    content: Arc<OnceLock<u64>>,
    config: SceneConfig,
}

#[derive(Debug)]
struct Scene {
    found: Found,
    info: Result<SceneInfo, Error>,
    positions_hash: u64,
    frames_hash: u64,
    kept: Option<Vec<Frame>>,
    fixed: Option<Vec<usize>>,
}

impl SceneFolder {
    /// Reads every camera file and looks which images are there, but reads no image.
    pub fn open(path: impl AsRef<Path>, config: &SceneConfig) -> Result<Self, Error> {
        let path = path.as_ref();
        fork_safe(|| Self::read(path, config))
    }

    fn read(path: &Path, config: &SceneConfig) -> Result<Self, Error> {
        let room = AtomicUsize::new(KEPT_FRAMES);
        let mut found = discover(path)?;
        let fixed = config.frames.as_deref().map(FixedFrames::read).transpose()?;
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
        Ok(Self {
            scenes: scenes.into(),
            left_out,
            content: Arc::default(),
            config: config.clone(),
        })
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
        self.load_frame(&self.chosen(scene, &[view])?[0], Fit::Cover(size))
    }

    /// Some of a scene's views, uncropped, and scaled down if a side is longer than `longest_side`.
    pub fn whole_views(
        &self,
        scene: usize,
        views: &[usize],
        longest_side: usize,
    ) -> Result<Vec<View>, Error> {
        let frames = self.chosen(scene, views)?;
        let load = |frame| self.load_frame(frame, Fit::Within(longest_side));
        frames.par_iter().map(load).collect::<Vec<_>>().into_iter().collect()
    }

    /// The poses of all of a scene's views, as in [`View::c2w`]. No image is read.
    pub fn poses(&self, scene: usize) -> Result<Vec<[[f64; 4]; 4]>, Error> {
        Ok(self.frames(scene)?.iter().map(|frame| frame.c2w.rows()).collect())
    }

    /// The reconstructed points that each of some views saw. Only a COLMAP model has any.
    pub fn tie_points(&self, scene: usize, views: &[usize]) -> Result<Vec<Vec<TiePoint>>, Error> {
        let numbers: Vec<_> = self.chosen(scene, views)?.iter().map(|frame| frame.number).collect();
        let cameras = &self.scenes[scene].found.cameras;
        if !colmap::is_cameras_file(cameras) {
            return Ok(vec![Vec::new(); views.len()]);
        }
        colmap::tie_points(cameras, self.config.undistort, &numbers)
    }

    fn chosen(&self, scene: usize, views: &[usize]) -> Result<Vec<Frame>, Error> {
        let frames = self.frames(scene)?;
        let path = &self.scenes[scene].found.path;
        let missing = |view| Error::invalid(path, format!("there is no view {view}"));
        views.iter().map(|&view| frames.get(view).cloned().ok_or_else(|| missing(view))).collect()
    }

    /// Of every frame, and of an excerpt of evenly spaced images. One that can't be read adds nothing.
    fn hash_content(&self) -> u64 {
        let stride = self.scenes.len().div_ceil(FINGERPRINTED_IMAGES);
        let images_each = FINGERPRINTED_IMAGES.div_ceil(self.scenes.len());
        let of_images = |scene| {
            let frames = self.frames(scene).unwrap_or_default();
            let sample = frames.iter().step_by(frames.len().div_ceil(images_each).max(1));
            Vec::from_iter(sample.flat_map(|frame| content::of_image(&frame.image)))
        };
        let scenes = (0..self.scenes.len()).into_par_iter().step_by(stride);
        let images: Vec<_> = scenes.flat_map_iter(of_images).collect();
        let frames = self.scenes.iter().map(|scene| scene.frames_hash);
        Fingerprint::new().numbers(frames).numbers(images).finish()
    }

    fn frames(&self, scene: usize) -> Result<Cow<'_, [Frame]>, Error> {
        let scene = &self.scenes[scene];
        if let Some(kept) = &scene.kept {
            return Ok(kept.into());
        }
        let (_, frames) = scene::read(&scene.found, &self.config)?;
        if content::of_positions(&frames) != scene.positions_hash {
            return Err(Error::invalid(
                &scene.found.path,
                "the scene has changed since it was opened",
            ));
        }
        Ok(frames.into())
    }

    fn load_frame(&self, frame: &Frame, fit: Fit) -> Result<View, Error> {
        let (pixels, intrinsics) = image::load(&frame.image, &frame.camera, fit, &self.config)?;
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
                return Ok(Self {
                    found,
                    info: Err(error),
                    positions_hash: 0,
                    frames_hash: 0,
                    kept: None,
                    fixed: None,
                });
            }
        };
        let fixed =
            fixed.map(|fixed| fixed.places(&found.path, &frames, &config.buckets)).transpose()?;
        let fits = room
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |room| {
                room.checked_sub(frames.len())
            })
            .is_ok();
        Ok(Self {
            found,
            info: Ok(info),
            positions_hash: content::of_positions(&frames),
            frames_hash: content::of_frames(&frames),
            kept: fits.then_some(frames),
            fixed,
        })
    }

    fn views(&self) -> Option<usize> {
        self.info.as_ref().ok().map(|info| info.views)
    }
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
            .map(|&place| self.load_frame(&frames[place], Fit::Cover(request.bucket.size)))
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
        Fingerprint::new().numbers(self.scenes.iter().map(|scene| scene.positions_hash)).finish()
    }

    fn content_fingerprint(&self) -> Option<u64> {
        Some(*self.content.get_or_init(|| fork_safe(|| self.hash_content())))
    }
}
