//! Scenes as files.

mod colmap;
mod content;
mod discover;
mod fixed_frames;
mod folder;
mod frame;
mod image_paths;
mod json;
mod scene;

pub use self::folder::SceneFolder;
pub use self::frame::{Layout, SceneInfo, TiePoint};
pub use self::scene::survey;
