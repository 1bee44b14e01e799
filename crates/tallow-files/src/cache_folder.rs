//! Where Tallow keeps what it can make or fetch again. A cache may derive from private data, so
//! only the user may enter it.

use std::env;
use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

const PRIVATE: u32 = 0o700;
const GROUP_AND_OTHERS: u32 = 0o077;

/// The folder `name` in `$TALLOW_CACHE`, else in `$XDG_CACHE_HOME/tallow` or `~/.cache/tallow`.
///
/// If the folder exists, it is closed to other users. The permissions of `$TALLOW_CACHE` itself are
/// the user's choice, and are left alone.
pub fn cache_folder(name: &str) -> PathBuf {
    let root = variable("TALLOW_CACHE").unwrap_or_else(|| {
        let home = || env::home_dir().unwrap_or_else(env::temp_dir);
        let own =
            variable("XDG_CACHE_HOME").unwrap_or_else(|| home().join(".cache")).join("tallow");
        close_to_others(&own);
        own
    });
    let folder = std::path::absolute(&root).unwrap_or(root).join(name);
    close_to_others(&folder);
    folder
}

/// Makes a cache's folder, and those above it that are missing, for this user alone.
pub(crate) fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(PRIVATE).create(folder)
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// A link leads to a folder that the user chose, so it is not followed.
fn close_to_others(folder: &Path) {
    let Ok(found) = fs::symlink_metadata(folder) else { return };
    let is_own = found.is_dir() && found.uid() == rustix::process::geteuid().as_raw();
    if !is_own || found.mode() & GROUP_AND_OTHERS == 0 {
        return;
    }
    let closed = Permissions::from_mode(found.mode() & !GROUP_AND_OTHERS);
    if let Err(cause) = fs::set_permissions(folder, closed) {
        log::warn!("{}: cannot close this cache to other users: {cause}", folder.display());
    }
}
