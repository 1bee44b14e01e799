use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use tallow_files::{Split, Watch, is_url};
use tallow_loader::{Fingerprint, opening};

use super::chunk::AbsentChunks;
use super::fixed_frames::{Fixed, FixedFrames};
use super::frame::{Frame, TiePoint};
use super::info::SceneInfo;
use super::remarks::describe_images;
use super::scene::{self, Collection, Origin, Scene};
use super::{colmap, view};
use crate::failures::are_too_many;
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
    /// Each scene's inputs and targets, where a file fixes them.
    fixed: Arc<[Option<Fixed>]>,
    left_out: Arc<[SceneInfo]>,
    content: Arc<OnceLock<u64>>,
    pub(super) config: SceneConfig,
    pub(super) watch: Watch,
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

    /// As [`open`](Self::open), but does not check that the scenes have the maps and the size that
    /// the config's batches need.
    pub(super) fn read(path: &Path, config: &SceneConfig) -> Result<Self, Error> {
        let watch = Watch::begin();
        let config = &config.for_storage(path);
        let fixed = config.frames.as_deref().map(FixedFrames::read).transpose()?;
        let is_wanted = |scene: &Path| fixed.as_ref().is_none_or(|fixed| fixed.of(scene).is_some());
        let Collection { mut scenes, mut absent } = scene::read_all(path, config, &is_wanted)?;
        if let Some(fixed) = &fixed {
            // An unwanted scene is a chunk that cannot be read, and it may hold scenes that are wanted.
            if let Some(broken) = scenes.iter().position(|scene| !is_wanted(&scene.path)) {
                scenes.swap_remove(broken).info?;
            }
            fixed.account_for(path, scenes.len(), config)?;
            absent.clear();
        }
        scene::log_remarks(&scenes, &absent);
        let fixed = match &fixed {
            Some(fixed) => find_fixed(fixed, &scenes, config)?,
            None => Vec::new(),
        };

        // A scene whose frames are fixed has images, or finding them has failed.
        let is_empty = |scene: &mut Scene| {
            fixed.is_empty() && scene.info.as_ref().is_ok_and(SceneInfo::is_empty)
        };
        let left_out: Arc<[_]> =
            scenes.extract_if(.., is_empty).flat_map(|scene| scene.info).collect();
        if scenes.iter().all(|scene| scene.info.is_err()) {
            let first = scenes.into_iter().find_map(|scene| scene.info.err());
            return Err(first.unwrap_or(Error::NoScenes { path: path.into() }));
        }
        if !config.allow_unusable_scenes {
            check_few_are_missing(scenes.len(), &left_out, &absent)?;
        }
        Ok(Self {
            path: path.into(),
            scenes: scenes.into(),
            fixed: fixed.into(),
            left_out,
            content: Arc::default(),
            config: config.clone(),
            watch,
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
        if self.config.depth && self.infos().all(|info| info.depths == 0) {
            let advice = "frames name theirs as `depth_file_path`, or `depth_path` names a folder";
            return Err(self.lack_of("a depth map", advice));
        }
        if self.config.masks && self.infos().all(|info| info.masks == 0) {
            let advice =
                "frames name theirs as `mask_path`, or the setting `mask_path` names a folder";
            return Err(self.lack_of("a mask", advice));
        }
        Ok(())
    }

    fn lack_of(&self, map: &str, advice_for_folders: &str) -> Error {
        let advice = match self.prepared() {
            Some(_) => {
                "there was none, or none could be read, or none was kept when it was prepared"
            }
            None => advice_for_folders,
        };
        Error::invalid(&self.path, format!("no view has {map}; {advice}"))
    }

    /// A store's views are never enlarged for a bucket.
    fn check_sizes(&self) -> Result<(), Error> {
        let Some(prepared) = self.prepared() else { return Ok(()) };
        for bucket in self.config.buckets_in_use() {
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

    /// One of a scene's views, counted among those of all splits that have their image, with its pose
    /// in the world.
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

    /// Hashes every training frame's camera, and an excerpt of evenly spaced images. An image that
    /// cannot be read adds nothing.
    fn hash_content(&self) -> u64 {
        let stride = self.scenes.len().div_ceil(FINGERPRINTED_IMAGES);
        let images_each = FINGERPRINTED_IMAGES.div_ceil(self.scenes.len());
        let of_scene = |scene| {
            with_retries(self.config.retries, || self.excerpt_hashes(scene, images_each))
                .unwrap_or_default()
        };
        let scenes = (0..self.scenes.len()).into_par_iter().step_by(stride);
        let images: Vec<_> = scenes.flat_map_iter(of_scene).collect();
        let frames = self.scenes.iter().map(|scene| scene.hashes.frames);
        Fingerprint::new().numbers(frames).numbers(images).finish()
    }

    fn excerpt_hashes(&self, scene: usize, most: usize) -> Result<Vec<u64>, Error> {
        let frames = self.frames(scene)?;
        let frames = of_split(&frames, Split::Train);
        let mut hashes = Vec::new();
        for frame in frames.iter().step_by(frames.len().div_ceil(most).max(1)) {
            hashes.extend(frame.image.excerpt_hash()?);
        }
        Ok(hashes)
    }

    fn frames(&self, scene: usize) -> Result<Cow<'_, [Frame]>, Error> {
        self.scenes[scene].frames(&self.config)
    }

    fn load_frame(&self, frame: &Frame, fit: Fit) -> Result<View, Error> {
        view::load(frame, fit, &self.config, self.watch)
    }

    fn fixed(&self, scene: usize) -> Option<&Fixed> {
        self.fixed.get(scene)?.as_ref()
    }

    /// The request's inputs, then its targets.
    fn choose<'a>(
        &self,
        frames: &'a [Frame],
        request: &mut SceneRequest<'_>,
    ) -> Result<Vec<&'a Frame>, SourceError> {
        if let Some(fixed) = self.fixed(request.scene) {
            return Ok(fixed.positions.iter().map(|&position| &frames[position]).collect());
        }
        let candidates = of_split(frames, request.views);
        let positions = request.choose_frames(candidates.len())?;
        Ok(positions.into_iter().map(|position| candidates[position]).collect())
    }
}

