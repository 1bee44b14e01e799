use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use ndarray::{Array1, Array2};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tallow_cells::{
    Annotations, BatchGenes, CellBatch, GrnBatch, GrnConfig, GrnDataset, HighlyVariable, Split,
    Total,
};

use super::flags::ScreenFlags;
use crate::Usage;
use crate::batches::{BatchFlags, nested};
use crate::output::Output;
use crate::table::abridged;

/// Print one epoch's batches, as a model would get them
#[derive(Args)]
#[command(
    after_help = "Example:\n  tallow cells batches screen.h5ad --match cell_type --normalize-total median --log1p --limit 2"
)]
pub struct Arguments {
    #[command(flatten)]
    screen: ScreenFlags,
    /// A cache of attention, which gives z_stats
    #[arg(long, value_name = "CACHE")]
    delta: Option<PathBuf>,
    /// Draw so many of the genes afresh for each batch [default: all, in order]
    #[arg(long, value_name = "N|all", value_parser = as_in_a_config::<BatchGenes>)]
    genes: Option<BatchGenes>,
    /// Scale each cell to this sum, or to the median
    #[arg(long, value_name = "SUM|median", value_parser = as_in_a_config::<Total>)]
    normalize_total: Option<Total>,
    /// Then take ln(1 + x)
    #[arg(long)]
    log1p: bool,
    /// Keep only so many highly variable genes, or those within scanpy's cutoffs
    #[arg(long, value_name = "N|cutoffs", value_parser = as_in_a_config::<HighlyVariable>)]
    highly_variable: Option<HighlyVariable>,
    /// A column of obs to carry in the batches; repeat it for several
    #[arg(long, value_name = "COLUMN")]
    obs: Vec<String>,
    /// An entry of obsm to carry in the batches; repeat it for several
    #[arg(long, value_name = "NAME")]
    obsm: Vec<String>,
    /// Hold the matrix in memory only if it fits in this, such as 2GiB [default: 256MiB, or more if it is compressed]
    #[arg(long, value_name = "BYTES", value_parser = tallow_loader::parse_size)]
    memory: Option<u64>,
    /// Let each pair of a batch draw its own condition
    #[arg(long, conflicts_with_all = ["evaluation", "unpaired"])]
    mix_conditions: bool,
    /// The same as --split val
    #[arg(long, conflicts_with = "split")]
    evaluation: bool,
    /// Draw the controls of held-out cells by the seed and the epoch
    #[arg(long)]
    redraw_controls: bool,
    /// Give each cell that is not held out once, without pairs
    #[arg(long, conflicts_with = "evaluation")]
    unpaired: bool,
    #[command(flatten)]
    flags: BatchFlags,
}

/// Parses a number or a word as a config file would have it.
fn as_in_a_config<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text).or_else(|_| serde_json::from_value(text.into()))
}

impl Arguments {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let split = if self.evaluation { Split::Val } else { self.flags.split()? };
        if split != Split::Train && (self.unpaired || self.mix_conditions) {
            return Err(
                Usage("--unpaired and --mix-conditions are for --split train".into()).into()
            );
        }
        let screen = GrnDataset::open_all(&self.screen.files, self.config()?)?;
        if self.unpaired {
            return self.flags.for_each(&screen.unpaired()?, output, |output, batch| {
                print_cells(output, &batch, &screen)
            });
        }
        let loader = screen.split(split)?;
        self.flags.for_each(&loader, output, |output, batch| print_pairs(output, &batch, &screen))
    }

    fn config(&self) -> Result<GrnConfig> {
        let mut config = self.screen.apply(self.flags.config_file()?.table("cells")?);
        self.flags.apply(&mut config.loader)?;
        config.delta = self.delta.clone().or(config.delta);
        config.genes = self.genes.unwrap_or(config.genes);
        config.normalize_total = self.normalize_total.or(config.normalize_total);
        config.log1p |= self.log1p;
        config.highly_variable = self.highly_variable.or(config.highly_variable);
        config.memory = self.memory.or(config.memory);
        config.mix_conditions |= self.mix_conditions;
        config.redraw_controls |= self.redraw_controls;
        for (setting, flag) in [(&mut config.obs, &self.obs), (&mut config.obsm, &self.obsm)] {
            if !flag.is_empty() {
                setting.clone_from(flag);
            }
        }
        Ok(config)
    }
}

