use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use tallow_cells::{AnnData, Prepared};

use super::flags::ScreenFlags;
use crate::config_file::ConfigFile;
use crate::output::Output;
use crate::stderr;
use crate::table::{abridged, scaled};

/// Write a store that gives the same batches, faster and with checksums
#[derive(Args)]
#[command(
    after_help = "Example:\n  tallow cells prepare plate*.h5ad --out screen.store --condition drug --match cell_line"
)]
pub struct Arguments {
    #[command(flatten)]
    screen: ScreenFlags,
    /// The store to write; an earlier one is replaced
    #[arg(long, value_name = "STORE")]
    out: PathBuf,
    /// An entry of obsm to keep; repeat it for several [default: all]
    #[arg(long, value_name = "NAME")]
    obsm: Vec<String>,
    /// Keep no entry of obsm
    #[arg(long, conflicts_with = "obsm")]
    no_obsm: bool,
    /// TOML with the dataset's settings; flags win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let mut config =
            self.screen.apply(ConfigFile::read(self.config.as_deref())?.table("cells")?);
        let data = AnnData::open_all(&self.screen.files)?;
        config.obsm =
            if self.obsm.is_empty() && !self.no_obsm { data.embeddings()? } else { self.obsm };
        let Prepared { cells, genes, bytes, .. } =
            tallow_cells::prepare(&data, &self.out, &config, stderr::progress("preparing"))?;

        let stored = AnnData::open(&self.out)?.layers()?;
        let mut others = data.layers()?;
        others.retain(|layer| !stored.contains(layer));
        if !others.is_empty() {
            log::info!(
                "the store holds {}, and not the layers {}; --layer chooses",
                stored.concat(),
                abridged(others)
            );
        }
        output.item(
            &json!({"cells": cells, "genes": genes, "bytes": bytes}),
            [
                ("cells", cells.to_string()),
                ("genes", genes.to_string()),
                ("size", scaled(bytes as f64) + "B"),
            ],
        )
    }
}
