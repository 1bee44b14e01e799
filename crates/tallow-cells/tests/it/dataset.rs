use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use ndarray::Array2;
use serde_json::json;
use tallow_cells::{Conditions, Error, GrnBatch, GrnConfig, GrnDataset};
use tallow_delta::{DeltaWriter, WriterConfig};
use tallow_loader::Shard;

use crate::{fails, write};

const CELLS: [&str; 10] = ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"];
const LABELS: [&str; 10] =
    ["ctrl", "ctrl+ctrl", "A", "A+ctrl", "ctrl+A", "B+A", "A + B", "A+z+B", "", "B"];
const LINES: [&str; 10] = ["x", "y", "x", "y", "x", "y", "x", "y", "x", "lonely"];
const GENES: [&str; 5] = ["F", "G", "H", "I", "J"];

/// Cell c has 10 c + g of gene g.
fn screen(cells: [&str; 10]) -> (tempfile::TempDir, PathBuf) {
    let values: Vec<_> = (0..50).map(|at| (at / 5 * 10 + at % 5) as f32).collect();
    write(&[("cell", &cells), ("condition", &LABELS), ("line", &LINES)], &GENES, |file| {
        file.create_dataset("X").with_f32_data(&values).with_shape(&[10, 5]);
    })
}

fn config(mut settings: serde_json::Value) -> GrnConfig {
    for (key, value) in [("batch_size", 4), ("genes", 3), ("batches_per_condition", 9)] {
        settings.as_object_mut().unwrap().entry(key).or_insert(value.into());
    }
    serde_json::from_value(settings).unwrap()
}

fn epoch(path: &Path, config: GrnConfig) -> Result<Vec<GrnBatch>, Error> {
    GrnDataset::open(path, config)?.train()?.epoch(0).collect()
}

#[test]
fn equivalent_labels_are_one_condition_and_a_triple_keeps_its_middle() {
    let (_dir, path) = screen(CELLS);
    let mut targets = BTreeMap::<_, BTreeSet<_>>::new();
    let mut counts = BTreeMap::<_, u32>::new();
    for batch in epoch(&path, config(json!({}))).unwrap() {
        *counts.entry(batch.condition_id.row(0).to_vec()).or_default() += 1;
        assert_eq!(batch.input_gene_ids.iter().collect::<BTreeSet<_>>().len(), 3);
        for (row, &[source, target]) in batch.cells.iter().enumerate() {
            targets.entry(batch.condition_id.row(row).to_vec()).or_default().insert(target);
            let expected =
                |cell: usize| batch.input_gene_ids.mapv(|gene| 10.0 * cell as f32 + gene as f32);
            assert_eq!(
                [batch.src_cell_data.row(row), batch.tgt_cell_data.row(row)],
                [expected(source), expected(target)]
            );
            assert!(source < 2 && batch.tgt_cell_id[row] == CELLS[target]);
        }
    }
    // The parts are A, B, ctrl, z.
    let expected =
        [([0, 1, 2], &[5, 6][..]), ([0, 1, 3], &[7]), ([0, 2, 2], &[2, 3, 4]), ([1, 2, 2], &[9])];
    assert_eq!(
        targets,
        expected.map(|(ids, cells)| (ids.into(), cells.iter().copied().collect())).into()
    );
    assert_eq!(counts.into_values().collect::<Vec<_>>(), [9; 4]);
}

#[test]
fn a_named_control_is_the_only_one() {
    let conditions = Conditions::new(["N+T", "ctrl", "N"], Some("N+T"), "+").unwrap();
    assert_eq!(
        ["N+T", "ctrl", "N", "Q"].map(|label| conditions.ids(label)),
        [Some(vec![1, 1]), Some(vec![2, 1]), Some(vec![0, 1]), None]
    );
    assert_eq!(Conditions::new(["A+ctrl"], None, "+"), None);
}

#[test]
fn matched_sources_come_from_the_target_s_group() {
    let (_dir, path) = screen(CELLS);
    let batches = epoch(&path, config(json!({"match": "line"}))).unwrap();
    assert_eq!(batches.len(), 27);
    assert!(
        batches
            .iter()
            .flat_map(|batch| &batch.cells)
            .all(|&[source, target]| LINES[source] == LINES[target])
    );
}

