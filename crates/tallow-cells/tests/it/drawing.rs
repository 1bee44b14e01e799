//! Which cells a batch has, and what it carries of them.

use std::collections::BTreeSet;

use serde_json::json;
use tallow_cells::{CellBatch, GrnConfig, GrnDataset, Group, HoldOut, Selection};
use tallow_loader::Shard;

use crate::fails;
use crate::made::{Layout, Made, condition, config, dose, epoch, line, open, plate};

const CELLS: usize = 90;

fn screen() -> (tempfile::TempDir, std::path::PathBuf) {
    Made::new(CELLS, 6).write(Layout::Csr)
}

#[test]
fn a_pair_agrees_in_every_matched_column() {
    let (_dir, path) = screen();
    let screen = open(&path, json!({"match": ["line", "plate"]}));
    for &[source, target] in epoch(&screen).iter().flat_map(|batch| &batch.cells) {
        assert_eq!(
            [line(source), plate(source), condition(source)],
            [line(target), plate(target), "ctrl"]
        );
    }
    let groups =
        Group::all(screen.data(), &GrnConfig::default().with_match_columns(["line", "plate"]))
            .unwrap();
    assert_eq!((groups.len(), groups[0].controls, groups[0].perturbed), (6, 3, 12));
    assert_eq!(groups[1].labels, ["x", "2"]);
    let error = serde_json::from_value::<GrnConfig>(json!({"match": 1})).unwrap_err();
    assert!(error.to_string().contains("a column, or a list of names"));
}

#[test]
fn columns_and_embeddings_are_those_of_the_batch_s_cells() {
    let (_dir, path) = screen();
    let screen = open(&path, json!({"obs": ["line", "dose"], "obsm": ["pca"], "memory": 0}));
    assert_eq!(screen.carried_labels("line").unwrap(), ["x", "y", "z"]);
    assert_eq!(screen.carried_labels("dose").unwrap(), ["0.5", "2", "10"]);
    for batch in epoch(&screen) {
        for (side, carried) in
            [&batch.src_annotations, &batch.tgt_annotations].into_iter().enumerate()
        {
            assert_eq!(Vec::from_iter(carried.numbers.keys()), ["dose"]);
            for (row, cell) in batch.cells.iter().map(|pair| pair[side]).enumerate() {
                assert_eq!(["x", "y", "z"][carried.codes["line"][row] as usize], line(cell));
                assert_eq!(carried.numbers["dose"][row].to_string(), dose(cell));
                assert_eq!(carried.obsm["pca"].row(row).to_vec(), [cell as f32, -(cell as f32)]);
            }
        }
    }
    fails(
        GrnDataset::open(&path, config(json!({"obsm": ["umap"]}))),
        "no embedding \"umap\"; there are \"pca\"",
    );
}

#[test]
fn a_line_or_some_conditions_in_one_are_held_out_and_its_controls_are_not() {
    let (_dir, path) = screen();
    let few = HoldOut::new("line", "y").with_conditions(Selection::Names(vec!["B+A".into()]));
    let settings = config(json!({"match": "line", "hold_out": ["C"], "batch_size": 200}));
    let screen =
        GrnDataset::open(&path, settings.with_hold_out_within([HoldOut::new("line", "x"), few]))
            .unwrap();
    let is_held = |&cell: &usize| {
        line(cell) == "x" || condition(cell) == "C" || (line(cell), condition(cell)) == ("y", "A+B")
    };
    let (held, others): (BTreeSet<_>, BTreeSet<_>) =
        (0..CELLS).filter(|&cell| condition(cell) != "ctrl").partition(is_held);

    let evaluated = screen.evaluation().unwrap().epoch(0).next().unwrap().unwrap();
    assert_eq!(evaluated.real_rows, held.len());
    assert_eq!(BTreeSet::from_iter(evaluated.cells.iter().map(|pair| pair[1])), held);
    assert_eq!(
        BTreeSet::from_iter(
            epoch(&screen).iter().flat_map(|batch| &batch.cells).map(|pair| pair[1])
        ),
        others
    );
    let alone = screen.unpaired().unwrap().epoch(0).next().unwrap().unwrap();
    assert_eq!(
        BTreeSet::from_iter(alone.cells),
        (0..CELLS).filter(|cell| !held.contains(cell)).collect()
    );

    let within = |line| {
        config(
            json!({"hold_out_within": [{"labels": {"line": [line]}}], "select_labels": {"line": ["x"]}}),
        )
    };
    fails(GrnDataset::open(&path, within("w")), "no label \"w\"");
    fails(GrnDataset::open(&path, within("y")), "so none can be held out");
}

#[test]
fn mixed_batches_draw_each_condition_alike() {
    let (_dir, path) = screen();
    let screen = open(
        &path,
        json!({"mix_conditions": true, "batch_size": 400, "select_cells": [0, 1, 2, 7, 12, 17]}),
    );
    for batch in epoch(&screen) {
        let label = |row: usize| screen.conditions().label(&batch.condition_id.row(row).to_vec());
        assert!((0..400).all(|row| label(row) == condition(batch.cells[row][1])));
        assert!((150..250).contains(&(0..400).filter(|&row| label(row) == "A").count()));
    }
    let cursor = screen.train().unwrap().epoch(0).cursor();
    let unmixed = open(&path, json!({"select_cells": [0, 1, 2, 7, 12, 17]}));
    fails(unmixed.train().unwrap().epoch(0).resume(&cursor), "saved on other data");
}

#[test]
fn unpaired_batches_visit_every_cell_once_on_any_ranks() {
    let made = Made::new(CELLS, 6);
    let (_dir, path) = made.write(Layout::Csr);
    let loader = |rank, ranks| {
        let settings =
            config(json!({"batch_size": 7, "genes": 2, "keep_remainder": true, "memory": 0}));
        GrnDataset::open(&path, settings.with_shard(Shard::new(rank, ranks).unwrap()))
            .unwrap()
            .unpaired()
            .unwrap()
    };
    let real = |batch: &CellBatch| batch.cells[..batch.real_rows].to_vec();
    let [first, second] =
        [0, 1].map(|epoch| Vec::from_iter(loader(0, 1).epoch(epoch).map(Result::unwrap)));
    let [mut cells, others] =
        [&first, &second].map(|batches| Vec::from_iter(batches.iter().flat_map(real)));
    assert_ne!(cells, others);
    cells.sort_unstable();
    assert_eq!(cells, Vec::from_iter(0..CELLS));
    for batch in &first {
        for (row, &cell) in batch.cells.iter().enumerate() {
            assert_eq!(
                batch.cell_data.row(row),
                batch.input_gene_ids.mapv(|gene| made.values[[cell, gene as usize]])
            );
            assert_eq!(batch.condition_id[[row, 0]] == 3, condition(cell) == "ctrl");
        }
    }

    let mut of_two = loader(0, 2).epoch(0);
    of_two.next();
    let resumed =
        Vec::from_iter(loader(2, 3).epoch(0).resume(&of_two.cursor()).unwrap().map(Result::unwrap));
    assert!(resumed[..3].iter().eq(first[4..].iter().step_by(3)));
    assert_eq!((resumed.len(), resumed[3].real_rows), (4, 0));
}
