//! The scenes at a path, whatever their layout.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use tallow_files::Split;

use super::chunk::{self, AbsentChunks};
use super::content::{self, Hashes};
use super::discover::{Found, discover};
use super::frame::Frame;
use super::info::{Listing, SceneInfo};
use super::listing;
use super::remarks::Remarks;
use super::store::{self, Store, StoredScene, Table};
use super::stored::gone_since_opened;
use crate::retry::{unless_of_storage, with_retries};
use crate::{Error, SceneConfig};

/// The cameras of this many frames stay in memory, about 25 MB. Other scenes' are read at each use.
const KEPT_FRAMES: usize = 50_000;

#[derive(Debug)]
pub(super) struct Scene {
    pub(super) path: PathBuf,
    pub(super) origin: Origin,
    pub(super) split: Split,
    pub(super) info: Result<SceneInfo, Error>,
    pub(super) hashes: Hashes,
    /// What frames that are read again must hash to.
    hash_at_opening: u64,
    kept: Option<Vec<Frame>>,
    moved_image: Option<String>,
    /// Where relative paths began when it was opened, if its frames must be read again from those.
    working_folder: Option<PathBuf>,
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
    let Collection { scenes, absent } = read_all(path.as_ref(), &config, &|_| true)?;
    log_remarks(&scenes, &absent);
    Ok(scenes.into_iter().map(|scene| scene.info).collect())
}

/// What there is at a path, and what should be there and is not.
pub(super) struct Collection {
    pub(super) scenes: Vec<Scene>,
    pub(super) absent: Vec<AbsentChunks>,
}

/// The scenes at `path` whose own paths are `wanted`. A failure of the storage is an error of the
/// whole, and any other only of its scene.
pub(super) fn read_all(
    path: &Path,
    config: &SceneConfig,
    wanted: &(dyn Fn(&Path) -> bool + Sync),
) -> Result<Collection, Error> {
    config.check_reading()?;
    if let Some(mut stored) = with_retries(config.retries, || store::open(path, config))? {
        stored.retain(|scene| wanted(&scene.path));
        let scenes = stored.into_iter().map(Scene::in_store).collect();
        return Ok(Collection { scenes, absent: Vec::new() });
    }
    let reader = Reader { config, wanted, room: AtomicUsize::new(KEPT_FRAMES) };
    let (found, absent) = with_retries(config.retries, || discover(path, config))?;
    let read = |found: &Found| with_retries(config.retries, || reader.scenes_of(found));
    let scenes = found.par_iter().map(read).collect::<Result<Vec<_>, _>>()?;
    Ok(Collection { scenes: scenes.into_iter().flatten().collect(), absent })
}

pub(super) fn log_remarks(scenes: &[Scene], absent: &[AbsentChunks]) {
    let mut remarks = Remarks::default();
    for scene in scenes {
        if let Origin::Cameras(found) = &scene.origin {
            remarks.chosen_models.extend(found.chosen_model.clone());
        }
        remarks.moved_images.extend(scene.moved_image.clone());
        if let Ok(info) = &scene.info {
            remarks.add(info);
        }
    }
    remarks.log();
    for chunks in absent {
        log::warn!("{chunks}");
    }
}

struct Reader<'a> {
    config: &'a SceneConfig,
    wanted: &'a (dyn Fn(&Path) -> bool + Sync),
    /// For how many more frames there is room in memory.
    room: AtomicUsize,
}

