//! `tallow delta`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, Subcommand};
use ndarray::Axis;
use serde_json::json;
use tallow_cells::Hdf5Names;
use tallow_delta::{DeltaCache, Precision, WriterConfig};

use crate::batches::nested;
use crate::output::Output;
use crate::stderr;
use crate::table::{scaled, significant};

#[derive(Subcommand)]
pub enum Command {
    Import(Import),
    /// Show a cache's size, without reading its matrices
    #[command(after_help = "Example:\n  tallow delta info attention.delta")]
    Info {
        /// The cache
        cache: PathBuf,
    },
    /// Check every cell of a cache against its checksum
    #[command(after_help = "Example:\n  tallow delta verify attention.delta")]
    Verify {
        /// The cache
        cache: PathBuf,
    },
    /// Show how each gene's attention changed from one cell to another
    #[command(
        after_help = "Example:\n  tallow delta stats attention.delta --source cell0 --target cell1 --genes 7,3,12"
    )]
    Stats {
        /// The cache
        cache: PathBuf,
        /// The control cell's name
        #[arg(long, value_name = "CELL", allow_hyphen_values = true)]
        source: String,
        /// The perturbed cell's name
        #[arg(long, value_name = "CELL", allow_hyphen_values = true)]
        target: String,
        /// The subset, by number from 0 [default: all genes]
        #[arg(long, value_name = "I,J,…", value_delimiter = ',')]
        genes: Option<Vec<u32>>,
    },
}

/// Make a cache from top-K attention
#[derive(Args)]
#[command(
    after_help = "Examples:\n  tallow delta import attention/ --out attention.delta\n  tallow delta import attention.h5 --values attn_values --indices attn_indices --cells cell_names --out attention.delta"
)]
pub struct Import {
    /// A folder with values.npy, indices.npy, cells.txt and perhaps genes.txt, or an HDF5 file
    #[arg(value_name = "DIR_OR_H5")]
    input: PathBuf,
    /// The cache to write; an earlier one is replaced
    #[arg(long, value_name = "CACHE")]
    out: PathBuf,
    /// Store values as f32 instead of f16
    #[arg(long)]
    f32: bool,
    /// Keep only this many entries of each row, the largest by magnitude [default: all]
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// HDF5: the dataset of values, (cells, genes, K)
    #[arg(long, value_name = "DATASET", default_value_t = Hdf5Names::default().values)]
    values: String,
    /// HDF5: the dataset of their columns
    #[arg(long, value_name = "DATASET", default_value_t = Hdf5Names::default().indices)]
    indices: String,
    /// HDF5: the dataset of the cells' names
    #[arg(long, value_name = "DATASET", default_value_t = Hdf5Names::default().cells)]
    cells: String,
    /// HDF5: the dataset of the genes' names [default: genes, if it is there]
    #[arg(long, value_name = "DATASET")]
    genes: Option<String>,
    /// A file with a gene's name on each line, instead of the input's names
    #[arg(long, value_name = "FILE")]
    genes_file: Option<PathBuf>,
}

impl Command {
    pub fn run(self, output: &mut Output) -> Result<()> {
        match self {
            Self::Import(import) => info(&import.run()?, output),
            Self::Info { cache } => info(&DeltaCache::open(cache)?, output),
            Self::Verify { cache } => info(&verified(&cache)?, output),
            Self::Stats { cache, source, target, genes } => {
                stats(&DeltaCache::open(cache)?, [source, target], genes, output)
            }
        }
    }
}

impl Import {
    fn run(self) -> Result<DeltaCache> {
        let mut config = WriterConfig::default();
        config.top_k = self.top_k;
        config.precision = if self.f32 { Precision::F32 } else { Precision::F16 };
        config.gene_names = self.genes_file.as_deref().map(tallow_files::read_lines).transpose()?;
        let mut show = stderr::progress("importing");
        let progress = |done: usize, total: usize| show(done as u64, total as u64);
        if self.input.is_dir() {
            tallow_delta::import_npy(&self.input, &self.out, config, progress)?;
        } else {
            let mut names = Hdf5Names::default();
            names.values = self.values;
            names.indices = self.indices;
            names.cells = self.cells;
            names.genes = self.genes;
            tallow_cells::import_hdf5(&self.input, &names, &self.out, config, progress)?;
        }
        Ok(DeltaCache::open(&self.out)?)
    }
}

pub fn verified(path: &Path) -> Result<DeltaCache> {
    let cache = DeltaCache::open(path)?;
    let bar = stderr::progress_bar().with_message("verifying");
    let cells: Vec<_> = cache.cell_names().collect();
    bar.set_length(cells.len() as u64);
    for cells in cells.chunks(64) {
        cache.verify(cells)?;
        bar.inc(cells.len() as u64);
    }
    Ok(cache)
}

fn info(cache: &DeltaCache, output: &mut Output) -> Result<()> {
    let cells = cache.cell_names().len();
    let genes = cache.genes();
    let top_k = cache.top_k();
    let bytes = cache.bytes();
    let values = format!("{:?}", cache.precision()).to_lowercase();
    let named = cache.gene_names().is_some();
    output.item(
        &json!({"cells": cells, "genes": genes, "top_k": top_k, "bytes": bytes, "values": values, "gene_names": named}),
        [
            ("cells", cells.to_string()),
            ("genes", format!("{genes}, {}", if named { "named" } else { "unnamed" })),
            ("top k", top_k.to_string()),
            ("values", values),
            ("bytes", scaled(bytes as f64)),
        ],
    )
}

fn stats(
    cache: &DeltaCache,
    [source, target]: [String; 2],
    genes: Option<Vec<u32>>,
    output: &mut Output,
) -> Result<()> {
    let genes = genes.unwrap_or_else(|| (0..cache.genes() as u32).collect());
    let stats = cache.row_stats(&[source], &[target], &genes)?.index_axis_move(Axis(0), 0);
    if output.is_json() {
        return output.json(&json!({"z_stats": nested(&stats, genes.len())}));
    }
    for (&gene, row) in genes.iter().zip(stats.outer_iter()) {
        let name = cache
            .gene_names()
            .map_or_else(|| gene.to_string(), |names| format!("{gene} {}", names[gene as usize]));
        let figures = ["mean", "std", "max", "min"]
            .into_iter()
            .zip(row.iter().map(|&x| significant(x.into())));
        output.item(&(), [("gene", name)].into_iter().chain(figures))?;
    }
    Ok(())
}
