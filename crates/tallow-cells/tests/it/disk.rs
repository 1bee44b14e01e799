//! Where the cells are changes no batch.

use ndarray::{Array2, Axis};
use serde_json::json;
use tallow_cells::{AnnData, GrnBatch, GrnDataset};

use crate::fails;
use crate::made::{LAYOUTS, Layout, Made, config, epoch, open, prepared};

#[track_caller]
fn assert_values(batches: &[GrnBatch], expected: &Array2<f32>) {
    assert!(!batches.is_empty());
    for batch in batches {
        let genes = batch.input_gene_ids.mapv(|gene| gene as usize).to_vec();
        for (side, found) in [&batch.src_cell_data, &batch.tgt_cell_data].into_iter().enumerate() {
            let cells: Vec<_> = batch.cells.iter().map(|pair| pair[side]).collect();
            assert_eq!(found, expected.select(Axis(0), &cells).select(Axis(1), &genes));
        }
    }
}

#[test]
fn every_layout_gives_the_same_batches_and_cursors_in_memory_mapped_read_and_prepared() {
    let made = Made::new(60, 400);
    let (_dir, path) = made.write(Layout::Dense);
    for scale in [json!(null), json!("median")] {
        let settings = |memory: u64, map_bytes: u64| json!({"memory": memory, "map_bytes": map_bytes, "normalize_total": scale, "match": "line", "obs": ["dose"], "obsm": ["pca"]});
        let first = open(&path, settings(1 << 20, 0));
        let expected = epoch(&first);
        if scale.is_null() {
            assert_values(&expected, &made.values);
        }
        for layout in LAYOUTS {
            let (_dir, path) = made.write(layout);
            for path in [prepared(&path, json!({"match": "plate"})), path] {
                let by_cell = layout != Layout::Csc || path.is_dir();
                for (memory, map_bytes) in [(1 << 20, 0), (0, 1 << 20), (0, 0)]
                    .into_iter()
                    .take(if by_cell { 3 } else { 1 })
                {
                    let screen = open(&path, settings(memory, map_bytes));
                    assert_eq!(screen.is_in_memory(), memory > 0);
                    assert!(epoch(&screen) == expected, "{layout:?} {path:?} {memory} {map_bytes}");
                    assert_eq!(
                        screen.train().unwrap().epoch(0).cursor(),
                        first.train().unwrap().epoch(0).cursor()
                    );
                }
            }
        }
    }
}

#[test]
fn repeats_of_a_wanted_gene_add_up_on_disk() {
    let made = Made::new(30, 200);
    let (_dir, path) = made.write(Layout::Untidy);
    assert_values(
        &epoch(&open(&path, json!({"memory": 0, "select_genes": [1, 2, 199]}))),
        &made.values,
    );
}

#[test]
fn more_genes_than_sixteen_bits_count_stay_apart() {
    let mut values = Array2::zeros((10, 66_000));
    for cell in 0..10 {
        values[[cell, 65_536 + cell]] = 70_000.0;
        values[[cell, 9 - cell]] = 0.5;
    }
    let made = Made::of(values);
    let (_dir, path) = made.write(Layout::Csr);
    for path in [prepared(&path, json!({})), path] {
        let screen =
            open(&path, json!({"memory": 0, "select_genes": [0, 1, 2, 3, 4, 65_537, 65_541]}));
        assert_values(&epoch(&screen), &made.values);
    }
}

#[test]
fn the_whole_matrix_loads_at_its_first_use() {
    let made = Made::new(20, 9);
    let (_dir, path) = made.write(Layout::Untidy);
    let screen = open(&prepared(&path, json!({})), json!({"memory": "0 B"}));
    let sorted = |row: &mut dyn Iterator<Item = (u32, f32)>| {
        Vec::from_iter(std::collections::BTreeMap::from_iter(row))
    };
    let expected =
        sorted(&mut (0..).zip(made.values.row(3).to_vec()).filter(|&(_, value)| value != 0.0));
    assert_eq!(sorted(&mut screen.rows(&[9, 3, 3]).unwrap().row(2)), expected);
    fails(screen.rows(&[20]), "must be below 20");
    assert!(!screen.is_in_memory());
    assert_eq!(sorted(&mut screen.expression().unwrap().row(3)), expected);
    assert!(
        screen.is_in_memory() && screen.expression().unwrap().sum() == f64::from(made.values.sum())
    );
}

#[test]
fn a_matrix_that_cannot_be_loaded_is_an_error() {
    let (_dir, path) = Made::new(20, 9).write(Layout::Csr);
    let store = prepared(&path, json!({}));
    let values = store.join("X/data/c.0");
    std::fs::write(&values, vec![0; values.metadata().unwrap().len() as usize]).unwrap();
    fails(open(&store, json!({"memory": 0})).expression(), "checksum mismatch");
}

#[test]
fn a_layout_that_is_slow_by_cell_says_why() {
    let made = Made::new(200, 300);
    let hindrance = |layout| {
        AnnData::open(&made.write(layout).1).unwrap().summary(None, |_, _| {}).unwrap().hindrance
    };
    assert!(hindrance(Layout::Gzip).unwrap().contains("20000 values are decoded"));
    assert_eq!([Layout::Untidy, Layout::DenseChunks].map(hindrance), [None, None]);
    let (_dir, path) = made.write(Layout::Csc);
    fails(
        GrnDataset::open(path, config(json!({"memory": "1 KiB"}))),
        "X: it does not fit in 1.0 KiB, and it is stored by gene (CSC), so a single cell cannot be read; run `tallow cells prepare`",
    );
}

