//! Screens that the tests make, in any layout.

use std::path::{Path, PathBuf};

use hdf5_pure::{AttrValue, FileBuilder, GroupBuilder};
use ndarray::Array2;
use serde_json::Value;
use tallow_cells::{AnnData, GrnBatch, GrnConfig, GrnDataset};
use tallow_loader::Rng;
use tempfile::TempDir;

use crate::{group, write};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Dense,
    DenseChunks,
    Csr,
    /// In plain chunks, unsorted, with repeats, stored zeros, and 64 bits.
    Untidy,
    Gzip,
    Csc,
}

pub const LAYOUTS: [Layout; 6] =
    [Layout::Dense, Layout::DenseChunks, Layout::Csr, Layout::Untidy, Layout::Gzip, Layout::Csc];

/// Cell c is called `c{c}`, and has the condition, line, plate and dose of these functions.
pub struct Made {
    pub values: Array2<f32>,
    pub genes: Vec<String>,
}

pub fn condition(cell: usize) -> &'static str {
    ["ctrl", "A", "B", "A+B", "C"][cell % 5]
}

pub fn line(cell: usize) -> &'static str {
    ["y", "x", "z"][cell % 3]
}

pub fn plate(cell: usize) -> &'static str {
    ["1", "2"][cell % 2]
}

pub fn dose(cell: usize) -> &'static str {
    ["10", "0.5", "2", "10"][cell % 4]
}

impl Made {
    /// Counts, about half of them zero, with an empty cell.
    pub fn new(cells: usize, genes: usize) -> Self {
        let mut rng = Rng::new(&[cells as u64]);
        let mut count = |(cell, _)| (rng.below(2) * rng.below(30) * usize::from(cell != 7)) as f32;
        Self::of(Array2::from_shape_fn((cells, genes), &mut count))
    }

    pub fn of(values: Array2<f32>) -> Self {
        Self { genes: (0..values.ncols()).map(|gene| format!("g{gene}")).collect(), values }
    }

    /// The embedding `pca` is (c, −c).
    pub fn write(&self, layout: Layout) -> (TempDir, PathBuf) {
        self.write_with(layout, |_| {})
    }

    pub fn write_with(
        &self,
        layout: Layout,
        more: impl FnOnce(&mut FileBuilder),
    ) -> (TempDir, PathBuf) {
        let cells = 0..self.values.nrows();
        let names: Vec<_> = cells.clone().map(|cell| format!("c{cell}")).collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let [conditions, lines, plates, doses] =
            [condition, line, plate, dose].map(|of| Vec::from_iter(cells.clone().map(of)));
        let obs = [
            ("cell", &names[..]),
            ("condition", &conditions),
            ("line", &lines),
            ("plate", &plates),
            ("dose", &doses),
        ];
        write(&obs, &self.genes.iter().map(String::as_str).collect::<Vec<_>>(), |file| {
            self.write_matrix(file, layout);
            let pca: Vec<_> =
                cells.clone().flat_map(|cell| [cell as f32, -(cell as f32)]).collect();
            group(file, "obsm", |obsm| {
                _ = obsm
                    .create_dataset("pca")
                    .with_f32_data(&pca)
                    .with_shape(&[cells.len() as u64, 2])
            });
            more(file);
        })
    }

    fn write_matrix(&self, file: &mut FileBuilder, layout: Layout) {
        let shape = [self.values.nrows() as u64, self.values.ncols() as u64];
        let flat = Vec::from_iter(self.values.iter().copied());
        match layout {
            Layout::Dense => _ = file.create_dataset("X").with_f32_data(&flat).with_shape(&shape),
            Layout::DenseChunks => {
                _ = file
                    .create_dataset("X")
                    .with_f32_data(&flat)
                    .with_shape(&shape)
                    .with_chunks(&[7, shape[1]])
            }
            _ => group(file, "X", |group| self.write_sparse(group, layout)),
        }
    }

    fn write_sparse(&self, group: &mut GroupBuilder, layout: Layout) {
        let (kind, lines) = match layout {
            Layout::Csc => ("csc_matrix", self.values.t()),
            _ => ("csr_matrix", self.values.view()),
        };
        let mut indptr = vec![0];
        let mut entries = Vec::new();
        for (number, line) in lines.outer_iter().enumerate() {
            let mut own: Vec<_> =
                (0..).zip(line.iter().copied()).filter(|&(_, value)| value != 0.0).collect();
            if layout == Layout::Untidy {
                own.push((1, 0.0));
                if number % 2 == 0 {
                    own.extend([(2, 4.0), (2, -4.0)]);
                }
                Rng::new(&[number as u64]).shuffle(&mut own);
            }
            entries.extend(own);
            indptr.push(entries.len() as i64);
        }
        let (indices, values): (Vec<i32>, Vec<f32>) = entries.into_iter().unzip();
        group.set_attr("encoding-type", AttrValue::VarLenString(kind.into()));
        group.set_attr(
            "shape",
            AttrValue::I64Array(self.values.shape().iter().map(|&side| side as i64).collect()),
        );
        group.create_dataset("indptr").with_i64_data(&indptr);
        if layout == Layout::Untidy {
            let indices = Vec::from_iter(indices.into_iter().map(i64::from));
            group.create_dataset("indices").with_i64_data(&indices).with_chunks(&[50]);
            group
                .create_dataset("data")
                .with_f64_data(&Vec::from_iter(values.into_iter().map(f64::from)))
                .with_chunks(&[31]);
        } else {
            group.create_dataset("indices").with_i32_data(&indices);
            let data = group.create_dataset("data").with_f32_data(&values);
            if layout == Layout::Gzip {
                data.with_chunks(&[values.len().min(20_000) as u64]).with_deflate(1);
            }
        }
    }
}

pub fn config(mut settings: Value) -> GrnConfig {
    for (key, value) in [("batch_size", 6), ("genes", 40), ("batches_per_condition", 3)] {
        settings.as_object_mut().unwrap().entry(key).or_insert(value.into());
    }
    serde_json::from_value(settings).unwrap()
}

pub fn open(path: &Path, settings: Value) -> GrnDataset {
    GrnDataset::open(path, config(settings)).unwrap()
}

pub fn epoch(screen: &GrnDataset) -> Vec<GrnBatch> {
    screen.train().unwrap().epoch(0).map(Result::unwrap).collect()
}

/// A store beside the file, with its embeddings.
pub fn prepared(path: &Path, settings: Value) -> PathBuf {
    let data = AnnData::open(path).unwrap();
    let out = path.with_extension("store");
    tallow_cells::prepare(
        &data,
        &out,
        &config(settings).with_obsm(data.embeddings().unwrap()),
        |_, _| {},
    )
    .unwrap();
    out
}
