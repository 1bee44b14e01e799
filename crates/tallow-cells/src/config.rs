use std::collections::BTreeMap;
use std::path::PathBuf;

use derive_setters::Setters;
use serde::{Deserialize, Deserializer, Serialize};
use tallow_loader::{
    LoaderConfig, Order, deserialize_optional_size, deserialize_size, embed_loader_config,
};

use crate::{Error, HighlyVariable, HoldOut, Selection, Total};

/// How a screen becomes batches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Setters)]
#[setters(prefix = "with_", strip_option)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct GrnConfig {
    /// The pairs in a batch, the seed and the threads. Their keys and setters are this config's own.
    #[serde(flatten, deserialize_with = "LoaderConfig::deserialize_flat")]
    #[setters(skip)]
    pub loader: LoaderConfig,
    /// The layer to read, or `raw`. Default: `X`.
    #[setters(into)]
    pub layer: Option<String>,
    /// The column of `obs` that holds each cell's perturbation. Default `condition`.
    #[setters(into)]
    pub condition: String,
    /// The label of unperturbed cells. Default: `control` or `ctrl`, in any letter case.
    #[setters(into)]
    pub control: Option<String>,
    /// What stands between the parts of a label. Default `+`; if empty, labels are not split.
    #[setters(into)]
    pub separator: String,
    /// The columns of `obs` in which a source must agree with its target. With an empty list, all
    /// controls are one pool. In a config file it is `match`, and may be one name. Default: the
    /// columns that are named as the cell line, the cell type or the donor.
    #[serde(rename = "match", alias = "match_columns", deserialize_with = "one_or_more_columns")]
    #[setters(skip)]
    pub match_columns: Option<Vec<String>>,
    /// Columns of `obs` to carry in a batch's [`Annotations`](crate::Annotations). Default: none.
    #[setters(skip)]
    pub obs: Vec<String>,
    /// Entries of `obsm` to carry there. Default: none.
    #[setters(skip)]
    pub obsm: Vec<String>,
    /// Scales each cell to a sum over all genes, as scanpy's `normalize_total`. Default: none.
    pub normalize_total: Option<Total>,
    /// Whether values then become ln(1 + x). Default false.
    pub log1p: bool,
    /// Whether the stored values are logarithms, which are neither scaled nor logged again, nor
    /// joined with counts. Default: each file's values and its `uns/log1p` decide.
    pub logarithms: Option<bool>,
    /// Keeps those of the selected genes that scanpy's `highly_variable_genes` would, over all of
    /// the screen's cells. Default: none.
    pub highly_variable: Option<HighlyVariable>,
    /// Whether each pair of a batch draws its own condition. Default false.
    pub mix_conditions: bool,
    /// The most bytes of the matrix and the embeddings to hold in memory. What does not fit is read
    /// from the disk. A config file may say `"2 GiB"`.
    ///
    /// Default: 256 MiB. A compressed matrix may take a sixteenth of the job's memory, up to 8 GiB,
    /// and a CSC matrix takes what it needs.
    #[serde(deserialize_with = "deserialize_optional_size")]
    pub memory: Option<u64>,
    /// A plain matrix on disk is mapped if it has at most so many bytes, which is faster than a read
    /// call for each cell. Mapped pages are the system's cache, shared by all ranks. Default: as many as the machine has of memory.
    #[serde(deserialize_with = "deserialize_size")]
    pub map_bytes: u64,
    /// Whether every missing Zarr chunk was left unwritten for being empty. Default false, so one
    /// that is more likely lost is an error.
    pub empty_chunks: bool,
    /// The least share of the genes of the file with the fewest that all files must have. Default 0.5.
    pub min_shared_genes: f64,
    /// A cache of attention, from which batches get `z_stats`. Default: none.
    #[setters(into)]
    pub delta: Option<PathBuf>,
    /// How many of the selected genes a batch has. Default: all, in the file's order.
    #[setters(into)]
    pub genes: BatchGenes,
    /// Batches of each condition in an epoch, over all ranks. Default 1,000.
    pub batches_per_condition: u64,
    /// The cells to use. Default: all.
    pub select_cells: Option<Selection>,
    /// For columns of `obs`, the labels that a cell must have one of. Default: none.
    pub select_labels: BTreeMap<String, Vec<String>>,
    /// The genes that batches may have. Default: all.
    pub select_genes: Option<Selection>,
    /// The conditions that are kept from training, for validation. Default: none.
    pub hold_out: Option<Selection>,
    /// Also holds out the perturbed cells of a cell line, or some conditions there. Default: none.
    #[setters(into)]
    pub hold_out_within: Vec<HoldOut>,
    /// The conditions that are kept from both training and validation, for the final test. Default: none.
    pub test: Option<Selection>,
    /// A share to hold out, or to test on, is one of the conditions with at least this many parts. Default 1.
    pub hold_out_parts: usize,
    /// The genes of every validation and test batch, among the selected ones. Default: `genes` of them.
    pub evaluation_genes: Option<Selection>,
    /// Whether a held-out cell's control is drawn by the seed and the epoch, to average a score over
    /// controls. Default false, so every evaluation has the same pairs.
    pub redraw_controls: bool,
    /// Decides shares and the evaluation's genes. It is apart from `seed`, so that runs with
    /// different seeds are tested alike. Default 0.
    pub selection_seed: u64,
    /// The model's id for each gene's name, for `gene_ids_sub`. Default: none, so ids are columns.
    pub vocabulary: Option<GeneVocabulary>,
    /// The id of genes that the vocabulary lacks. Default: none, so they are an error.
    pub unknown_gene_id: Option<u32>,
}

