use std::path::{Path, PathBuf};
use std::str::FromStr;

use derive_setters::Setters;
use serde::{Deserialize, Serialize};
use tallow_loader::{Layout, LoaderConfig, Plan, embed_loader_config};

use crate::{Augment, Bucket, Error};

/// Batches are large, and all threads work on each, so by default few are loaded ahead.
const PREFETCH: usize = 4;

/// How scenes become batches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Setters)]
#[setters(prefix = "with_", strip_option)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SceneConfig {
    /// The shapes of batch. There must be at least one.
    #[setters(into)]
    pub buckets: Vec<Bucket>,
    /// The seed, the order and the threads. Their keys and setters are this config's own. The
    /// buckets have the batch sizes.
    #[serde(flatten, deserialize_with = "LoaderConfig::deserialize_flat")]
    #[setters(skip)]
    pub loader: LoaderConfig,
    /// How often an epoch draws each scene, with other views each time. Default 1.
    pub samples_per_scene: u32,
    /// The share of the scenes that is held out for validation. Default 0.
    pub validation: f64,
    /// The share of the scenes that is held out for the final test. Default 0.
    pub test: f64,
    /// Decides which scenes those are. Default 0.
    pub split_seed: u64,
    /// The share of each training scene's views that is held out for validation, evenly spread as in
    /// nerfstudio. Each is then the one target of a validation sample. Default 0.
    pub validation_views: f64,
    /// Random changes to training samples. Default: none.
    pub augment: Augment,
    /// The frame that poses are given in. Default: the mean input camera's.
    pub poses: Poses,
    /// Where in the window the inputs are. Default: at random.
    pub input_spacing: Spacing,
    /// The order of the inputs. Default: that of the frames, reversed half the time.
    pub input_order: InputOrder,
    /// Whether the window's first and last frames are inputs, so that the targets lie between the
    /// inputs, as in pixelSplat. Default false.
    pub targets_between_inputs: bool,
    /// Whether a target may also be an input. Default false.
    pub overlap: bool,
    /// How many other scenes are tried in place of one that fails. Default 10.
    pub replacements: usize,
    /// Whether a scene that fails, or has too few views, is an error instead. Default false.
    pub strict: bool,
    /// Whether to go on where half of the scenes are too short for a bucket, or a tenth and at least
    /// three are damaged or missing. Default false: that is an error.
    pub allow_unusable_scenes: bool,
    /// How often a read is tried again if storage fails. The waits double from 0.1 s. Default 5.
    pub retries: u32,
    /// A JSON file that fixes each scene's input and target frames. Other scenes are left out.
    #[setters(into)]
    pub frames: Option<PathBuf>,
    /// `train`, `val` or `test`: a scene is only the frames in that list of its `transforms.json`.
    /// `all`: it is all its `frames`. Default: each list's frames go to their own split.
    #[setters(into)]
    pub frame_list: Option<String>,
    /// A COLMAP model's folder within its scene, such as `sparse/1`. Default: `largest`.
    #[setters(into)]
    pub colmap_model: Option<String>,
    /// Whether batches have depth maps. Default false.
    pub depth: bool,
    /// What a depth file's values are multiplied by. Default: the camera file's
    /// `integer_depth_scale`, else 0.001 for integers. Floats have no default.
    pub depth_scale: Option<f64>,
    /// Whether depth files hold the length of the ray, not z. Default false.
    pub ray_depth: bool,
    /// A folder of depth maps that are named after the images, from the scene's folder. Default:
    /// the camera file names them.
    #[setters(into)]
    pub depth_path: Option<PathBuf>,
    /// Whether batches have masks. Default false.
    pub masks: bool,
    /// As [`depth_path`](Self::depth_path), or one mask for all images.
    #[setters(into)]
    pub mask_path: Option<PathBuf>,
    /// Whether a depth map or a mask of another aspect than its image is stretched over it. Default
    /// false: that is an error.
    pub stretch_maps: bool,
    /// Whether lens distortion is undone. Default true.
    pub undistort: bool,
    /// The colour under transparent pixels. Default white.
    pub background: [u8; 3],
    /// A folder such as `images_4` to read in place of `images`. Default: the first that is there.
    #[setters(into)]
    pub image_folder: Option<String>,
    /// The most pixels in an image file. Default 2²⁸.
    pub max_image_pixels: u64,
}

embed_loader_config!(SceneConfig);

impl Default for SceneConfig {
    fn default() -> Self {
        Self {
            buckets: Vec::new(),
            loader: LoaderConfig::default(),
            samples_per_scene: 1,
            validation: 0.0,
            test: 0.0,
            split_seed: 0,
            validation_views: 0.0,
            augment: Augment::default(),
            poses: Poses::default(),
            input_spacing: Spacing::default(),
            input_order: InputOrder::default(),
            targets_between_inputs: false,
            overlap: false,
            replacements: 10,
            strict: false,
            allow_unusable_scenes: false,
            retries: 5,
            frames: None,
            frame_list: None,
            colmap_model: None,
            depth: false,
            depth_scale: None,
            ray_depth: false,
            depth_path: None,
            masks: false,
            mask_path: None,
            stretch_maps: false,
            undistort: true,
            background: [255; 3],
            image_folder: None,
            max_image_pixels: 1 << 28,
        }
    }
}