/// Each column's labels or numbers, and each embedding's rows.
#[derive(Serialize)]
struct Carried<'a> {
    obs: Map<String, Value>,
    obsm: BTreeMap<&'a str, Embedding<'a>>,
}

/// An embedding, and how many of its rows to print. They are serialised directly, since a [`Value`]
/// would take many times their size.
struct Embedding<'a>(&'a Array2<f32>, usize);

impl Serialize for Embedding<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        nested(self.0, self.1).serialize(serializer)
    }
}

impl<'a> Carried<'a> {
    /// `None` if the config carries nothing.
    fn of(annotations: &'a Annotations, rows: usize, screen: &GrnDataset) -> Result<Option<Self>> {
        let mut carried = Self { obs: Map::new(), obsm: BTreeMap::new() };
        for (name, codes) in &annotations.codes {
            let labels = screen.carried_labels(name).unwrap_or_default();
            let label = |&code: &u32| labels.get(code as usize).map(String::as_str);
            let values = match annotations.numbers.get(name) {
                Some(numbers) => json_of(nested(numbers, rows))?,
                None => codes.iter().take(rows).map(label).collect(),
            };
            carried.obs.insert(name.clone(), values);
        }
        for (name, embedding) in &annotations.obsm {
            carried.obsm.insert(name, Embedding(embedding, rows));
        }
        Ok((*annotations != Annotations::default()).then_some(carried))
    }
}

/// Numbers as JSON. They go through text, since an `f32` that is widened to `f64` gains digits.
fn json_of(numbers: impl Serialize) -> Result<Value> {
    Ok(serde_json::from_str(&serde_json::to_string(&numbers)?)?)
}

fn print_pairs(output: &mut Output, batch: &GrnBatch, screen: &GrnDataset) -> Result<()> {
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
        #[serde(skip_serializing_if = "Option::is_none")]
        src_annotations: Option<Carried<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        tgt_annotations: Option<Carried<'a>>,
    }
    let real = batch.real_rows;
    let genes = batch.input_gene_ids.len();
    let labels = labels_of(&batch.condition_id, real, screen);
    if !output.is_json() {
        return print_row(output, labels, &batch.input_gene_ids);
    }
    output.json(&Line {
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
        src_annotations: Carried::of(&batch.src_annotations, real, screen)?,
        tgt_annotations: Carried::of(&batch.tgt_annotations, real, screen)?,
    })
}

fn print_cells(output: &mut Output, batch: &CellBatch, screen: &GrnDataset) -> Result<()> {
    #[derive(Serialize)]
    struct Line<'a, Data, Ids, Genes> {
        cell_id: &'a [String],
        cell_data: Data,
        condition_id: Ids,
        conditions: &'a [String],
        input_gene_ids: Genes,
        gene_ids_sub: Genes,
        filler: usize,
        #[serde(skip_serializing_if = "Option::is_none")]
        annotations: Option<Carried<'a>>,
    }
    let real = batch.real_rows;
    let genes = batch.input_gene_ids.len();
    let labels = labels_of(&batch.condition_id, real, screen);
    if !output.is_json() {
        return print_row(output, labels, &batch.input_gene_ids);
    }
    output.json(&Line {
        cell_id: &batch.cell_id[..real],
        cell_data: nested(&batch.cell_data, real),
        condition_id: nested(&batch.condition_id, real),
        conditions: &labels,
        input_gene_ids: nested(&batch.input_gene_ids, genes),
        gene_ids_sub: nested(&batch.gene_ids_sub, genes),
        filler: batch.cells.len() - real,
        annotations: Carried::of(&batch.annotations, real, screen)?,
    })
}

fn labels_of(condition_id: &Array2<u32>, rows: usize, screen: &GrnDataset) -> Vec<String> {
    condition_id
        .outer_iter()
        .take(rows)
        .map(|ids| screen.conditions().label(&ids.to_vec()))
        .collect()
}

fn print_row(output: &mut Output, mut labels: Vec<String>, genes: &Array1<u32>) -> Result<()> {
    let shape = format!("{} × {}", labels.len(), genes.len());
    labels.dedup();
    output
        .item(&(), [("shape", shape), ("conditions", abridged(labels)), ("genes", abridged(genes))])
}
