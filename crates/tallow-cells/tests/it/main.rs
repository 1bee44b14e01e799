//! Screens, from files to batches. `cargo xtask conformance anndata scanpy` covers the files of anndata itself.

mod attention;
mod dataset;
mod disk;
mod drawing;
mod genes;
mod labels;
mod made;
mod matching;
mod preprocess;
mod scale;
mod score;
mod splits;
mod store;

use std::path::PathBuf;

use hdf5_pure::{AttrValue, FileBuilder, GroupBuilder};
use tempfile::TempDir;

/// `obs` and `var` from columns of strings, the first of which is the index, and what `more` adds.
fn write(
    obs: &[(&str, &[&str])],
    genes: &[&str],
    more: impl FnOnce(&mut FileBuilder),
) -> (TempDir, PathBuf) {
    let dir = tempfile::tempdir().unwrap();
    let mut file = FileBuilder::new();
    for (name, columns) in [("obs", obs), ("var", &[("gene", genes)])] {
        group(&mut file, name, |group| {
            group.set_attr("_index", AttrValue::VarLenString(columns[0].0.into()));
            for (name, values) in columns {
                group.create_dataset(name).with_vlen_strings(values);
            }
        });
    }
    more(&mut file);
    let path = dir.path().join("screen.h5ad");
    file.write(&path).unwrap();
    (dir, path)
}

fn group(file: &mut FileBuilder, name: &str, fill: impl FnOnce(&mut GroupBuilder)) {
    let mut group = file.create_group(name);
    fill(&mut group);
    file.add_group(group.finish());
}

#[track_caller]
fn fails<T: std::fmt::Debug>(result: Result<T, impl std::error::Error>, message: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(message), "{error}");
}