#[test]
fn ranks_share_one_order_and_a_cursor_resumes_on_others() {
    let (_dir, path) = screen(CELLS);
    let whole = epoch(&path, config(json!({}))).unwrap();
    let rank = |rank, ranks| {
        let mut config = config(json!({"threads": ranks, "keep_remainder": true}));
        config.shard = Shard::new(rank, ranks).unwrap();
        GrnDataset::open(&path, config).unwrap().train().unwrap().epoch(0)
    };
    let mut second_of_two = rank(1, 2);
    assert_eq!(second_of_two.next().unwrap().unwrap(), whole[1]);
    let resumed: Vec<_> =
        rank(2, 3).resume(&second_of_two.cursor()).unwrap().map(Result::unwrap).collect();
    assert!(resumed[..11].iter().eq(whole[4..].iter().step_by(3)));
    assert_eq!((resumed.len(), resumed[11].real_rows), (12, 0));

    let other =
        GrnDataset::open(&path, config(json!({"match": "line", "batches_per_condition": 12})))
            .unwrap();
    fails(other.train().unwrap().epoch(0).resume(&second_of_two.cursor()), "saved on other data");
}

#[test]
fn held_out_cells_come_once_in_evaluation_and_never_in_training() {
    let (_dir, path) = screen(CELLS);
    let dataset = GrnDataset::open(&path, config(json!({"hold_out": ["ctrl+A", "B+A"]}))).unwrap();
    assert_eq!(dataset.held_out(), ["A", "A+B"]);
    let targets = |batch: &GrnBatch| batch.tgt_cell_id[..batch.real_rows].concat();
    let batches: Vec<_> = dataset.evaluation().unwrap().epoch(0).map(Result::unwrap).collect();
    assert_eq!(batches.iter().map(targets).collect::<Vec<_>>(), ["2345", "6"]);
    assert_eq!(
        (&batches[0].input_gene_ids, batches[0].input_gene_ids.len()),
        (&batches[1].input_gene_ids, 3)
    );
    assert!(
        dataset
            .train()
            .unwrap()
            .epoch(0)
            .all(|batch| ["7777", "9999"].contains(&&*targets(&batch.unwrap())))
    );

    let doubles = |seed: u64| {
        dataset
            .with_config(config(json!({"hold_out": 0.5, "hold_out_parts": 2, "seed": seed})))
            .unwrap()
            .held_out()
            .concat()
    };
    assert!(
        ["A+B", "A+B+z"].contains(&&*doubles(0)) && (1..9).all(|seed| doubles(seed) == doubles(0))
    );
}

#[test]
fn selections_and_the_vocabulary_apply() {
    let (dir, path) = screen(CELLS);
    let vocabulary = dir.path().join("vocab.json");
    std::fs::write(&vocabulary, "\u{feff}{\"J\": 70.0, \"F\": 8}").unwrap();
    let mut settings = json!({"select_genes": ["J", "G"], "select_cells": [0, 1, 2, 3], "select_labels": {"line": ["y"]}, "vocabulary": vocabulary});
    fails(
        epoch(&path, config(settings.clone())),
        "vocab.json: the vocabulary lacks the genes \"G\"",
    );
    settings["unknown_gene_id"] = 5.into();
    for batch in epoch(&path, config(settings)).unwrap() {
        assert_eq!(
            (batch.input_gene_ids.to_vec(), batch.gene_ids_sub.to_vec(), batch.cells),
            (vec![1, 4], vec![5, 70], vec![[1, 3]; 4])
        );
    }
}

#[test]
fn what_is_missing_is_listed_with_what_there_is() {
    let (_dir, path) = screen(CELLS);
    for (settings, message) in [
        (json!({"condition": "guide"}), "no column \"guide\"; there are \"condition\", \"line\""),
        (
            json!({"condition": "line"}),
            "no control label \"control\"; there are \"lonely\", \"x\", \"y\"",
        ),
        (json!({"hold_out": ["Q"]}), "no condition \"Q\"; there are \"A\", \"A+B\""),
        (json!({"select_genes": ["Q"]}), "no gene \"Q\""),
        (json!({"select_genes": []}), "would have 0 gene(s)"),
        (json!({"select_cells": [2, 3]}), "no perturbed cell has a control"),
        (json!({"select_cells": [10]}), "there is no cell 10"),
        (json!({"hold_out": 1}), "leaves no condition"),
        (json!({"hold_out": 30}), "from 0 to 1, not 30"),
        (json!({"layer": "counts"}), "no layer \"counts\"; there are none"),
        (json!({"batch_size": 0}), "batch_size must be at least 1"),
    ] {
        fails(epoch(&path, config(settings)), message);
    }
}

