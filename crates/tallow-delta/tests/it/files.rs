use std::fs;

use ndarray::{Array2, array};
use tallow_delta::{DeltaCache, DeltaWriter, Precision, WriterConfig};

use crate::{fails, write};

fn two_cells() -> [Array2<f32>; 2] {
    [array![[1.0, 0.0, 2.0], [0.0, 0.0, 0.0], [0.0, -1.0, 0.0]], Array2::eye(3)]
}

#[test]
fn a_refused_cell_names_its_row_and_leaves_the_writer_usable() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("cache");
    let mut writer = DeltaWriter::create(&path, 2, WriterConfig::default()).unwrap();
    for (row, message) in [
        (&[(1, 1.0), (1, 2.0)][..], "column 1 is there twice"),
        (&[(2, 1.0)], "column 2 is not among the 2 genes"),
        (&[(-1, 1.0)], "column -1 is not among"),
        (&[(0, f32::NAN)], "column 0 holds NaN"),
        (&[(0, -65520.0)], "-65520, in column 0, does not fit in f16"),
    ] {
        let mut cell = writer.cell("a").unwrap();
        cell.dense_row(&[5.0, 65519.0]).unwrap();
        fails(cell.sparse_row(row.iter().copied()), &format!("cell \"a\", row 1: {message}"));
        fails(cell.finish(), "row 1: it is missing");
    }
    fails(writer.add_dense("a", Array2::zeros((3, 2)).view()), "only 2 rows");
    writer.add_dense("a", Array2::zeros((2, 2)).view()).unwrap();
    writer.add_dense("b", Array2::eye(2).view()).unwrap();
    fails(writer.cell("a"), "cell \"a\" is there twice");
    assert!(!path.exists());
    writer.finish().unwrap();
    let delta = DeltaCache::open(path).unwrap().lookup_delta(&["a"], &["b"], &[0, 1]).unwrap();
    assert_eq!(delta, array![[[1.0, 0.0], [0.0, 1.0]]]);
}

#[test]
fn every_cut_and_every_flipped_bit_is_an_error() {
    let (_dir, path) = write(&two_cells(), Precision::F32, None);
    let whole = fs::read(&path).unwrap();
    let stats = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        DeltaCache::open(&path)?.row_stats(&["0"], &["1"], &[0, 1])
    };
    stats(&whole).unwrap();
    (0..whole.len()).for_each(|length| fails(stats(&whole[..length]), "cache"));
    for bit in 0..whole.len() * 8 {
        let mut bytes = whole.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        fails(stats(&bytes), "cache");
    }
    fails(stats(&[b"TLWDELTA\x02", &whole[9..]].concat()), "upgrade Tallow");
    fails(stats(b"version https://git-lfs.github.com/spec/v1"), "Git LFS pointer");
}

#[test]
fn a_damaged_cell_costs_no_other() {
    let (_dir, path) = write(&two_cells(), Precision::F16, None);
    let mut bytes = fs::read(&path).unwrap();
    bytes[12] ^= 1;
    fs::write(&path, bytes).unwrap();
    let cache = DeltaCache::open(path).unwrap();
    cache.verify(&["1"]).unwrap();
    fails(cache.verify(&["1", "0"]), "cell \"0\", at byte 12");
}

#[test]
fn an_open_cache_outlives_its_replacement() {
    let (_dir, path) = write(&two_cells(), Precision::F16, None);
    let old = DeltaCache::open(&path).unwrap();
    DeltaWriter::create(&path, 9, WriterConfig::default()).unwrap().finish().unwrap();
    assert_eq!(
        old.lookup_delta(&["0"], &["1"], &[0, 2]).unwrap(),
        array![[[0.0, -2.0], [0.0, 1.0]]]
    );
    assert_eq!(DeltaCache::open(path).unwrap().genes(), 9);
}

#[test]
fn the_first_version_opens_whole() {
    let cache = DeltaCache::open("../../fixtures/v1/cache.delta").unwrap();
    assert_eq!(cache.cell_names().collect::<Vec<_>>(), ["control", "细胞"]);
    assert_eq!(cache.gene_names().unwrap(), ["A", "B", "C"]);
    let [source, target] = two_cells();
    let delta = cache.lookup_delta(&["control"], &["细胞"], &[0, 1, 2]).unwrap();
    assert_eq!(delta.into_shape_with_order((3, 3)).unwrap(), target - source);
}
