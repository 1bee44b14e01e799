use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::{Map, Value, json};
use tallow_cells::{AnnData, Error, GrnConfig, Group, Summary};

use super::flags::ScreenFlags;
use crate::config_file::ConfigFile;
use crate::output::Output;
use crate::stderr;
use crate::table::{Table, abridged, significant};

/// Counting a column's labels stops at this many.
const MOST_LABELS: usize = 1 << 16;
const COMMONEST_SHOWN: usize = 5;

/// Show a screen's size, its columns and layers, and the controls of each group
#[derive(Args)]
#[command(
    after_help = "Example:\n  tallow cells info screen.h5ad --condition perturbation --match cell_line"
)]
pub struct Arguments {
    #[command(flatten)]
    screen: ScreenFlags,
    /// TOML with the dataset's settings; flags win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

struct Info {
    cells: usize,
    conditions: BTreeMap<String, usize>,
    groups: Vec<Group>,
    columns: Vec<Column>,
    layers: Vec<String>,
    embeddings: Vec<String>,
    summary: Summary,
}

struct Column {
    name: String,
    /// `None` if there are too many.
    labels: Option<usize>,
    commonest: Vec<(String, usize)>,
}

impl Arguments {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let config = self.screen.apply(ConfigFile::read(self.config.as_deref())?.table("cells")?);
        let data = AnnData::open_all(&self.screen.files)?.with_empty_chunks(config.empty_chunks);
        let is_condition_named =
            self.screen.condition.is_some() || config.condition != GrnConfig::default().condition;
        let conditions = data.commonest(&config.condition, usize::MAX).map_err(Error::from);
        let conditions = or_noted(conditions, is_condition_named)?.flatten();
        let is_matched = config.match_columns.as_ref().is_some_and(|columns| !columns.is_empty());
        let needs_groups = config.control.is_some() || is_matched;
        let mut groups = Vec::new();
        if conditions.is_some() || needs_groups {
            match Group::all(&data, &config) {
                Ok(all) => groups = all,
                // The labels that this command lists are what the user needs to name the control.
                Err(error) if !needs_groups => log::info!("{error}"),
                Err(error) => return Err(error.into()),
            }
        }
        let info = Info {
            cells: data.cells(),
            conditions: conditions.into_iter().flatten().collect(),
            groups,
            columns: Column::read_all(&data)?,
            layers: data.layers()?,
            embeddings: data.embeddings()?,
            summary: data.summary(config.layer.as_deref(), stderr::progress("reading"))?,
        };
        if let Some(hindrance) = &info.summary.hindrance {
            log::info!(
                "if the matrix does not fit in `memory`, run `tallow cells prepare`: {hindrance}"
            );
        }
        if output.is_json() { output.json(&info.json()) } else { output.tables(&info.tables()) }
    }
}

/// Something that is missing is only worth a note, unless the user asked for it.
fn or_noted<T>(outcome: Result<T, Error>, is_asked_for: bool) -> Result<Option<T>> {
    match outcome {
        Err(error @ Error::Missing { .. }) if !is_asked_for => {
            log::info!("{error}");
            Ok(None)
        }
        outcome => Ok(Some(outcome?)),
    }
}

impl Column {
    /// Counts the labels of every column. A column that cannot be read is left out with a warning,
    /// except in a store, where it means damage.
    fn read_all(data: &AnnData) -> Result<Vec<Self>> {
        let mut columns = Vec::new();
        for name in data.columns()? {
            match data.commonest(&name, MOST_LABELS) {
                Ok(counts) => columns.push(Self {
                    name,
                    labels: counts.as_ref().map(Vec::len),
                    commonest: counts.into_iter().flatten().take(COMMONEST_SHOWN).collect(),
                }),
                Err(error) if data.is_prepared() => return Err(error.into()),
                Err(error) => log::warn!("{error}"),
            }
        }
        Ok(columns)
    }
}

impl Info {
    fn json(&self) -> Value {
        let Summary { genes, nonzero, sum, is_counts, layout, .. } = &self.summary;
        let mut columns = Map::new();
        for Column { name, labels, commonest } in &self.columns {
            columns.insert(name.clone(), json!({"labels": labels, "commonest": commonest}));
        }
        let mut groups = Vec::new();
        for Group { labels, controls, perturbed, .. } in &self.groups {
            groups.push(json!({"labels": labels, "controls": controls, "perturbed": perturbed}));
        }
        json!({
            "cells": self.cells,
            "genes": genes,
            "nonzero": nonzero,
            "sum": sum,
            "conditions": self.conditions,
            "is_counts": is_counts,
            "layout": layout,
            "layers": self.layers,
            "obsm": self.embeddings,
            "columns": columns,
            "groups": groups,
        })
    }

    fn tables(&self) -> [Table; 3] {
        let mut sizes = Table::default();
        let mut columns = Table::default();
        let mut groups = Table::default();
        let summary = &self.summary;
        let or_none =
            |names: &[String]| if names.is_empty() { "none".into() } else { abridged(names) };
        sizes.push([
            ("cells", self.cells.to_string()),
            ("genes", summary.genes.to_string()),
            ("nonzero", summary.nonzero.to_string()),
            ("sum", significant(summary.sum)),
            ("conditions", self.conditions.len().to_string()),
            ("values", if summary.is_counts { "counts" } else { "not counts" }.into()),
            ("layout", summary.layout.into()),
            ("layers", or_none(&self.layers)),
            ("obsm", or_none(&self.embeddings)),
        ]);
        for Column { name, labels, commonest } in &self.columns {
            let commonest: Vec<_> =
                commonest.iter().map(|(label, count)| format!("{label} ({count})")).collect();
            columns.push([
                ("column", name.clone()),
                ("labels", labels.map_or(format!("over {MOST_LABELS}"), |count| count.to_string())),
                ("commonest", commonest.join(", ")),
            ]);
        }
        for Group { labels, controls, perturbed, .. } in &self.groups {
            groups.push([
                ("group", if labels.is_empty() { "all".into() } else { labels.join(", ") }),
                ("controls", controls.to_string()),
                ("perturbed", perturbed.to_string()),
            ]);
        }
        [sizes, columns, groups]
    }
}