impl Reader<'_> {
    fn scenes_of(&self, found: &Found) -> Result<Vec<Scene>, Error> {
        if chunk::is_chunk(&found.cameras) {
            return self.scenes_in_chunk(found);
        }
        if !(self.wanted)(&found.path) {
            return Ok(Vec::new());
        }
        let origin = Origin::Cameras(found.clone());
        let listing = listing::read(found, self.config);
        Ok(vec![self.scene(found.path.clone(), origin, found.split, listing)?])
    }

    /// A chunk that cannot be read is one failed scene, since nothing tells how many it has.
    fn scenes_in_chunk(&self, found: &Found) -> Result<Vec<Scene>, Error> {
        let origin = || Origin::Chunk(found.cameras.clone());
        match chunk::read(&found.cameras, self.wanted) {
            Ok(scenes) => scenes
                .into_iter()
                .map(|scene| self.scene(scene.path, origin(), found.split, scene.listing))
                .collect(),
            Err(error) => {
                Ok(vec![self.scene(found.path.clone(), origin(), found.split, Err(error))?])
            }
        }
    }

    fn scene(
        &self,
        path: PathBuf,
        origin: Origin,
        split: Split,
        listing: Result<Listing, Error>,
    ) -> Result<Scene, Error> {
        let Listing { mut info, mut frames, moved_image } = match unless_of_storage(listing)? {
            Ok(listing) => listing,
            Err(error) => return Ok(Scene::new(path, origin, split, Err(error))),
        };
        info.split = split;
        let mut scene = Scene::new(path, origin, split, Ok(info));
        scene.hashes = Hashes::of(&frames);
        scene.moved_image = moved_image;
        if self.take_room(frames.len()) {
            frames.shrink_to_fit();
            scene.kept = Some(frames);
        } else {
            scene.hash_at_opening = content::of_all_frames(&frames);
            if scene.path.is_relative() && !tallow_files::is_url(&scene.path) {
                scene.working_folder = std::env::current_dir().ok();
            }
        }
        Ok(scene)
    }

    fn take_room(&self, frames: usize) -> bool {
        let take = |room: usize| room.checked_sub(frames);
        self.room.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).is_ok()
    }
}

impl Scene {
    fn new(path: PathBuf, origin: Origin, split: Split, info: Result<SceneInfo, Error>) -> Self {
        Self {
            path,
            origin,
            split,
            info,
            hashes: Hashes::default(),
            hash_at_opening: 0,
            kept: None,
            moved_image: None,
            working_folder: None,
        }
    }

    fn in_store(StoredScene { path, store, table, split, info, hashes }: StoredScene) -> Self {
        Self { hashes, ..Self::new(path, Origin::Store(store, table), split, info) }
    }

    /// How many views it has for a split. `None` if its cameras cannot be read.
    pub(super) fn views_for(&self, split: Split) -> Option<usize> {
        let info = self.info.as_ref().ok()?;
        Some(match split {
            Split::Train => info.training_views,
            Split::Val => info.validation_views,
            Split::Test => info.test_views,
        })
    }

    /// The frames of every split as they were when the scene was opened, or an error.
    pub(super) fn frames(&self, config: &SceneConfig) -> Result<Cow<'_, [Frame]>, Error> {
        if let Some(kept) = &self.kept {
            return Ok(kept.into());
        }
        match &self.info {
            Ok(_) => {}
            Err(Error::Invalid { path, cause }) => return Err(Error::invalid(path, cause)),
            Err(other) => return Err(Error::invalid(&self.path, other)),
        }
        if let Origin::Store(store, table) = &self.origin {
            return Ok(store::frames(store, table, &self.path)?.into());
        }
        if let Ok(frames) = unless_of_storage(self.read_again(config).map_err(gone_since_opened))?
            && content::of_all_frames(&frames) == self.hash_at_opening
        {
            return Ok(frames.into());
        }
        Err(self.changed())
    }

    /// The frames keep the paths that they had at first, even if the working folder has changed.
    fn read_again(&self, config: &SceneConfig) -> Result<Vec<Frame>, Error> {
        let Some(folder) = &self.working_folder else {
            return self.read_from(Path::new(""), config);
        };
        let is_current = || std::env::current_dir().is_ok_and(|current| current == *folder);
        if is_current() {
            let frames = self.read_from(Path::new(""), config);
            if is_current() {
                return frames;
            }
        }
        let mut frames = self.read_from(folder, config)?;
        for frame in &mut frames {
            let maps = frame.depth.as_deref_mut().into_iter().chain(frame.mask.as_deref_mut());
            for file in maps.chain([&mut frame.image]) {
                if let Ok(relative) = file.path.strip_prefix(folder) {
                    file.path = relative.into();
                }
            }
        }
        Ok(frames)
    }

    /// Relative paths begin at `folder`.
    fn read_from(&self, folder: &Path, config: &SceneConfig) -> Result<Vec<Frame>, Error> {
        let listing = match &self.origin {
            Origin::Store(store, table) => return store::frames(store, table, &self.path),
            Origin::Cameras(found) => listing::read(&found.within(folder), config),
            Origin::Chunk(file) => {
                let wanted = folder.join(&self.path);
                let mut scenes = chunk::read(&folder.join(file), &|path| path == wanted)?;
                scenes.pop().ok_or_else(|| self.changed())?.listing
            }
        };
        Ok(listing?.frames)
    }

    fn changed(&self) -> Error {
        let cause = "the scene has changed since it was opened".into();
        Error::Changed { path: self.path.clone(), cause }
    }
}
