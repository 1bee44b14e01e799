//! The files of `fixtures/screens.py`, and Zarr folders that claim too much.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tallow_anndata::{AnnData, Error};

use crate::fails;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures").join(name)
}

/// Fails unless the screen is the fixtures'.
fn verify(path: &Path, layer: Option<&str>) -> Result<(), Error> {
    let data = AnnData::open(path)?;
    let expression = data.expression(layer)?;
    let labels = data.labels("condition")?;
    assert_eq!((data.cells(), &data.gene_names()[9][..]), (24, "g9"));
    for cell in 0..24 {
        let expected = (0..10)
            .filter(|gene| (cell + gene) % 3 == 0)
            .map(|gene| (gene as u32, ((cell + 1) * (gene + 1)) as f32));
        assert!(expression.row(cell).eq(expected), "{path:?} {layer:?} {cell}");
        assert_eq!(data.cell_name(cell), format!("c{cell}"));
        assert_eq!(
            labels.names[labels.codes[cell].unwrap() as usize],
            ["ctrl", "B", "A"][cell % 3]
        );
    }
    Ok(())
}

#[test]
fn a_store_of_version_1_gives_its_source_s_cells() {
    verify(&fixture("v1-screen"), None).unwrap();
}

#[test]
#[cfg(feature = "codecs")]
fn zarr_and_hdf5_s_plugins_are_read() {
    for name in ["2.zarr", "3.zarr", "plugins.h5ad"] {
        verify(&fixture("screens").join(name), None).unwrap();
    }
    let plugins = fixture("screens/plugins.h5ad");
    for layer in ["blosc", "blosc2", "lz4"] {
        verify(&plugins, Some(layer)).unwrap();
    }
    fails(verify(&plugins, Some("bzip2")), "layers/bzip2: its filter 307 (bzip2) is not read");
    assert_eq!(AnnData::open(fixture("screens")).unwrap().cells(), 72);
}

#[test]
#[cfg(not(feature = "codecs"))]
fn a_build_without_codecs_says_so() {
    fails(verify(&fixture("screens/3.zarr"), None), "lacks the feature `codecs`");
}

/// Zarr 2 with two cells and one gene, whose `obs/_index` and `X` are changed.
fn read_zarr(index: Value, matrix: Value, chunk: Option<&[u8]>) -> Result<f64, Error> {
    let dir = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| {
        tallow_files::write_atomically(dir.path().join(name), bytes).unwrap()
    };
    for (name, shape, changes) in [
        ("obs/_index", json!([2]), index),
        ("var/_index", json!([1]), json!({})),
        ("X", json!([2, 1]), matrix),
    ] {
        let mut metadata =
            json!({"shape": shape, "chunks": shape, "dtype": "|u1", "order": "C", "fill_value": 7});
        metadata.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        write(&format!("{name}/.zarray"), metadata.to_string().as_bytes());
    }
    for group in ["", "obs/", "var/"] {
        write(&format!("{group}.zgroup"), b"{}");
    }
    write("obs/_index/0", &[0, 1]);
    if let Some(bytes) = chunk {
        fs::write(dir.path().join("X/0.0"), bytes).unwrap();
    }
    Ok(AnnData::open(dir.path())?.with_empty_chunks(true).summary(None, |_, _| {})?.sum)
}

#[test]
fn an_empty_chunk_is_fill_and_any_other_fault_is_named() {
    let read = |matrix, chunk| read_zarr(json!({}), matrix, chunk);
    assert_eq!(read(json!({}), Some(&[1, 2])).unwrap(), 3.0);
    assert_eq!(read(json!({}), None).unwrap(), 14.0);
    fails(read(json!({}), Some(&[1])), "X: chunk [0, 0]: its length is 1, not 2");
    fails(read(json!({"compressor": {"id": "zlib"}}), Some(&[1, 2])), "X: chunk [0, 0]: Zlib");
    fails(read(json!({"filters": [{"id": "delta"}]}), None), "X: its codec \"delta\" is not read");
    fails(read(json!({"dtype": "<c8"}), None), "its type \"<c8\" is not read");
    fails(read(json!({"chunks": [0, 1]}), None), "do not fit the shape");
    fails(read(json!({"chunks": [1u64 << 40, 1u64 << 40]}), None), "past the limit of 1 GiB");
    fails(
        read_zarr(json!({"shape": [1u64 << 31]}), json!({}), None),
        "obs/_index: it claims 2147483648 rows",
    );
}
