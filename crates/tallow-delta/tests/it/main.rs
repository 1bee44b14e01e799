//! Caches, from writing to statistics.

mod files;
mod import;
mod stats;

use std::path::PathBuf;

use ndarray::Array2;
use tallow_delta::{DeltaWriter, Precision, WriterConfig};
use tempfile::TempDir;

/// A cache whose cells are named "0", "1", and so on.
fn write(cells: &[Array2<f32>], precision: Precision, top_k: Option<usize>) -> (TempDir, PathBuf) {
    let dir = tempfile::tempdir().unwrap();
    let mut config = WriterConfig::default();
    config.precision = precision;
    config.top_k = top_k;
    let path = dir.path().join("cache");
    let mut writer = DeltaWriter::create(&path, cells[0].nrows(), config).unwrap();
    for (name, cell) in cells.iter().enumerate() {
        writer.add_dense(&name.to_string(), cell.view()).unwrap();
    }
    writer.finish().unwrap();
    (dir, path)
}

#[track_caller]
fn fails<T: std::fmt::Debug>(result: Result<T, tallow_delta::Error>, message: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(message), "{error}");
}
