use std::path::PathBuf;

use ndarray::Array3;
use tallow_loader::{Fingerprint, Rng};

use crate::{Bucket, SceneConfig, frames};

/// Why a source could not give a scene.
pub type SourceError = Box<dyn std::error::Error + Send + Sync>;

/// Storage that holds scenes. [`SceneFolder`](crate::SceneFolder) is the one for files.
pub trait SceneSource: Send + Sync + 'static {
    /// The number of scenes.
    fn scenes(&self) -> usize;

    /// The request's inputs, then its targets, at its size. They must depend on nothing but the
    /// data and the request. It runs on the loader's rayon pool.
    fn load(&self, request: SceneRequest<'_>) -> Result<Vec<View>, SourceError>;

    /// A scene's number of views, if that is known without loading it. A scene that is known to
    /// have too few for a bucket is never asked for, and uses up no replacement.
    fn views(&self, _scene: usize) -> Option<usize> {
        None
    }

    /// What a scene is called in batches and messages. By default, its number.
    fn name(&self, scene: usize) -> String {
        format!("scene {scene}")
    }

    /// Tells this data from other data, so that a cursor is refused there. By default it is a hash
    /// of the names.
    fn fingerprint(&self) -> u64 {
        let names = (0..self.scenes()).map(|scene| self.name(scene));
        names.fold(Fingerprint::new(), |fingerprint, name| fingerprint.text(&name)).finish()
    }

    /// A hash of the images and cameras, or of some: see
    /// [`Dataset::content_fingerprint`](tallow_loader::Dataset::content_fingerprint).
    fn content_fingerprint(&self) -> Option<u64> {
        None
    }
}

/// One scene, wanted in the shape of a bucket.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SceneRequest<'a> {
    /// Which scene.
    pub scene: usize,
    /// The size, and the numbers of input and target views.
    pub bucket: &'a Bucket,
    /// The epoch.
    pub epoch: u64,
    /// For every random choice. It is the same on whichever rank the scene lands.
    pub rng: Rng,
    pub(crate) config: &'a SceneConfig,
}

impl SceneRequest<'_> {
    /// Chooses the inputs, then the targets, among a scene's `views`, as the config asks.
    pub fn choose_frames(&mut self, views: usize) -> Result<Vec<usize>, SourceError> {
        let needed = self.config.views_needed(self.bucket);
        if views < needed {
            return Err(format!(
                "it has {views} view(s), and the bucket {} needs {needed}",
                self.bucket
            )
            .into());
        }
        Ok(frames::choose(views, self.bucket, self.config, &mut self.rng))
    }
}

/// One image with its camera.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct View {
    /// RGB: (height, width, 3).
    pub pixels: Array3<u8>,
    /// fx, fy, cx, cy, in pixels of this image.
    pub intrinsics: [f64; 4],
    /// Camera to world, with OpenCV's axes, by rows.
    pub c2w: [[f64; 4]; 4],
    /// Its number within the scene.
    pub frame: usize,
    /// Its file, or empty if it has none.
    pub path: PathBuf,
}

impl View {
    /// A view that has no file.
    pub fn new(pixels: Array3<u8>, intrinsics: [f64; 4], c2w: [[f64; 4]; 4], frame: usize) -> Self {
        Self { pixels, intrinsics, c2w, frame, path: PathBuf::new() }
    }
}
