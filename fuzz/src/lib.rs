//! Fuzz targets. Each turns bytes into files, and reads those through the public API.
//!
//! A target mends the checksums that would otherwise stop every change at the door. It fails by
//! panicking, hanging or taking too much memory, or where a second way of reading disagrees.

mod delta;
mod ptx;
mod records;
mod runs;
mod scenes;
mod screens;
mod text;
mod tokens;
mod weights;

use std::path::{Path, PathBuf};

/// One reader.
pub struct Target {
    /// Its name for `cargo xtask fuzz`.
    pub name: &'static str,
    /// Sound inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Reads an input in an empty folder, and says whether the reader took it.
    read: fn(&[u8], &Path) -> Option<()>,
}

/// All of them.
pub const TARGETS: &[Target] = &[
    Target { name: "framing", seeds: records::framing_seeds, read: records::framing },
    Target { name: "example", seeds: records::example_seeds, read: records::example },
    Target { name: "index", seeds: records::index_seeds, read: records::index },
    Target { name: "sgf", seeds: records::sgf_seeds, read: records::sgf },
    Target { name: "archive", seeds: records::archive_seeds, read: records::archive },
    Target { name: "tokens", seeds: tokens::seeds, read: tokens::files },
    Target { name: "text", seeds: text::seeds, read: text::convert },
    Target { name: "file-list", seeds: tokens::file_list_seeds, read: tokens::file_list },
    Target { name: "cameras", seeds: scenes::camera_seeds, read: scenes::cameras },
    Target { name: "colmap", seeds: scenes::colmap_seeds, read: scenes::colmap },
    Target { name: "image", seeds: scenes::image_seeds, read: scenes::image },
    Target { name: "maps", seeds: scenes::map_seeds, read: scenes::maps },
    Target { name: "chunk", seeds: scenes::chunk_seeds, read: scenes::chunk },
    Target { name: "scene-store", seeds: scenes::store_seeds, read: scenes::store },
    Target { name: "yaml", seeds: scenes::yaml_seeds, read: scenes::yaml },
    Target { name: "npy", seeds: delta::npy_seeds, read: delta::npy },
    Target { name: "cache", seeds: delta::cache_seeds, read: delta::cache },
    Target { name: "h5ad", seeds: screens::h5ad_seeds, read: screens::h5ad },
    Target { name: "zarr", seeds: screens::zarr_seeds, read: screens::zarr },
    Target { name: "labels", seeds: screens::label_seeds, read: screens::labels },
    Target { name: "journal", seeds: runs::journal_seeds, read: runs::journal },
    Target { name: "weights", seeds: weights::seeds, read: weights::model },
    Target { name: "ptx", seeds: ptx::seeds, read: ptx::kernels },
];

impl Target {
    /// Whether the reader took the input.
    pub fn run(&self, input: &[u8]) -> bool {
        // In memory where that can be had, since the writers sync.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        (self.read)(input, folder.path()).is_some()
    }
}

/// What stands between the parts of an input that is several files or entries.
const BETWEEN: &[u8] = b"\xf5PART\xf5";

fn parts(mut input: &[u8]) -> Vec<&[u8]> {
    let mut parts = Vec::new();
    while let Some(end) = input.windows(BETWEEN.len()).position(|window| window == BETWEEN) {
        parts.push(&input[..end]);
        input = &input[end + BETWEEN.len()..];
    }
    parts.push(input);
    parts
}

fn write(folder: &Path, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, bytes).unwrap();
    path
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures").join(name)
}
