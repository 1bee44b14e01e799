//! Scenes as files.

mod chunk;
mod colmap;
mod colmap_choice;
mod content;
mod discover;
mod fixed_frames;
mod folder;
mod frame;
mod image_paths;
mod info;
mod json;
mod listing;
mod remarks;
mod role;
mod scannetpp;
mod scene;
mod store;
mod stored;
mod view;

pub use self::folder::SceneFolder;
pub use self::frame::TiePoint;
pub use self::info::{Layout, SceneInfo};
pub use self::scene::survey;
pub use self::store::{Pixels, PrepareConfig, Prepared, prepare};
