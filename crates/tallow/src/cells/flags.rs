use std::path::PathBuf;

use clap::Args;
use tallow_cells::GrnConfig;

/// What every command needs to know of a screen.
#[derive(Args)]
pub struct ScreenFlags {
    /// An .h5ad file, a Zarr folder, a prepared store, or several as one screen
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// The column of obs that holds the perturbation [default: condition]
    #[arg(long, value_name = "COLUMN")]
    pub condition: Option<String>,
    /// The label of unperturbed cells [default: control or ctrl]
    #[arg(long, value_name = "LABEL")]
    control: Option<String>,
    /// A column in which a control must agree with its target; repeat it for several [default: the cell
    /// line, cell type and donor]
    #[arg(long = "match", value_name = "COLUMN")]
    match_columns: Vec<String>,
    /// Match on no column, so that all controls are one pool
    #[arg(long, conflicts_with = "match_columns")]
    no_match: bool,
    /// A layer to read instead of X, or raw
    #[arg(long, value_name = "NAME")]
    layer: Option<String>,
    /// Read every missing Zarr chunk as empty, even where it looks lost
    #[arg(long)]
    empty_chunks: bool,
}

impl ScreenFlags {
    /// The config with these flags in place of its own settings.
    pub fn apply(&self, mut config: GrnConfig) -> GrnConfig {
        config.condition = self.condition.clone().unwrap_or(config.condition);
        config.control = self.control.clone().or(config.control);
        config.layer = self.layer.clone().or(config.layer);
        config.empty_chunks |= self.empty_chunks;
        if self.no_match || !self.match_columns.is_empty() {
            config.match_columns = Some(self.match_columns.clone());
        }
        config
    }
}