#[test]
fn files_are_joined_on_the_genes_that_all_have() {
    let whole = Made::new(30, 8);
    let part = |rows: [usize; 2], genes: &[usize], layout| {
        let values =
            whole.values.select(Axis(0), &Vec::from_iter(rows[0]..rows[1])).select(Axis(1), genes);
        Made { values, genes: genes.iter().map(|&gene| whole.genes[gene].clone()).collect() }
            .write(layout)
    };
    for (layout, memory) in [(Layout::Csc, 1 << 20), (Layout::Untidy, 0), (Layout::Dense, 0)] {
        let parts = [
            part([0, 10], &[0, 1, 2, 3, 5], Layout::Csr),
            part([10, 30], &[7, 5, 3, 1, 0], layout),
        ];
        let data = AnnData::open_all(&[&parts[0].1, &parts[1].1]).unwrap();
        assert_eq!(data.gene_names(), ["g0", "g1", "g3", "g5"]);
        let shared = whole.values.select(Axis(1), &[0, 1, 3, 5]);
        assert_eq!(data.summary(None, |_, _| {}).unwrap().sum, f64::from(shared.sum()));
        let batches = epoch(
            &GrnDataset::open_all(&[&parts[0].1, &parts[1].1], config(json!({"memory": memory})))
                .unwrap(),
        );
        assert_values(&batches, &shared);

        let store = parts[0].0.path().join("store");
        tallow_cells::prepare(&data, &store, &config(json!({})), |_, _| {}).unwrap();
        assert!(epoch(&open(&store, json!({}))) == batches);
    }
    let first = part([0, 10], &[0, 1], Layout::Csr);
    fails(
        AnnData::open_all(&[&first.1, &part([0, 10], &[2], Layout::Csr).1]),
        "var: it has no gene that all files",
    );
    fails(
        AnnData::open_all(&[&first.1, &part([0, 10], &[0, 1, 1], Layout::Csr).1]),
        "two are called \"g1\"",
    );
    fails(AnnData::open_all(&[&first.1, &first.1]), "it is given twice");
}

#[test]
fn a_value_that_is_not_finite_fails_only_where_it_is_used() {
    let mut made = Made::new(10, 4);
    made.values[[1, 3]] = f32::INFINITY;
    for layout in [Layout::Dense, Layout::Csr] {
        let (_dir, path) = made.write(layout);
        for (path, memory) in [(prepared(&path, json!({})), 0), (path.clone(), 0), (path, 1 << 20)]
        {
            let run = |mut settings: serde_json::Value| {
                settings["memory"] = memory.into();
                GrnDataset::open(&path, config(settings))?
                    .train()?
                    .epoch(0)
                    .collect::<Result<Vec<_>, _>>()
            };
            assert_values(&run(json!({"select_genes": [0, 1, 2]})).unwrap(), &made.values);
            assert_values(&run(json!({"select_cells": [0, 2, 6]})).unwrap(), &made.values);
            fails(run(json!({})), "cell 1, gene 3 is inf");
            fails(run(json!({"select_genes": [0], "normalize_total": 1})), "cell 1, gene 3 is inf");
        }
    }
}

#[test]
fn raw_has_its_own_genes() {
    let (_dir, path) = Made::new(5, 2).write_with(Layout::Dense, |file| {
        crate::group(file, "raw", |raw| {
            raw.create_dataset("X").with_u8_data(&Vec::from_iter(0..15)).with_shape(&[5, 3]);
            let mut var = raw.create_group("var");
            var.create_dataset("_index").with_vlen_strings(&["P", "Q", "R"]);
            raw.add_group(var.finish());
        });
    });
    assert_eq!(AnnData::open(&path).unwrap().layers().unwrap(), ["raw"]);
    let store = prepared(&path, json!({"layer": "raw"}));
    for path in [&store, &path] {
        let screen = open(path, json!({"layer": "raw", "select_genes": ["R"]}));
        assert_eq!(screen.data().gene_names(), ["P", "Q", "R"]);
        assert_values(
            &epoch(&screen),
            &Array2::from_shape_fn((5, 3), |(cell, gene)| (3 * cell + gene) as f32),
        );
    }
    assert_eq!(
        open(&path, json!({"layer": "raw"}))
            .with_config(config(json!({})))
            .unwrap()
            .data()
            .gene_names()
            .len(),
        2
    );
    fails(
        GrnDataset::open(&store, config(json!({"layer": "X"}))),
        "no layer \"X\"; there are \"raw\"",
    );
}

#[test]
fn files_agree_on_their_layer_and_on_a_number_s_label() {
    let with_plates = |plates: [&str; 2]| {
        let obs = [("cell", &["a", "b"][..]), ("condition", &["ctrl", "A"]), ("plate", &plates)];
        crate::write(&obs, &["F"], |file| {
            file.create_dataset("X").with_u8_data(&[1, 2]).with_shape(&[2, 1]);
            crate::group(file, "layers", |layers| {
                _ = layers.create_dataset("counts").with_u8_data(&[3, 4]).with_shape(&[2, 1])
            });
        })
    };
    let (_dir, integers) = with_plates(["1", "2"]);
    let (_dir, floats) = with_plates(["2.0", "1.0"]);
    let both = GrnDataset::open_all(
        &[&integers, &floats],
        config(json!({"select_labels": {"plate": ["1.0"]}})),
    )
    .unwrap();
    assert_eq!(both.data().labels("plate").unwrap().names, ["1", "2"]);
    assert_eq!(epoch(&both)[0].cells[0], [0, 3]);

    let mixed = [prepared(&integers, json!({"layer": "counts"})), floats];
    fails(GrnDataset::open_all(&mixed, config(json!({}))), "it gives the layer \"X\", but");
    GrnDataset::open_all(&mixed, config(json!({"layer": "counts"}))).unwrap();
}
