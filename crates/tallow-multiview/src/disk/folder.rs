use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use tallow_files::is_url;
use tallow_loader::{Fingerprint, fork_safe, opening};

use super::fixed_frames::FixedFrames;
use super::frame::{Frame, SceneInfo, TiePoint};
use super::scene::{self, Origin, Scene};
use super::{colmap, view};
use crate::image::Fit;
use crate::retry::with_retries;
use crate::{Error, SceneConfig, SceneRequest, SceneSource, Size, SourceError, View};

/// The most images that are opened for a cursor's fingerprint.
const FINGERPRINTED_IMAGES: usize = 128;

/// Scenes on disk: one, a folder of them at any depth, a file that lists them, or a
/// [store](crate::prepare).
///
/// A scene with no image is left out. One whose cameras cannot be read stays in, and fails when it
/// is loaded, so that it is reported and replaced like any other. Clones are cheap.
#[derive(Clone, Debug)]
pub struct SceneFolder {
    path: PathBuf,
    pub(super) scenes: Arc<Vec<Scene>>,
    /// Where a file fixes them, the places of each scene's inputs and targets among its frames.
    fixed: Arc<[Option<Vec<usize>>]>,
    left_out: Arc<[SceneInfo]>,
    content: Arc<OnceLock<u64>>,
    pub(super) config: SceneConfig,
}

impl SceneFolder {
    /// Reads every camera file and looks which images are there, but reads no image. Of a store it
    /// reads only the index.
    pub fn open(path: impl AsRef<Path>, config: &SceneConfig) -> Result<Self, Error> {
        let path = path.as_ref();
        let folder = opening(is_url(path), || Self::read(path, config))?;
        folder.check_maps()?;
        folder.check_sizes()?;
        Ok(folder)
    }

    /// Without asking whether the scenes have what the config wants of them.
    pub(super) fn read(path: &Path, config: &SceneConfig) -> Result<Self, Error> {
        let config = &config.for_storage(path);
        let fixed = config.frames.as_deref().map(FixedFrames::read).transpose()?;
        let is_wanted = |scene: &Path| fixed.as_ref().is_none_or(|fixed| fixed.of(scene).is_some());
        let mut scenes = scene::read_all(path, config, &is_wanted)?;
        if let Some(fixed) = &fixed {
            // Only a chunk that cannot be read is here unasked, and it may hold scenes that are wanted.
            if let Some(broken) = scenes.iter().position(|scene| !is_wanted(&scene.path)) {
                scenes.swap_remove(broken).info?;
            }
            fixed.account_for(path, scenes.len())?;
        }
        scene::warn_of(&scenes);
        let places = fixed.map_or(Ok(Vec::new()), |fixed| fixed_places(&fixed, &scenes, config))?;

        let empty = scenes.extract_if(.., |scene| scene.views() == Some(0));
        let left_out = empty.filter_map(|scene| scene.info.ok()).collect();
        if scenes.iter().all(|scene| scene.info.is_err()) {
            let first = scenes.into_iter().find_map(|scene| scene.info.err());
            return Err(first.unwrap_or(Error::NoScenes { path: path.into() }));
        }
        Ok(Self {
            path: path.into(),
            scenes: scenes.into(),
            fixed: places.into(),
            left_out,
            content: Arc::default(),
            config: config.clone(),
        })
    }

    fn infos(&self) -> impl Iterator<Item = &SceneInfo> {
        self.scenes.iter().flat_map(|scene| &scene.info)
    }

    /// The size of a store's views.
    pub(super) fn prepared(&self) -> Option<Size> {
        self.infos().find_map(|info| info.prepared)
    }

    fn check_maps(&self) -> Result<(), Error> {
        let (map, advice) = if self.config.depth && self.infos().all(|info| info.depths == 0) {
            (
                "a depth map",
                "frames name theirs as `depth_file_path`, or `depth_path` names a folder",
            )
        } else if self.config.masks && self.infos().all(|info| info.masks == 0) {
            (
                "a mask",
                "frames name theirs as `mask_path`, or the setting `mask_path` names a folder",
            )
        } else {
            return Ok(());
        };
        let of_store =
            "there was none, or none could be read, or none was kept when it was prepared";
        let advice = self.prepared().map_or(advice, |_| of_store);
        Err(Error::invalid(&self.path, format!("no view has {map}; {advice}")))
    }

