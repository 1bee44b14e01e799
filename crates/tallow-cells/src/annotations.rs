//! The columns of `obs` and the entries of `obsm` that batches carry.

use std::collections::BTreeMap;

use ndarray::{Array1, Array2};
use tallow_anndata::internal::{Budget, Matrix};
use tallow_loader::fork_safe;

use crate::layer::Layer;
use crate::{Error, GrnConfig, Labels};

/// What the config's `obs` and `obsm` ask for, by name, for each of a batch's B cells.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Annotations {
    /// For every column, the cell's place among its [labels](crate::GrnDataset::carried_labels), or
    /// their count where it has none: (B).
    pub codes: BTreeMap<String, Array1<u32>>,
    /// For a column whose labels are all numbers, the cell's number, or NaN where it has none: (B).
    pub numbers: BTreeMap<String, Array1<f32>>,
    /// The embeddings, as they are stored: (B, D).
    pub obsm: BTreeMap<String, Array2<f32>>,
}

/// The columns and embeddings that the config asks for, over all cells.
pub(crate) struct Carried {
    columns: BTreeMap<String, Column>,
    embeddings: BTreeMap<String, Matrix>,
}

struct Column {
    labels: Vec<String>,
    /// If all labels are numbers: each label's number, followed by NaN for cells that have no label.
    numbers: Option<Vec<f32>>,
    /// Each cell's index into `labels`, or their count if it has no label.
    codes: Vec<u32>,
}

impl Carried {
    pub(crate) fn new(layer: &Layer, config: &GrnConfig) -> Result<Self, Error> {
        let mut carried = Self { columns: BTreeMap::new(), embeddings: BTreeMap::new() };
        for name in &config.obs {
            carried.columns.insert(name.clone(), Column::new(layer.data.labels(name)?));
        }
        let mut budget = Budget::new(config.memory);
        budget.count(&layer.matrix);
        for name in &config.obsm {
            let matrix = layer.data.embedding(name)?;
            let matrix = fork_safe(|| matrix.hold_within(&budget))?;
            budget.count(&matrix);
            carried.embeddings.insert(name.clone(), matrix);
        }
        Ok(carried)
    }

    pub(crate) fn labels(&self, column: &str) -> Option<&[String]> {
        Some(&self.columns.get(column)?.labels)
    }

    /// The most columns in any embedding.
    pub(crate) fn widest(&self) -> usize {
        self.embeddings.values().map(|matrix| matrix.width).max().unwrap_or(0)
    }

    /// At most how many numbers a batch has for each cell.
    pub(crate) fn values_per_cell(&self) -> usize {
        2 * self.columns.len() + self.embeddings.values().map(|matrix| matrix.width).sum::<usize>()
    }

    /// What is carried of a batch's cells.
    pub(crate) fn of(&self, cells: &[usize]) -> Result<Annotations, Error> {
        let mut annotations = Annotations::default();
        for (name, column) in &self.columns {
            let codes: Array1<_> = cells.iter().map(|&cell| column.codes[cell]).collect();
            if let Some(numbers) = &column.numbers {
                annotations.numbers.insert(name.clone(), codes.mapv(|code| numbers[code as usize]));
            }
            annotations.codes.insert(name.clone(), codes);
        }
        for (name, matrix) in &self.embeddings {
            let count = cells.len() * matrix.width;
            let no_room = |()| tallow_loader::Error::OutOfMemory { bytes: 4 * count as u64 };
            let zeros = bytemuck::try_zeroed_vec(count).map_err(no_room)?;
            let mut rows = Array2::from_shape_vec((cells.len(), matrix.width), zeros)
                .expect("it has that size");
            matrix.for_each_of(cells, |row, line| {
                for (column, value) in line.entries() {
                    rows[[row, column as usize]] = value;
                }
            })?;
            annotations.obsm.insert(name.clone(), rows);
        }
        Ok(annotations)
    }
}

impl Column {
    /// Labels are sorted, so that their codes do not depend on the order of the cells.
    fn new(Labels { mut names, codes, .. }: Labels) -> Self {
        let numbers: Option<Vec<_>> = names.iter().map(|name| finite_number(name)).collect();
        let mut order: Vec<_> = (0..names.len()).collect();
        order.sort_unstable_by_key(|&code| &names[code]);
        if let Some(numbers) = &numbers {
            order.sort_by(|&a, &b| numbers[a].total_cmp(&numbers[b]));
        }

        let mut labels = Vec::new();
        let mut new_codes = vec![0; names.len()];
        for &old in &order {
            new_codes[old] = labels.len() as u32;
            labels.push(std::mem::take(&mut names[old]));
        }
        let unlabelled = labels.len() as u32;
        let codes = codes.iter().map(|code| code.map_or(unlabelled, |old| new_codes[old as usize]));
        let numbers = numbers.map(|numbers| {
            order.iter().map(|&old| numbers[old] as f32).chain([f32::NAN]).collect()
        });
        Self { labels, numbers, codes: codes.collect() }
    }
}

fn finite_number(label: &str) -> Option<f64> {
    label.parse::<f64>().ok().filter(|number| number.is_finite())
}
