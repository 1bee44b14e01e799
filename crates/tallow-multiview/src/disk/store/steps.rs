//! What preparing consists of, in the order in which it is written.

use std::collections::VecDeque;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

use rayon::prelude::*;
use tallow_loader::Fingerprint;

use super::records::{Extent, Progress, SceneRecord};
use crate::disk::frame::Frame;
use crate::disk::scene::{Origin, Scene};
use crate::disk::stored::{Place, Stored};
use crate::retry::with_retries;
use crate::{Error, SceneFolder};

/// `V` is a view: first its frame, and then its bytes.
pub(super) enum Step<V> {
    /// With the hash of the settings and of all scenes up to this one.
    Begin(SceneRecord, u64),
    View(V),
    End,
}

pub(super) struct Steps<'a> {
    folder: &'a SceneFolder,
    next_scene: usize,
    source_hash: u64,
    queued: VecDeque<Step<Frame>>,
}

impl<'a> Steps<'a> {
    pub(super) fn from_start(folder: &'a SceneFolder, settings_hash: u64) -> Self {
        Self { folder, next_scene: 0, source_hash: settings_hash, queued: VecDeque::new() }
    }

    /// The steps that `progress` lacks. `None` if it was made with other settings or from other scenes.
    pub(super) fn after(
        folder: &'a SceneFolder,
        settings_hash: u64,
        progress: &Progress,
    ) -> Result<Option<Self>, Error> {
        let Some(complete) = folder.scenes.get(..progress.scenes as usize) else { return Ok(None) };
        let hash = |scene: &Scene| Ok(hash_of(scene, &frames_of(folder, scene)?));
        let hashes = complete.par_iter().map(hash).collect::<Result<Vec<_>, Error>>()?;
        let mut steps = Self::from_start(folder, hashes.into_iter().fold(settings_hash, chained));
        steps.next_scene = complete.len();
        if let Some(begun) = &progress.begun {
            steps.queue_scene()?;
            steps.queued.drain(..steps.queued.len().min(1 + begun.views as usize));
        }
        Ok((steps.source_hash == progress.source_hash).then_some(steps))
    }

    /// The next steps, up to `count`. The list is empty at the end.
    pub(super) fn take(&mut self, count: usize) -> Result<Vec<Step<Frame>>, Error> {
        while self.queued.len() < count && self.next_scene < self.folder.scenes.len() {
            self.queue_scene()?;
        }
        Ok(self.queued.drain(..count.min(self.queued.len())).collect())
    }

    fn queue_scene(&mut self) -> Result<(), Error> {
        let Some(scene) = self.folder.scenes.get(self.next_scene) else { return Ok(()) };
        let frames = frames_of(self.folder, scene)?;
        self.next_scene += 1;
        self.source_hash = chained(self.source_hash, hash_of(scene, &frames));
        self.queued.push_back(Step::Begin(record_of(scene), self.source_hash));
        self.queued.extend(frames.into_iter().map(Step::View));
        self.queued.push_back(Step::End);
        Ok(())
    }
}

fn frames_of(folder: &SceneFolder, scene: &Scene) -> Result<Vec<Frame>, Error> {
    if scene.info.is_err() {
        return Ok(Vec::new());
    }
    Ok(with_retries(folder.config.retries, || scene.frames(&folder.config))?.into_owned())
}

/// A scene's record before any view is written.
fn record_of(scene: &Scene) -> SceneRecord {
    let record = SceneRecord {
        path: scene.path.as_os_str().as_bytes().into(),
        positions_hash: scene.hashes.positions,
        frames_hash: scene.hashes.frames,
        split: scene.split as u32,
        ..SceneRecord::default()
    };
    match &scene.info {
        Ok(info) => SceneRecord {
            layout: info.layout as u32,
            listed: info.listed as u32,
            untrained_views: (info.views - info.training_views) as u32,
            validation_views: info.validation_views as u32,
            test_views: info.test_views as u32,
            lost_poses: info.lost_poses.iter().map(|&frame| frame as u32).collect(),
            ..record
        },
        Err(error) => SceneRecord { table: Extent::failed(error), ..record },
    }
}

/// Hashes all that decides a scene's views. A file's size and time stand for its contents.
fn hash_of(scene: &Scene, frames: &[Frame]) -> u64 {
    let container = match &scene.origin {
        Origin::Cameras(_) => String::new(),
        Origin::Chunk(file) => format!("{:?}", modified(file)),
        Origin::Store(_, table) => format!("{table:?}"),
    };
    let mut hash = Fingerprint::new().text(&format!("{:?} {container}", record_of(scene)));
    for Frame { number, image, depth, mask, depth_scale, camera, c2w, role } in frames {
        let files = [Some(image), depth.as_deref(), mask.as_deref()].map(|file| file.map(identity));
        let text = format!("{number} {files:?} {depth_scale:?} {camera:?} {c2w:?} {role:?}");
        hash = hash.bytes(text.as_bytes());
    }
    hash.finish()
}

/// Its name, its length and, if it is a file of its own, its time.
fn identity(file: &Stored) -> (&Path, u64, Option<SystemTime>) {
    let time = match file.place {
        Place::File(_) => modified(&file.path),
        _ => None,
    };
    (&file.path, file.bytes, time)
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

fn chained(earlier: u64, next: u64) -> u64 {
    Fingerprint::new().numbers([earlier, next]).finish()
}