impl SceneConfig {
    /// The bucket sampler alone: for each step, its bucket and this rank's indices among `scenes`.
    pub fn sampler(&self, scenes: u64) -> Result<Plan, Error> {
        self.check_buckets()?;
        Ok(Plan::with_layout(
            scenes,
            &self.weighted_batch_sizes(),
            Layout::scattered(),
            &self.loader(),
        )?)
    }

    /// Checks the settings that turn views into batches.
    pub(crate) fn check_sampling(&self) -> Result<(), Error> {
        self.check_buckets()?;
        self.augment.check()?;
        for bucket in &self.buckets {
            self.augment.to_load(bucket).checked()?;
        }
        if self.samples_per_scene == 0 {
            return Err(Error::setting("samples_per_scene", "must be at least 1"));
        }
        for (setting, share) in [
            ("validation", self.validation),
            ("test", self.test),
            ("validation_views", self.validation_views),
        ] {
            if !(0.0..1.0).contains(&share) {
                let problem = format!("must be a share from 0 to below 1, not {share}");
                return Err(Error::setting(setting, problem));
            }
        }
        if self.validation_views > 0.0 && self.frames.is_some() {
            return Err(Error::setting(
                "validation_views",
                "cannot hold out any of fixed `frames`",
            ));
        }
        if self.targets_between_inputs && self.buckets_in_use().any(|bucket| bucket.inputs < 2) {
            return Err(Error::setting(
                "targets_between_inputs",
                "needs two inputs in each bucket",
            ));
        }
        Ok(())
    }

    /// Object storage has done its own retries by the time that it fails.
    pub(crate) fn for_storage(&self, path: &Path) -> Self {
        let retries = if tallow_files::is_url(path) { 0 } else { self.retries };
        Self { retries, ..self.clone() }
    }

    /// Checks the settings that turn files into views.
    pub(crate) fn check_reading(&self) -> Result<(), Error> {
        if self.depth_scale.is_some_and(|scale| !(scale.is_finite() && scale > 0.0)) {
            return Err(Error::setting("depth_scale", "must be above 0"));
        }
        match self.frame_list.as_deref() {
            None | Some("train" | "val" | "test" | "all") => Ok(()),
            Some(other) => Err(Error::setting(
                "frame_list",
                format!("must be train, val, test or all, not {other:?}"),
            )),
        }
    }

    fn check_buckets(&self) -> Result<(), Error> {
        if self.batch_size != LoaderConfig::default().batch_size {
            let problem = "is the last number of each bucket here, as in 224x224:6+6:4";
            return Err(Error::setting("batch_size", problem));
        }
        if self.buckets.is_empty() {
            return Err(Error::setting("buckets", "must hold at least one, such as 224x224:6+6:4"));
        }
        for bucket in &self.buckets {
            bucket.clone().checked()?;
        }
        Ok(())
    }

    /// The buckets that a step can draw.
    pub(crate) fn buckets_in_use(&self) -> impl Iterator<Item = &Bucket> {
        self.buckets.iter().filter(|bucket| bucket.weight > 0.0)
    }

    pub(crate) fn weighted_batch_sizes(&self) -> Vec<(usize, f64)> {
        self.buckets.iter().map(|bucket| (bucket.batch_size, bucket.weight)).collect()
    }

    /// The fewest views that a scene must have to be used in this bucket.
    pub fn views_needed(&self, bucket: &Bucket) -> usize {
        if self.overlap {
            bucket.inputs.max(bucket.targets)
        } else {
            bucket.inputs + bucket.targets
        }
    }

    pub(crate) fn loader(&self) -> LoaderConfig {
        let prefetch = if self.prefetch == 0 { PREFETCH } else { self.prefetch };
        self.loader.clone().with_prefetch(prefetch)
    }
}

/// The frame that a batch's poses are given in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Poses {
    /// The scene's own, unmoved and unscaled.
    World,
    /// The first input camera's, scaled so that the inputs' largest coordinate is 1.
    First,
    /// The mean input camera's, scaled likewise.
    #[default]
    Mean,
}

impl FromStr for Poses {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::deserialize(serde::de::value::StrDeserializer::<serde::de::value::Error>::new(text))
            .map_err(|error| error.to_string())
    }
}

/// Where in the window of frames the inputs are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Spacing {
    /// Anywhere.
    #[default]
    Random,
    /// Evenly spaced, from its first frame to its last.
    Even,
}

/// The order of a scene's inputs in a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum InputOrder {
    /// That of the frames.
    Forward,
    /// That of the frames, reversed half the time.
    #[default]
    Reversible,
    /// Any.
    Shuffled,
}