/// In cell c, the gene at place p of the cache gives (p + 1) c to itself alone.
fn cache(dir: &Path, cells: &[&str], genes: usize, names: Option<&[&str]>) -> GrnConfig {
    let path = dir.join("cache");
    let mut settings = WriterConfig::default();
    settings.gene_names = names.map(|names| names.iter().map(|&name| name.into()).collect());
    let mut writer = DeltaWriter::create(&path, genes, settings).unwrap();
    for cell in cells {
        let diagonal =
            ndarray::Array1::range(1.0, genes as f32 + 0.5, 1.0) * cell.parse::<f32>().unwrap();
        writer.add_dense(cell, Array2::from_diag(&diagonal).view()).unwrap();
    }
    writer.finish().unwrap();
    config(json!({"delta": path}))
}

#[test]
fn the_cache_s_genes_are_matched_by_name() {
    let (dir, path) = screen(CELLS);
    for batch in
        epoch(&path, cache(dir.path(), &CELLS, 6, Some(&["J", "I", "H", "G", "F", "extra"])))
            .unwrap()
    {
        for ((row, place), &max) in
            batch.z_stats.unwrap().slice(ndarray::s![.., .., 2]).indexed_iter()
        {
            let [source, target] = batch.cells[row];
            assert_eq!(max, (5 - batch.input_gene_ids[place]) as f32 * (target - source) as f32);
        }
    }
}

#[test]
fn a_cache_that_does_not_fit_is_refused_at_open() {
    let (dir, path) = screen(CELLS);
    let open =
        |cells, genes, names| GrnDataset::open(&path, cache(dir.path(), cells, genes, names));
    fails(
        open(&CELLS[1..], 5, None),
        "lacks 1 of the 9 cells that may be drawn (the loader `all` gives them, and select_cells leaves cells out): \"0\"",
    );
    fails(open(&CELLS, 4, None), "it has 4 genes and the screen 5");
    fails(open(&CELLS, 4, Some(&GENES[1..])), "it lacks the genes \"F\"");
    fails(open(&CELLS, 6, Some(&["F", "G", "H", "I", "J", "G"])), "two are called \"G\"");
    let (_dir, merged) = screen(["2", "1", "2", "3", "4", "5", "6", "7", "8", "9"]);
    fails(
        GrnDataset::open(&merged, cache(dir.path(), &CELLS, 5, None)),
        "two cells are called \"2\"",
    );
    epoch(&merged, config(json!({}))).unwrap();
}

#[test]
fn a_cursor_knows_the_cache_s_values_unless_it_is_of_an_earlier_version() {
    let (dir, path) = screen(CELLS);
    let batches = |cells: &[&str], names| {
        let config = cache(dir.path(), cells, 5, Some(names));
        GrnDataset::open(&path, config).unwrap().train().unwrap().epoch(0)
    };
    let mut stored = serde_json::to_value(batches(&CELLS, &GENES).cursor()).unwrap();
    assert_eq!(stored["version"], 3);
    let cursor = serde_json::from_value(stored.clone()).unwrap();

    // Neither the order of a cache's cells nor further cells change a batch.
    let more_cells: Vec<_> = CELLS.into_iter().rev().chain(["10"]).collect();
    assert!(batches(&more_cells, &GENES).resume(&cursor).is_ok());
    let other_genes = ["G", "F", "H", "I", "J"];
    fails(
        batches(&CELLS, &other_genes).resume(&cursor).map(drop),
        "a cache (`delta`) that had other",
    );
    assert!(batches(&CELLS, &other_genes).resume(&cursor.ignoring_content()).is_ok());

    let other = dir.path().join("other");
    let mut writer = DeltaWriter::create(&other, 5, WriterConfig::default()).unwrap();
    for cell in CELLS {
        writer.add_dense(cell, Array2::eye(5).view()).unwrap();
    }
    writer.finish().unwrap();
    let of_other =
        GrnDataset::open(&path, config(json!({"delta": other}))).unwrap().train().unwrap();
    fails(of_other.epoch(0).resume(&cursor).map(drop), "a cache (`delta`) that had other");

    stored["version"] = 2.into();
    stored["fingerprint"] = stored["fingerprint"].as_str().unwrap()[..32].into();
    assert!(of_other.epoch(0).resume(&serde_json::from_value(stored).unwrap()).is_ok());
}
