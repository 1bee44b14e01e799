use std::path::PathBuf;

use ndarray::{Array2, Array3};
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
    ///
    /// An I/O error that [may pass](tallow_files::may_pass) is retried, and then ends the epoch. For
    /// any other error another scene takes the place.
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

    /// See [`Dataset::is_remote`](tallow_loader::Dataset::is_remote). Such storage retries by itself.
    fn is_remote(&self) -> bool {
        false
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
    /// Whether each view must have its [`depth`](View::depth).
    pub fn wants_depth(&self) -> bool {
        self.config.depth
    }

    /// Whether each view must have its [`mask`](View::mask).
    pub fn wants_masks(&self) -> bool {
        self.config.masks
    }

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
    /// Each pixel's z, in the pose's units, or 0 where it is unknown: (height, width).
    pub depth: Option<Array2<f32>>,
    /// 1 for the pixels to keep, and 0 for those to ignore: (height, width).
    pub mask: Option<Array2<u8>>,
}

impl View {
    /// A view that has no file.
    pub fn new(pixels: Array3<u8>, intrinsics: [f64; 4], c2w: [[f64; 4]; 4], frame: usize) -> Self {
        Self { pixels, intrinsics, c2w, frame, path: PathBuf::new(), depth: None, mask: None }
    }
}
