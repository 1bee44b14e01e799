use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tallow_cells::{AnnData, CellBatch, Error, GrnDataset, prepare};

use crate::fails;

use crate::made::{Layout, Made, condition, config, line, open, prepared};

fn metadata(store: &Path, node: &str) -> Value {
    serde_json::from_slice(&fs::read(store.join(node).join("zarr.json")).unwrap()).unwrap()
}

#[test]
fn version_1_opens() {
    let store = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/v1-screen");
    let screen = open(
        &store,
        json!({"obs": ["dose"], "obsm": ["first"], "normalize_total": "median", "batch_size": 24}),
    );
    let batch = screen.unpaired().unwrap().epoch(0).next().unwrap().unwrap();
    let total = |cell: usize| (cell + 1) * [22, 18, 15][cell % 3];
    let mut totals = Vec::from_iter((0..24).map(total));
    totals.sort_unstable();
    for (row, &cell) in batch.cells.iter().enumerate() {
        assert!(
            (batch.cell_data.row(row).sum() - (totals[11] + totals[12]) as f32 / 2.0).abs() < 1e-3
        );
        assert_eq!(batch.annotations.numbers["dose"][row], cell as f32 / 2.0);
        assert_eq!(
            batch.annotations.obsm["first"][[row, 0]],
            if cell % 3 == 0 { cell as f32 + 1.0 } else { 0.0 }
        );
    }
}

#[test]
fn cells_lie_by_condition_and_group_in_the_narrowest_type() {
    for (largest, expected) in [
        (255.0, "uint8"),
        (256.0, "uint16"),
        (65_536.0, "float32"),
        (0.5, "float32"),
        (-1.0, "float32"),
    ] {
        let mut made = Made::new(30, 4);
        made.values[[29, 3]] = largest;
        let (_dir, path) = made.write(Layout::Dense);
        let store = prepared(&path, json!({"match": "line"}));
        assert_eq!(metadata(&store, "X/data")["data_type"], expected);
        assert!(
            AnnData::open(&store).unwrap().expression(None).unwrap()
                == AnnData::open(&path).unwrap().expression(None).unwrap()
        );

        let rows = fs::read(store.join("uns/tallow/rows/c.0")).unwrap();
        let mut cells = Vec::from_iter(0..30);
        cells.sort_by_key(|&cell| rows[4 * cell]);
        assert_eq!(cells.chunk_by(|&a, &b| condition(a) == condition(b)).count(), 5);
        assert_eq!(
            cells.chunk_by(|&a, &b| (condition(a), line(a)) == (condition(b), line(b))).count(),
            15
        );
    }
}

fn read_all(store: &Path) -> Result<Vec<CellBatch>, Error> {
    let settings = json!({"memory": 0, "threads": 1, "obs": ["line", "plate", "dose"], "obsm": ["pca"], "normalize_total": "median"});
    GrnDataset::open(store, config(settings))?.unpaired()?.epoch(0).collect()
}

#[test]
fn any_changed_cut_or_lost_file_is_an_error_or_changes_nothing() {
    let (_dir, path) = Made::new(6, 3).write(Layout::Csr);
    let store = prepared(&path, json!({}));
    let expected = read_all(&store).unwrap();
    for file in tallow_files::walk(&store, |_| true).unwrap() {
        let whole = fs::read(&file).unwrap();
        let step = 1 + whole.len() / 12;
        let flipped = (0..whole.len())
            .step_by(step)
            .map(|at| [&whole[..at], &[whole[at] ^ 1], &whole[at + 1..]].concat());
        for damaged in flipped.chain([whole[1..].into(), Vec::new()]).map(Some).chain([None]) {
            match damaged {
                Some(bytes) => fs::write(&file, bytes).unwrap(),
                None => fs::remove_file(&file).unwrap(),
            }
            match read_all(&store) {
                Ok(found) => {
                    assert!(found == expected && file.ends_with("manifest/zarr.json"), "{file:?}")
                }
                error => fails(error, "screen.store"),
            }
        }
        fs::write(&file, whole).unwrap();
    }
}

#[test]
fn a_newer_version_is_refused() {
    let (_dir, path) = Made::new(6, 3).write(Layout::Csr);
    let store = prepared(&path, json!({}));
    let manifest = store.join("uns/tallow/manifest/c.0");
    let mut bytes = fs::read(&manifest).unwrap();
    bytes.truncate(bytes.len() - 4);
    bytes[8] = 2;
    fs::write(manifest, [&bytes[..], &crc_fast::crc32_iscsi(&bytes).to_le_bytes()].concat())
        .unwrap();
    fails(AnnData::open(store), "this prepared screen has version 2");
}

#[test]
fn only_a_store_is_replaced_and_nothing_else_is_left() {
    let (dir, path) = Made::new(6, 3).write(Layout::Csc);
    let store = prepared(&path, json!({}));
    let write = |source: &Path, out: &Path| {
        let mut last = [0, 1];
        let prepared = prepare(&AnnData::open(source)?, out, &config(json!({})), |done, total| {
            last = [done, total]
        })?;
        assert_eq!(last[0], last[1]);
        Ok::<_, Error>(prepared)
    };
    let (_other, larger) = Made::new(9, 3).write(Layout::Csr);
    let bytes = write(&larger, &store).unwrap().bytes;
    let files = tallow_files::walk(&store, |_| true).unwrap();
    assert_eq!(bytes, files.iter().map(|file| file.metadata().unwrap().len()).sum::<u64>());
    assert_eq!(AnnData::open(&store).unwrap().cells(), 9);
    assert_eq!(AnnData::open(dir.path()).unwrap().cells(), 6, "the store is no part of its folder");
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 2);

    fails(write(&path, &larger), "is no part of a prepared screen");
    fails(write(&path, dir.path()), "would replace the input");
    fails(write(&store, &store), "would replace the input");
    fails(write(&store, &store.join("X")), "within its source");
}

#[test]
fn a_source_that_changes_while_it_is_prepared_leaves_no_store() {
    let (dir, path) = Made::new(30, 4).write(Layout::Dense);
    let data = AnnData::open(&path).unwrap();
    let store = dir.path().join("store");
    let same_bytes = fs::read(&path).unwrap();
    let rewrite = |_, _| fs::write(&path, &same_bytes).unwrap();
    let error = prepare(&data, &store, &config(json!({})), rewrite).unwrap_err().to_string();
    assert!(error.contains("has changed") && error.contains(path.to_str().unwrap()), "{error}");
    assert!(!store.exists());
}
