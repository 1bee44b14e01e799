use std::path::{Path, PathBuf};

/// Why scenes could not be opened or loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields are")]
pub enum Error {
    #[error(transparent)]
    File(#[from] tallow_files::Error),
    #[error(transparent)]
    Loader(#[from] tallow_loader::Error),
    /// A camera file, an image, a list or a config is wrong. `cause` begins with the place in it.
    #[error("{path}: {cause}")]
    Invalid { path: PathBuf, cause: String },
    #[error(
        "{path} holds no scene with images; a scene has opencv_cameras.json, transforms.json, transforms_train.json or a COLMAP model, or is in a .torch chunk"
    )]
    NoScenes { path: PathBuf },
    #[error("the bucket {bucket} needs {needed} views, but no scene has more than {most}")]
    Unfillable { bucket: String, needed: usize, most: usize },
    #[error("no scene could be loaded for place {place} of epoch {epoch}: {}", causes.join("; "))]
    Failed { epoch: u64, place: u64, causes: Vec<String> },
    /// So many scenes are short, damaged or missing that the rest would not stand for the dataset.
    #[error("{cause}; mend or remove them, or set `allow_unusable_scenes` to go on without them")]
    TooManyUnusable { cause: String },
    /// No other scene takes the place, since only a setting can tell the unit.
    #[error(
        "{path}: it holds floats, and nothing states their unit; set `depth_scale` to 1 if they are in the poses' units, or to 0.001 for millimetres"
    )]
    UnknownDepthUnit { path: PathBuf },
    /// A file that was there at the start is gone or different.
    #[error("{path}: {cause}")]
    Changed { path: PathBuf, cause: String },
    /// Storage kept failing. No other scene takes the place, since the batch would depend on luck.
    #[error("{scene} could not be read: {cause}")]
    Unreadable { scene: String, cause: String },
}

impl Error {
    pub(crate) fn setting(setting: &'static str, problem: impl Into<String>) -> Self {
        tallow_loader::Error::BadSetting { setting, problem: problem.into() }.into()
    }

    pub(crate) fn invalid(path: &Path, cause: impl ToString) -> Self {
        Self::Invalid { path: path.into(), cause: cause.to_string() }
    }
}
