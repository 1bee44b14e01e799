//! Zarr folders that lack a chunk's file.

use std::fs;

use ndarray::Array2;
use serde_json::{Value, json};
use tallow_anndata::{AnnData, Error};
use tempfile::TempDir;

use crate::fails;

const CELLS: usize = 96;
const GENES: usize = 8;
const CHUNK_ROWS: usize = 32;

/// Zarr 2, in bytes and with no codec. As Zarr does, it writes no chunk that is all zero.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for group in ["", "obs", "var"] {
            folder.group(group, json!({}));
        }
        folder.list("obs/_index", &Vec::from_iter(0..CELLS as u8));
        folder.list("var/_index", &Vec::from_iter(0..GENES as u8));
        folder
    }

    fn write(&self, node: &str, name: &str, bytes: impl AsRef<[u8]>) {
        tallow_files::write_atomically(self.0.path().join(node).join(name), bytes.as_ref())
            .unwrap();
    }

    fn group(&self, name: &str, attributes: Value) {
        self.write(name, ".zgroup", "{}");
        self.write(name, ".zattrs", attributes.to_string());
    }

    fn array(&self, name: &str, shape: &[usize], chunks: &[usize]) {
        let metadata = json!({"shape": shape, "chunks": chunks, "dtype": "|u1", "order": "C", "fill_value": 0});
        self.write(name, ".zarray", metadata.to_string());
    }

    fn chunk(&self, name: &str, key: String, bytes: Vec<u8>) {
        if bytes.iter().any(|&byte| byte != 0) {
            self.write(name, &key, bytes);
        }
    }

    fn list(&self, name: &str, values: &[u8]) {
        self.array(name, &[values.len()], &[CHUNK_ROWS]);
        for (number, chunk) in values.chunks(CHUNK_ROWS).enumerate() {
            let mut padded = chunk.to_vec();
            padded.resize(CHUNK_ROWS, 0);
            self.chunk(name, number.to_string(), padded);
        }
    }

    /// `X` in chunks of half the genes.
    fn dense(self, value: impl Fn(usize, usize) -> u8) -> Self {
        let values = Array2::from_shape_fn((CELLS, GENES), |(cell, gene)| value(cell, gene));
        self.array("X", &[CELLS, GENES], &[CHUNK_ROWS, GENES / 2]);
        for (number, chunk) in values.exact_chunks((CHUNK_ROWS, GENES / 2)).into_iter().enumerate()
        {
            let key = format!("{}.{}", number / 2, number % 2);
            self.chunk("X", key, chunk.iter().copied().collect());
        }
        self
    }

    /// `X` with a 1 in these genes of every cell.
    fn sparse(self, genes: &[u8]) -> Self {
        self.group("X", json!({"encoding-type": "csr_matrix", "shape": [CELLS, GENES]}));
        self.list("X/indptr", &Vec::from_iter((0..=CELLS).map(|cell| (cell * genes.len()) as u8)));
        self.list("X/indices", &genes.repeat(CELLS));
        self.list("X/data", &vec![1; CELLS * genes.len()]);
        self
    }

    /// The column `kind`, with the categories 10, 11 and 12.
    fn categorical(self, code: impl Fn(usize) -> usize) -> Self {
        self.group("obs/kind", json!({}));
        self.list("obs/kind/categories", &[10, 11, 12]);
        self.list("obs/kind/codes", &Vec::from_iter((0..CELLS).map(|cell| code(cell) as u8)));
        self
    }

    fn without(self, file: &str) -> Self {
        fs::remove_file(self.0.path().join(file)).unwrap();
        self
    }

    fn open(&self) -> Result<AnnData, Error> {
        AnnData::open(self.0.path())
    }

    fn sum(&self) -> Result<f64, Error> {
        Ok(self.open()?.expression(None)?.sum())
    }

    fn cells_of_each_kind(&self) -> Result<Vec<usize>, Error> {
        Ok(self.open()?.labels("kind")?.counts().into_values().collect())
    }
}

#[test]
fn a_sparse_matrix_that_has_lost_a_chunk_is_refused() {
    let whole = || Folder::new().sparse(&[0, 5]);
    assert_eq!(whole().sum().unwrap(), 192.0);
    fails(whole().without("X/indices/2").sum(), "X/indices: chunk [2] is missing");
    fails(whole().without("X/data/5").sum(), "X/data: chunk [5] is missing");
    fails(whole().without("X/indptr/0").sum(), "X/indptr: chunk [0] is missing");
    fails(whole().without("X/indptr/1").sum(), "X/indptr");
    // Where each cell has only the first gene, no index is written.
    assert_eq!(Folder::new().sparse(&[0]).sum().unwrap(), 96.0);
}

#[test]
fn a_dense_matrix_may_lack_chunks_only_where_zeros_are_plausible() {
    let whole = || Folder::new().dense(|_, _| 1);
    for (file, position) in [("X/0.0", "[0, 0]"), ("X/1.1", "[1, 1]"), ("X/2.1", "[2, 1]")] {
        fails(whole().without(file).sum(), &format!("X: chunk {position} is missing"));
    }
    let without_cells = whole().without("X/1.0").without("X/1.1");
    fails(without_cells.sum(), "cells 32..64 have no values at all");
    let on_purpose = without_cells.open().unwrap().with_empty_chunks(true);
    assert_eq!(on_purpose.expression(None).unwrap().sum(), 64.0 * 8.0);

    let never_expressed = Folder::new().dense(|_, gene| u8::from(gene < 4));
    assert_eq!(never_expressed.sum().unwrap(), 96.0 * 4.0);
    let partly_measured = Folder::new().dense(|cell, gene| u8::from(gene < 4 || cell < 20));
    assert_eq!(partly_measured.sum().unwrap(), 96.0 * 4.0 + 20.0 * 4.0);
}

#[test]
fn names_and_labels_that_have_lost_a_chunk_are_refused() {
    fails(Folder::new().without("obs/_index/1").open(), "obs/_index: chunk [1] is missing");
    fails(Folder::new().without("var/_index/0").open(), "var/_index: chunk [0] is missing");
    let shuffled = || Folder::new().categorical(|cell| cell % 3);
    let sorted = || Folder::new().categorical(|cell| cell / CHUNK_ROWS);
    assert_eq!(shuffled().cells_of_each_kind().unwrap(), [32; 3]);
    // The first category fills a chunk, which is therefore not written.
    assert_eq!(sorted().cells_of_each_kind().unwrap(), [32; 3]);
    let mostly_one = Folder::new().categorical(|cell| if cell < 3 { cell } else { 2 });
    for folder in [shuffled(), sorted(), mostly_one] {
        let lost = folder.without("obs/kind/codes/1");
        fails(lost.cells_of_each_kind(), "obs/kind/codes: chunk [");
    }
    let unnamed = shuffled().without("obs/kind/categories/0");
    fails(unnamed.cells_of_each_kind(), "obs/kind/categories: chunk [0] is missing");
}
