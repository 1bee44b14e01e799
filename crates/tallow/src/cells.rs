//! `tallow cells`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;
use tallow_cells::{AnnData, Conditions, Error, GrnBatch, GrnConfig, GrnDataset};

use crate::batches::{BatchFlags, nested};
use crate::output::Output;
use crate::table::{abridged, significant};

#[derive(Subcommand)]
pub enum Command {
    /// Show a screen's size and conditions
    #[command(after_help = "Example:\n  tallow cells info screen.h5ad --condition perturbation")]
    Info {
        /// An .h5ad file
        file: PathBuf,
        /// The column of obs to count [default: condition, if it is there]
        #[arg(long, value_name = "COLUMN")]
        condition: Option<String>,
        /// A layer to read instead of X
        #[arg(long, value_name = "NAME")]
        layer: Option<String>,
    },
    Batches(Box<Batches>),
}

/// Print one epoch's batches, as a model would get them
#[derive(Args)]
#[command(
    after_help = "Example:\n  tallow cells batches screen.h5ad --delta attention.delta --match cell_type --limit 2"
)]
pub struct Batches {
    /// An .h5ad file
    file: PathBuf,
    /// A cache of attention, which gives z_stats
    #[arg(long, value_name = "CACHE")]
    delta: Option<PathBuf>,
    /// The column of obs that holds the perturbation [default: condition]
    #[arg(long, value_name = "COLUMN")]
    condition: Option<String>,
    /// The label of unperturbed cells [default: control or ctrl]
    #[arg(long, value_name = "LABEL")]
    control: Option<String>,
    /// Take each control from its target's own group in this column
    #[arg(long = "match", value_name = "COLUMN")]
    match_column: Option<String>,
    /// A layer to read instead of X
    #[arg(long, value_name = "NAME")]
    layer: Option<String>,
    /// Pairs in a batch, on each rank [default: 32]
    #[arg(long, value_name = "N")]
    batch_size: Option<usize>,
    /// Genes in each batch's subset [default: 1000]
    #[arg(long, value_name = "N")]
    genes: Option<usize>,
    /// Give each cell that the config holds out once, instead of training batches
    #[arg(long)]
    evaluation: bool,
    #[command(flatten)]
    flags: BatchFlags,
}

impl Command {
    pub fn run(self, output: &mut Output) -> Result<()> {
        match self {
            Self::Info { file, condition, layer } => info(&file, condition, layer, output),
            Self::Batches(batches) => batches.run(output),
        }
    }
}

fn info(
    file: &Path,
    condition: Option<String>,
    layer: Option<String>,
    output: &mut Output,
) -> Result<()> {
    let data = AnnData::open(file)?;
    let labels = match data.labels(condition.as_ref().unwrap_or(&GrnConfig::default().condition)) {
        Err(error @ Error::Missing { .. }) if condition.is_none() => {
            log::info!("{error}");
            None
        }
        labels => Some(labels?),
    };
    let counts = labels.as_ref().map(|labels| labels.counts()).unwrap_or_default();
    let (cells, genes) = (data.cell_names().len(), data.gene_names().len());
    let expression = data.expression(layer.as_deref())?;
    let (nonzero, sum) = (expression.nonzero(), expression.sum());
    output.item(
        &json!({"cells": cells, "genes": genes, "nonzero": nonzero, "sum": sum, "conditions": counts}),
        [
            ("cells", cells.to_string()),
            ("genes", genes.to_string()),
            ("nonzero", nonzero.to_string()),
            ("sum", significant(sum)),
            ("conditions", abridged(counts.iter().map(|(label, count)| format!("{label} ({count})")))),
        ],
    )
}

impl Batches {
    fn run(self, output: &mut Output) -> Result<()> {
        let mut config: GrnConfig = self.flags.config_file()?.table("cells")?;
        self.flags.apply(
            &mut config.seed,
            &mut config.shard,
            &mut config.threads,
            &mut config.keep_remainder,
        )?;
        config.delta = self.delta.or(config.delta);
        config.condition = self.condition.unwrap_or(config.condition);
        config.control = self.control.or(config.control);
        config.match_column = self.match_column.or(config.match_column);
        config.layer = self.layer.or(config.layer);
        config.batch_size = self.batch_size.unwrap_or(config.batch_size);
        config.genes = self.genes.unwrap_or(config.genes);
        let screen = GrnDataset::open(self.file, config)?;
        let loader = if self.evaluation { screen.evaluation() } else { screen.train() }?;
        self.flags.for_each(&loader, output, |output, batch| {
            print_batch(output, &batch, screen.conditions())
        })
    }
}

fn print_batch(output: &mut Output, batch: &GrnBatch, conditions: &Conditions) -> Result<()> {
    #[derive(Serialize)]
    struct Line<'a, Data, Ids, Genes, Stats> {
        src_cell_id: &'a [String],
        tgt_cell_id: &'a [String],
        src_cell_data: Data,
        tgt_cell_data: Data,
        condition_id: Ids,
        conditions: &'a [String],
        input_gene_ids: Genes,
        gene_ids_sub: Genes,
        z_stats: Option<Stats>,
        filler: usize,
    }
    let (real, genes) = (batch.real_rows, batch.input_gene_ids.len());
    let mut labels: Vec<_> = batch
        .condition_id
        .outer_iter()
        .take(real)
        .map(|ids| conditions.label(&ids.to_vec()))
        .collect();
    if output.is_json() {
        return output.json(&Line {
            src_cell_id: &batch.src_cell_id[..real],
            tgt_cell_id: &batch.tgt_cell_id[..real],
            src_cell_data: nested(&batch.src_cell_data, real),
            tgt_cell_data: nested(&batch.tgt_cell_data, real),
            condition_id: nested(&batch.condition_id, real),
            conditions: &labels,
            input_gene_ids: nested(&batch.input_gene_ids, genes),
            gene_ids_sub: nested(&batch.gene_ids_sub, genes),
            z_stats: batch.z_stats.as_ref().map(|stats| nested(stats, real)),
            filler: batch.cells.len() - real,
        });
    }
    labels.dedup();
    let row = [
        ("shape", format!("{real} × {genes}")),
        ("conditions", abridged(labels)),
        ("genes", abridged(&batch.input_gene_ids)),
    ];
    output.item(&(), row)
}
