use std::path::{Path, PathBuf};

const MOST_NAMED: usize = 20;

/// Logs one warning that counts and names the files of a folder that were left out, if there are
/// any. `reason` follows "left out".
pub fn warn_of_left_out(folder: &Path, reason: &str, files: &[PathBuf]) {
    let name = |path: &PathBuf| path.strip_prefix(folder).unwrap_or(path).display().to_string();
    let mut names: Vec<_> = files.iter().take(MOST_NAMED).map(name).collect();
    if files.len() > MOST_NAMED {
        names.push(format!("and {} more", files.len() - MOST_NAMED));
    }
    let count = match files.len() {
        0 => return,
        1 => "1 file is".into(),
        count => format!("{count} files are"),
    };
    log::warn!("{}: {count} left out {reason}: {}", folder.display(), names.join(", "));
}