    /// A store's views are never enlarged for a bucket.
    fn check_sizes(&self) -> Result<(), Error> {
        let Some(prepared) = self.prepared() else { return Ok(()) };
        for bucket in self.config.buckets.iter().filter(|bucket| bucket.weight > 0.0) {
            let needed = self.config.augment.to_load(bucket).size;
            if !needed.fits_in(prepared) {
                let cause = format!(
                    "its views are {prepared}, and the bucket {bucket} needs {needed}; prepare the scenes again with a larger size"
                );
                return Err(Error::invalid(&self.path, cause));
            }
        }
        Ok(())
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
        match &self.scenes[scene].origin {
            Origin::Cameras(found) if colmap::is_cameras_file(&found.cameras) => {
                colmap::tie_points(&found.cameras, &self.config, &numbers)
            }
            _ => Ok(vec![Vec::new(); views.len()]),
        }
    }

    fn chosen(&self, scene: usize, views: &[usize]) -> Result<Vec<Frame>, Error> {
        let frames = self.frames(scene)?;
        let path = &self.scenes[scene].path;
        let missing = |view| Error::invalid(path, format!("there is no view {view}"));
        views.iter().map(|&view| frames.get(view).cloned().ok_or_else(|| missing(view))).collect()
    }

    /// Of every frame, and of an excerpt of evenly spaced images. One that can't be read adds nothing.
    fn hash_content(&self) -> u64 {
        let stride = self.scenes.len().div_ceil(FINGERPRINTED_IMAGES);
        let images_each = FINGERPRINTED_IMAGES.div_ceil(self.scenes.len());
        let of_images = |scene| {
            let frames = self.frames(scene)?;
            let sample = frames.iter().step_by(frames.len().div_ceil(images_each).max(1));
            sample.flat_map(|frame| frame.image.excerpt_hash().transpose()).collect()
        };
        let patiently = |scene| -> Vec<_> {
            with_retries::<_, Error>(self.config.retries, || of_images(scene)).unwrap_or_default()
        };
        let scenes = (0..self.scenes.len()).into_par_iter().step_by(stride);
        let images: Vec<_> = scenes.flat_map_iter(patiently).collect();
        let frames = self.scenes.iter().map(|scene| scene.hashes.frames);
        Fingerprint::new().numbers(frames).numbers(images).finish()
    }

    fn frames(&self, scene: usize) -> Result<Cow<'_, [Frame]>, Error> {
        self.scenes[scene].frames(&self.config)
    }

    fn load_frame(&self, frame: &Frame, fit: Fit) -> Result<View, Error> {
        view::load(frame, fit, &self.config)
    }

    fn fixed(&self, scene: usize) -> Option<&Vec<usize>> {
        self.fixed.get(scene)?.as_ref()
    }
}

/// `None` for a scene whose cameras cannot be read. One with no image is an error.
fn fixed_places(
    fixed: &FixedFrames,
    scenes: &[Scene],
    config: &SceneConfig,
) -> Result<Vec<Option<Vec<usize>>>, Error> {
    let of_scene = |scene: &Scene| {
        let frames = with_retries(config.retries, || scene.frames(config))?;
        fixed.places(&scene.path, &frames, &config.buckets)
    };
    let each =
        scenes.par_iter().map(|scene| scene.info.is_ok().then(|| of_scene(scene)).transpose());
    each.collect::<Vec<_>>().into_iter().collect()
}

impl SceneSource for SceneFolder {
    fn scenes(&self) -> usize {
        self.scenes.len()
    }

    fn load(&self, mut request: SceneRequest<'_>) -> Result<Vec<View>, SourceError> {
        let frames = self.frames(request.scene)?;
        let fixed = self.fixed(request.scene).cloned();
        let chosen = fixed.map_or_else(|| request.choose_frames(frames.len()), Ok)?;
        if self.is_remote() {
            view::will_load(chosen.iter().map(|&place| &frames[place]), &self.config);
        }
        let views: Vec<_> = chosen
            .par_iter()
            .map(|&place| self.load_frame(&frames[place], Fit::Cover(request.bucket.size)))
            .collect();
        Ok(views.into_iter().collect::<Result<_, _>>()?)
    }

    /// Fixed frames may repeat, and were checked against the buckets already.
    fn views(&self, scene: usize) -> Option<usize> {
        self.fixed(scene).map(Vec::len).or(self.scenes[scene].views())
    }

    fn name(&self, scene: usize) -> String {
        self.scenes[scene].path.display().to_string()
    }

    fn fingerprint(&self) -> u64 {
        Fingerprint::new().numbers(self.scenes.iter().map(|scene| scene.hashes.positions)).finish()
    }

    fn content_fingerprint(&self) -> Option<u64> {
        Some(*self.content.get_or_init(|| opening(self.is_remote(), || self.hash_content())))
    }

    fn is_remote(&self) -> bool {
        is_url(&self.path)
    }
}