embed_loader_config!(GrnConfig);

/// How many of the selected genes a batch has. In a config file it is `"all"` or a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", expecting = "expected a number of genes, or \"all\"")]
#[non_exhaustive]
pub enum BatchGenes {
    /// All of them, in the file's order.
    All,
    /// So many, drawn afresh for each batch and in random order. If no more are selected, it is all.
    #[serde(untagged)]
    Subset(usize),
}

impl BatchGenes {
    /// How many genes a batch has where so many are `selected`.
    pub fn of(self, selected: usize) -> usize {
        match self {
            Self::All => selected,
            Self::Subset(count) => count.min(selected),
        }
    }
}

impl From<usize> for BatchGenes {
    fn from(count: usize) -> Self {
        Self::Subset(count)
    }
}

/// Gene names to a model's token ids.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected the path of a JSON file, or a table of names and ids")]
#[non_exhaustive]
pub enum GeneVocabulary {
    /// A JSON object of names and ids, such as scGPT's `vocab.json`.
    File(PathBuf),
    /// The table itself.
    Ids(BTreeMap<String, u32>),
}

impl Default for GrnConfig {
    fn default() -> Self {
        Self {
            loader: LoaderConfig::default(),
            layer: None,
            condition: "condition".into(),
            control: None,
            separator: "+".into(),
            match_columns: None,
            obs: Vec::new(),
            obsm: Vec::new(),
            normalize_total: None,
            log1p: false,
            logarithms: None,
            highly_variable: None,
            mix_conditions: false,
            memory: None,
            map_bytes: tallow_files::physical_memory(),
            empty_chunks: false,
            min_shared_genes: 0.5,
            delta: None,
            genes: BatchGenes::All,
            batches_per_condition: 1000,
            select_cells: None,
            select_labels: BTreeMap::new(),
            select_genes: None,
            hold_out: None,
            hold_out_within: Vec::new(),
            test: None,
            hold_out_parts: 1,
            evaluation_genes: None,
            redraw_controls: false,
            selection_seed: 0,
            vocabulary: None,
            unknown_gene_id: None,
        }
    }
}

impl GrnConfig {
    /// Sets [`match_columns`](Self::match_columns).
    pub fn with_match_columns(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { match_columns: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Matches on no column, so that all controls are one pool: `match = []`.
    pub fn with_no_match(self) -> Self {
        Self { match_columns: Some(Vec::new()), ..self }
    }

    /// Sets [`obs`](Self::obs).
    pub fn with_obs(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { obs: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets [`obsm`](Self::obsm).
    pub fn with_obsm(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { obsm: names.into_iter().map(Into::into).collect(), ..self }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        for (setting, value, most) in [
            ("batch_size", self.batch_size as u64, 1 << 20),
            ("genes", self.genes.of(usize::MAX) as u64, u64::MAX),
            ("batches_per_condition", self.batches_per_condition, u32::MAX.into()),
        ] {
            if !(1..=most).contains(&value) {
                let bound =
                    if value == 0 { "at least 1".into() } else { format!("at most {most}") };
                return Err(Error::setting(setting, format!("must be {bound}, not {value}")));
            }
        }
        if !(0.0..=1.0).contains(&self.min_shared_genes) {
            let problem = format!("must be from 0 to 1, not {}", self.min_shared_genes);
            return Err(Error::setting("min_shared_genes", problem));
        }
        if self.order == Order::Blocks {
            return Err(Error::setting(
                "order",
                "cannot be `blocks`: a screen draws its cells at random",
            ));
        }
        crate::preprocess::check(self.normalize_total, self.log1p, self.highly_variable)
    }

    /// The loader's settings. The order is always the full one, also in object storage, so that the
    /// same cells are drawn wherever the screen lies.
    pub(crate) fn loader(&self) -> LoaderConfig {
        self.loader.clone().with_order(Order::Full)
    }
}

fn one_or_more_columns<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Vec<String>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected the name of a column, or a list of names")]
    enum Columns {
        One(String),
        List(Vec<String>),
    }
    Ok(Option::deserialize(deserializer)?.map(|columns| match columns {
        Columns::One(column) => vec![column],
        Columns::List(columns) => columns,
    }))
}
