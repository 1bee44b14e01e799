use tallow_files::Split;
use tallow_loader::{Fingerprint, Rng};

use crate::held_out_views::{self, Part};
use crate::{Bucket, SceneConfig, View, frames};

/// Why a source could not give a scene.
pub type SourceError = Box<dyn std::error::Error + Send + Sync>;

/// Storage that holds scenes. [`SceneFolder`](crate::SceneFolder) is the one for files.
pub trait SceneSource: Send + Sync + 'static {
    /// The number of scenes.
    fn scenes(&self) -> usize;

    /// The request's inputs, then its targets, at its size. They must depend on nothing but the
    /// data and the request. It runs on the loader's rayon pool. Take the frames from
    /// [`choose_frames`](SceneRequest::choose_frames), which keeps the config's held-out views from training.
    ///
    /// An I/O error that [may pass](tallow_files::may_pass) is retried, and then ends the epoch. For
    /// any other error another scene takes the place.
    fn load(&self, request: SceneRequest<'_>) -> Result<Vec<View>, SourceError>;

    /// A scene's number of views, without those that it holds out, if that is known without loading
    /// it. A scene that is known to have too few for a bucket is never asked for, and uses up no
    /// replacement.
    fn views(&self, _scene: usize) -> Option<usize> {
        None
    }

    /// The split that the storage gives a whole scene to. By default, training.
    fn split(&self, _scene: usize) -> Split {
        Split::Train
    }

    /// How many views a training scene holds out for validation or for the test. A request asks
    /// for them by its [`views`](SceneRequest::views). By default, none.
    fn held_out_views(&self, _scene: usize, _split: Split) -> usize {
        0
    }

    /// Why a scene will fail, if that is known without loading it.
    fn damage(&self, _scene: usize) -> Option<String> {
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
    /// Which of its views to choose among. It is `Train`, for those that the scene does not hold
    /// out, unless [`SceneSource::held_out_views`] has reported others.
    pub views: Split,
    /// The size, and the numbers of input and target views.
    pub bucket: &'a Bucket,
    /// The epoch.
    pub epoch: u64,
    /// For every random choice. It is the same on whichever rank the scene lands.
    pub rng: Rng,
    pub(crate) part: Part,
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
        let candidates = match self.part {
            Part::Whole => (0..views).collect(),
            _ => held_out_views::for_training(views, self.config.validation_views),
        };
        let needed = self.part.views_needed(self.bucket, self.config);
        if candidates.len() < needed {
            let bucket = self.bucket;
            let views = candidates.len();
            let cause = format!("it has {views} view(s), and the bucket {bucket} needs {needed}");
            return Err(cause.into());
        }
        if let Part::Target(target) = self.part {
            let mut chosen = held_out_views::nearest(candidates, target, self.bucket.inputs);
            chosen.push(target);
            return Ok(chosen);
        }
        let chosen = frames::choose(candidates.len(), self.bucket, self.config, &mut self.rng);
        Ok(chosen.into_iter().map(|position| candidates[position]).collect())
    }
}
