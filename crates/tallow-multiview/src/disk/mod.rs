//! Scenes as files.

mod colmap;
mod discover;
mod fixed_frames;
mod folder;
mod image_paths;
mod json;
mod scene;

pub use self::folder::SceneFolder;
pub use self::scene::{Layout, SceneInfo, survey};