fn of_split(frames: &[Frame], split: Split) -> Vec<&Frame> {
    frames.iter().filter(|frame| frame.role.is_for(split)).collect()
}

/// `None` for a scene whose cameras cannot be read. One with no image is an error.
fn find_fixed(
    fixed: &FixedFrames,
    scenes: &[Scene],
    config: &SceneConfig,
) -> Result<Vec<Option<Fixed>>, Error> {
    let of_scene = |scene: &Scene| {
        if scene.info.is_err() {
            return Ok(None);
        }
        let frames = with_retries(config.retries, || scene.frames(config))?;
        fixed.find(&scene.path, &frames, &config.buckets).map(Some)
    };
    // Collected in order first, so that the error is the first scene's whichever thread met one.
    let outcomes: Vec<_> = scenes.par_iter().map(of_scene).collect();
    outcomes.into_iter().collect()
}

/// Many scenes without images, or in chunks that are not there, are an incomplete copy.
fn check_few_are_missing(
    present: usize,
    left_out: &[SceneInfo],
    absent: &[AbsentChunks],
) -> Result<(), Error> {
    let missing = left_out.len() + absent.iter().map(|chunks| chunks.scenes).sum::<usize>();
    let all = present + missing;
    if !are_too_many(missing, all) {
        return Ok(());
    }
    let example = match left_out.first() {
        Some(info) => describe_images(info),
        None => absent[0].to_string(),
    };
    let cause = format!("{missing} of {all} scenes have none of their images: {example}");
    Err(Error::TooManyUnusable { cause })
}

impl SceneSource for SceneFolder {
    fn scenes(&self) -> usize {
        self.scenes.len()
    }

    fn load(&self, mut request: SceneRequest<'_>) -> Result<Vec<View>, SourceError> {
        let frames = self.frames(request.scene)?;
        let chosen = self.choose(&frames, &mut request)?;
        if self.is_remote() {
            view::will_load(&chosen, &self.config);
        }
        let fit = Fit::Cover(request.bucket.size);
        let views: Vec<_> = chosen.par_iter().map(|frame| self.load_frame(frame, fit)).collect();
        Ok(views.into_iter().collect::<Result<_, _>>()?)
    }

    /// Fixed frames may repeat, and were checked against the buckets already.
    fn views(&self, scene: usize) -> Option<usize> {
        match self.fixed(scene) {
            Some(fixed) => Some(fixed.positions.len()),
            None => self.scenes[scene].views_for(Split::Train),
        }
    }

    fn split(&self, scene: usize) -> Split {
        let by_name = self.scenes[scene].split;
        let by_frames = match self.fixed(scene) {
            Some(fixed) => fixed.held_out_for,
            None => self.info(scene).ok().and_then(SceneInfo::split_of_all_views),
        };
        match (by_name, by_frames) {
            (Split::Train, Some(by_frames)) => by_frames,
            _ => by_name,
        }
    }

    fn held_out_views(&self, scene: usize, split: Split) -> usize {
        if split == Split::Train || self.fixed(scene).is_some() {
            return 0;
        }
        self.scenes[scene].views_for(split).unwrap_or(0)
    }

    fn damage(&self, scene: usize) -> Option<String> {
        self.scenes[scene].info.as_ref().err().map(Error::to_string)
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
