//! The scenes at a path, whatever their layout.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::chunk;
use super::content::{self, Hashes};
use super::discover::{Found, discover};
use super::frame::{Frame, SceneInfo};
use super::listing::{self, Listing};
use super::remarks::{self, Remark};
use super::store::{self, Store, Table};
use super::stored::gone_since_opened;
use crate::retry::{unless_passing, with_retries};
use crate::{Error, SceneConfig};

/// The cameras of this many frames stay in memory, about 25 MB. Other scenes' are read at each use.
const KEPT_FRAMES: usize = 50_000;

#[derive(Debug)]
pub(super) struct Scene {
    pub(super) path: PathBuf,
    pub(super) origin: Origin,
    pub(super) info: Result<SceneInfo, Error>,
    pub(super) hashes: Hashes,
    kept: Option<Vec<Frame>>,
    remark: Option<Remark>,
}

#[derive(Debug)]
pub(super) enum Origin {
    Cameras(Found),
    Chunk(PathBuf),
    Store(Arc<Store>, Table),
}

/// Every scene at `path`, or why it cannot be used. No image is read.
pub fn survey(
    path: impl AsRef<Path>,
    config: &SceneConfig,
) -> Result<Vec<Result<SceneInfo, Error>>, Error> {
    let config = config.for_storage(path.as_ref()).with_depth(true).with_masks(true);
    let scenes = read_all(path.as_ref(), &config, &|_| true)?;
    warn_of(&scenes);
    Ok(scenes.into_iter().map(|scene| scene.info).collect())
}

/// The scenes at `path` whose own paths are `wanted`. It fails as a whole where storage does.
pub(super) fn read_all(
    path: &Path,
    config: &SceneConfig,
    wanted: &(dyn Fn(&Path) -> bool + Sync),
) -> Result<Vec<Scene>, Error> {
    config.check_reading()?;
    if let Some(mut scenes) = with_retries(config.retries, || store::open(path, config))? {
        scenes.retain(|scene| wanted(&scene.path));
        return Ok(scenes);
    }
    let reader = Reader { config, wanted, room: AtomicUsize::new(KEPT_FRAMES) };
    let found = with_retries(config.retries, || discover(path, config))?;
    let read = |found: &Found| with_retries(config.retries, || reader.scenes_of(found));
    let scenes = found.par_iter().map(read).collect::<Result<Vec<_>, _>>()?;
    Ok(scenes.into_iter().flatten().collect())
}

pub(super) fn warn_of(scenes: &[Scene]) {
    let of_search = scenes.iter().filter_map(|scene| match &scene.origin {
        Origin::Cameras(found) => found.remark.as_ref(),
        _ => None,
    });
    let of_listings = scenes.iter().flat_map(|scene| &scene.remark);
    remarks::warn_of(of_search.chain(of_listings), scenes.iter().flat_map(|scene| &scene.info));
}

struct Reader<'a> {
    config: &'a SceneConfig,
    wanted: &'a (dyn Fn(&Path) -> bool + Sync),
    /// For how many more frames there is room in memory.
    room: AtomicUsize,
}

impl Reader<'_> {
    fn scenes_of(&self, found: &Found) -> Result<Vec<Scene>, Error> {
        let path = found.path.clone();
        if !chunk::is_chunk(&found.cameras) {
            if !(self.wanted)(&path) {
                return Ok(Vec::new());
            }
            let listing = listing::read(found, self.config);
            return Ok(vec![self.scene(path, Origin::Cameras(found.clone()), listing)?]);
        }
        let origin = || Origin::Chunk(found.cameras.clone());
        match chunk::read(&found.cameras, self.wanted) {
            Ok(scenes) => scenes
                .into_iter()
                .map(|scene| self.scene(scene.path, origin(), scene.listing))
                .collect(),
            // It stands for its scenes, however many they are.
            Err(error) => Ok(vec![self.scene(path, origin(), Err(error))?]),
        }
    }

    fn scene(
        &self,
        path: PathBuf,
        origin: Origin,
        listing: Result<Listing, Error>,
    ) -> Result<Scene, Error> {
        let Listing { info, mut frames, remark } = match unless_passing(listing)? {
            Ok(listing) => listing,
            Err(error) => return Ok(Scene::new(path, origin, Err(error), Hashes::default())),
        };
        let scene = Scene::new(path, origin, Ok(info), Hashes::of(&frames));
        let take_room = |room: usize| room.checked_sub(frames.len());
        let fits = self.room.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take_room).is_ok();
        frames.shrink_to_fit();
        Ok(Scene { kept: fits.then_some(frames), remark, ..scene })
    }
}

impl Scene {
    pub(super) fn new(
        path: PathBuf,
        origin: Origin,
        info: Result<SceneInfo, Error>,
        hashes: Hashes,
    ) -> Self {
        Self { path, origin, info, hashes, kept: None, remark: None }
    }

    pub(super) fn views(&self) -> Option<usize> {
        self.info.as_ref().ok().map(|info| info.views)
    }

    /// As they were when the scene was opened, or an error.
    pub(super) fn frames(&self, config: &SceneConfig) -> Result<Cow<'_, [Frame]>, Error> {
        match (&self.kept, &self.info) {
            (Some(kept), _) => return Ok(kept.into()),
            (_, Err(Error::Invalid { path, cause })) => return Err(Error::invalid(path, cause)),
            (_, Err(other)) => return Err(Error::invalid(&self.path, other)),
            _ => {}
        }
        let listing = match &self.origin {
            Origin::Store(store, table) => return Ok(store.frames(table, &self.path)?.into()),
            Origin::Cameras(found) => listing::read(found, config).map(Some),
            Origin::Chunk(file) => chunk::read(file, &|path| path == self.path)
                .and_then(|mut scenes| scenes.pop().map(|scene| scene.listing).transpose()),
        };
        match unless_passing(listing.map_err(gone_since_opened))? {
            Ok(Some(Listing { frames, .. }))
                if content::of_positions(&frames) == self.hashes.positions =>
            {
                Ok(frames.into())
            }
            _ => Err(Error::Changed {
                path: self.path.clone(),
                cause: "the scene has changed since it was opened".into(),
            }),
        }
    }
}
