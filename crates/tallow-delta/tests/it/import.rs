use std::fs;
use std::path::Path;

use ndarray::array;
use tallow_delta::{DeltaCache, Error, WriterConfig, import_npy};

use crate::fails;

fn npy(descr: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': (2, 2, 2), }}\n");
    [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn import(dir: &Path) -> Result<DeltaCache, Error> {
    import_npy(dir, dir.join("cache"), WriterConfig::default(), |_, _| {})?;
    DeltaCache::open(dir.join("cache"))
}

fn folder() -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    let values = [1.0, 0.0, f32::NAN, 2.0, 3.0, 4.0, 0.0, 0.0].map(f32::to_le_bytes).concat();
    fs::write(dir.path().join("values.npy"), npy("<f4", &values)).unwrap();
    fs::write(dir.path().join("indices.npy"), npy("|i1", &[0, 0, 255, 1, 1, 0, 77, 77])).unwrap();
    fs::write(dir.path().join("cells.txt"), "\u{feff}a\r\n\r\n细 胞\r\n").unwrap();
    dir
}

#[test]
fn skips_padding_with_any_type_of_index() {
    let dir = folder();
    fs::write(dir.path().join("genes.txt"), "G\nH").unwrap();
    let indices = [0i64, 0, -1, 1, 1, 0, 77, 77];
    for (descr, bytes) in [
        ("<i8", indices.map(i64::to_le_bytes).concat()),
        (">i2", indices.map(|index| (index as i16).to_be_bytes()).concat()),
        ("<f8", indices.map(|index| (index as f64).to_le_bytes()).concat()),
    ] {
        fs::write(dir.path().join("indices.npy"), npy(descr, &bytes)).unwrap();
        let cache = import(dir.path()).unwrap();
        assert_eq!(
            cache.lookup_delta(&["a"], &["细 胞"], &[0, 1]).unwrap(),
            array![[[3.0, 3.0], [0.0, -2.0]]]
        );
        assert_eq!(cache.gene_names().unwrap(), ["G", "H"]);
    }
}

#[test]
fn bad_input_is_named_and_leaves_the_old_cache() {
    for (name, bytes, message) in [
        (
            "indices.npy",
            npy("|i1", &[0, 0, 255, 1, 1, 1, 0, 0]),
            "cell \"细 胞\", row 0: column 1 is there twice",
        ),
        (
            "indices.npy",
            npy("|u1", &[0, 0, 255, 1, 1, 0, 0, 0]),
            "cell \"a\", row 1: column 255 is not among",
        ),
        (
            "indices.npy",
            npy("|i1", &[0; 7]),
            "indices.npy: the shape [2, 2, 2] needs 8 bytes, but there are 7",
        ),
        ("values.npy", npy("<c8", &[0; 64]), "values.npy: its type \"<c8\""),
        ("values.npy", b"<html>".into(), "found an HTML page"),
        ("cells.txt", b"a\na".into(), "cell \"a\" is there twice"),
        ("cells.txt", b"a".into(), "1 cell names for 2 cells"),
        ("genes.txt", b"G".into(), "1 gene names for 2 genes"),
    ] {
        let dir = folder();
        let old = import(dir.path()).map(|_| fs::read(dir.path().join("cache"))).unwrap().unwrap();
        fs::write(dir.path().join(name), bytes).unwrap();
        fails(import(dir.path()), message);
        assert_eq!(fs::read(dir.path().join("cache")).unwrap(), old);
    }
}

#[test]
fn never_replaces_its_input() {
    let dir = folder();
    fails(
        import_npy(&dir, dir.path().join("values.npy"), WriterConfig::default(), |_, _| {}),
        "a NumPy array",
    );
    import(dir.path()).unwrap();
}
