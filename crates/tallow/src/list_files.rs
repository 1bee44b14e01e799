//! `tallow list-files`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use serde_json::json;

use crate::output::Output;

/// Write tallow.files into a folder, so that it can be read over HTTPS, which has no listing
#[derive(Args)]
#[command(after_help = "Example:\n  tallow list-files data/tokens")]
pub struct Arguments {
    /// A local folder, before it is published
    dir: PathBuf,
}

impl Arguments {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let files = tallow_files::write_file_list(&self.dir)?;
        output.item(&json!({"files": files}), [("files", files.to_string())])
    }
}

/// Writes a local folder's file list once its indexes are in it, so that it is ready for HTTPS too.
pub fn after_indexing(path: &Path) -> Result<()> {
    if path.is_dir() {
        tallow_files::write_file_list(path)?;
    }
    Ok(())
}
