//! Prepared scenes: a folder of `index`, `cameras` and `part-00000` and on. `docs/reference/formats.md` has the format.

mod draft;
mod files;
mod packed;
mod prepare;
mod reader;
mod records;
mod settings;
mod site;
mod steps;
mod views;

use tallow_files::Format;

pub(super) use self::files::Store;
pub(super) use self::packed::Packed;
pub use self::prepare::{Prepared, prepare};
pub(super) use self::reader::{StoredScene, frames, is_store, open};
pub(super) use self::records::Extent as Table;
pub use self::settings::{Pixels, PrepareConfig};

const INDEX: &str = "index";
const CAMERAS: &str = "cameras";
/// Only a store that is not finished has it.
const PROGRESS: &str = "progress";

/// Version 1 has no splits: every scene and view of it is for training.
const INDEX_FORMAT: Format = Format::new("scene store", *b"TLWSCENE", 2);
const CAMERAS_FORMAT: Format = Format::new("scene store's cameras", *b"TLWSCCAM", 1);
const PART_FORMAT: Format = Format::new("scene store's part", *b"TLWSCPIX", 1);
const PROGRESS_FORMAT: Format = Format::new("scene store's progress", *b"TLWSCPRG", 1);

fn part_name(number: usize) -> String {
    format!("part-{number:05}")
}
