//! Which files of a folder make a screen.

use std::fs;
use std::path::Path;

use hdf5_pure::FileBuilder;
use tallow_anndata::AnnData;
use tempfile::TempDir;

use crate::{fails, write};

/// A folder with a screen of one cell under each name. The cell is called as its file is.
fn folder_of(names: &[&str]) -> TempDir {
    let folder = tempfile::Builder::new().prefix("test-").tempdir().unwrap();
    for name in names {
        let (_dir, path) = write(&[("cell", &[name])], &["F"], |_| {});
        tallow_files::write_atomically(folder.path().join(name), &fs::read(path).unwrap()).unwrap();
    }
    folder
}

fn cells(path: &Path) -> Vec<String> {
    AnnData::open(path).unwrap().cell_names().into()
}

#[test]
fn hdf5_files_are_screens_if_they_hold_anndata() {
    let folder = folder_of(&["a.h5", "b.h5ad", "c.HDF5"]);
    let mut other = FileBuilder::new();
    other.create_dataset("matrix").with_u8_data(&[1]);
    other.write(folder.path().join("filtered_feature_bc_matrix.h5")).unwrap();
    assert_eq!(cells(folder.path()), ["a.h5", "b.h5ad", "c.HDF5"]);

    fs::write(folder.path().join("a.h5"), b"\x89HDF\r\n").unwrap();
    fails(AnnData::open(folder.path()), "a.h5: cannot be read as HDF5");
}

#[test]
fn a_folder_s_held_out_files_are_never_joined_with_the_others() {
    for (names, named) in [
        (["x_train.h5ad", "x_test.h5ad"], "(\"x_test.h5ad\")"),
        (["a.h5ad", "val.h5"], "(\"val.h5\")"),
        (["train/a.h5ad", "test/b.h5ad"], "(\"test\", \"train\")"),
    ] {
        let folder = folder_of(&names);
        fails(AnnData::open(folder.path()), &format!("this folder is split by name {named}"));
        let files = names.map(|name| folder.path().join(name));
        assert_eq!(AnnData::open_all(&files).unwrap().cell_names(), names);
    }
    let folder = folder_of(&["latest.h5ad", "test/b.h5ad"]);
    assert_eq!(cells(folder.path()), ["latest.h5ad"]);
    assert_eq!(cells(&folder.path().join("test")), ["test/b.h5ad"]);
}
