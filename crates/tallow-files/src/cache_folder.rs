use std::env;
use std::path::PathBuf;

/// Where Tallow keeps what it can make or fetch again: `$TALLOW_CACHE`, else `$XDG_CACHE_HOME/tallow`
/// or `~/.cache/tallow`.
pub fn cache_folder() -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    variable("TALLOW_CACHE").unwrap_or_else(|| {
        let home = || env::home_dir().unwrap_or_else(env::temp_dir);
        variable("XDG_CACHE_HOME").unwrap_or_else(|| home().join(".cache")).join("tallow")
    })
}
