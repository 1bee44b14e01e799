//! Which controls a target gets where the config names no column.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::{Value, json};
use tallow_cells::GrnDataset;
use tempfile::TempDir;

use crate::made::{config, epoch, open, prepared};
use crate::{fails, write};

const CELLS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];
const CONDITIONS: [&str; 8] = ["ctrl", "ctrl", "ctrl", "ctrl", "A", "A", "A", "A"];
const BY_TURNS: [&str; 8] = ["x", "y", "x", "y", "x", "y", "x", "y"];
const BY_TWOS: [&str; 8] = ["1", "1", "2", "2", "1", "1", "2", "2"];

fn screen(columns: &[(&str, &[&str])]) -> (TempDir, PathBuf) {
    let obs = [&[("cell", &CELLS[..]), ("condition", &CONDITIONS)], columns].concat();
    write(&obs, &["F"], |file| {
        file.create_dataset("X").with_u8_data(&[1; 8]).with_shape(&[8, 1]);
    })
}

/// Every source and target that many batches pair.
fn pairs(path: &std::path::Path, mut settings: Value) -> Vec<[usize; 2]> {
    settings["batch_size"] = 200.into();
    let batches = epoch(&open(path, settings));
    Vec::from_iter(BTreeSet::from_iter(batches.into_iter().flat_map(|batch| batch.cells)))
}

#[test]
fn a_column_that_is_named_as_a_kind_of_cell_is_matched_by_default() {
    let within_line = [[0, 4], [0, 6], [1, 5], [1, 7], [2, 4], [2, 6], [3, 5], [3, 7]];
    for name in ["cell_line", "CellType", "cell.type", "Donor ID", "patient"] {
        let (_dir, path) = screen(&[(name, &BY_TURNS)]);
        assert_eq!(pairs(&path, json!({})), within_line, "{name}");
        assert_eq!(pairs(&prepared(&path, json!({})), json!({})), within_line, "{name}");
        assert_eq!(open(&path, json!({})).matched_columns(), [name]);
        assert_eq!(pairs(&path, json!({"match": []})).len(), 16);
    }
    for name in ["cell_type_score", "donor_age", "lane"] {
        let (_dir, path) = screen(&[(name, &BY_TURNS)]);
        assert_eq!(pairs(&path, json!({})).len(), 16, "{name}");
    }
    let (_dir, path) = screen(&[("donor", &BY_TWOS), ("cell_type", &BY_TURNS)]);
    assert_eq!(pairs(&path, json!({})), [[0, 4], [1, 5], [2, 6], [3, 7]]);
}

#[test]
fn a_kind_of_cell_without_controls_asks_for_match() {
    let (_dir, path) = screen(&[("cell_line", &["x", "x", "x", "x", "x", "x", "x", "y"])]);
    let opened = |settings| GrnDataset::open(&path, config(settings));
    fails(opened(json!({})), "no control is of \"y\", as \"h\" is; set `match = [\"cell_line\"]`");
    assert_eq!(pairs(&path, json!({"match": []})).len(), 16);
    assert_eq!(pairs(&path, json!({"match": "cell_line"})).len(), 12);
    // Among the selected cells there is one line, and nothing to match.
    let of_one = opened(json!({"select_labels": {"cell_line": ["x"]}})).unwrap();
    assert!(of_one.matched_columns().is_empty());
}

#[test]
fn matching_may_not_leave_out_most_perturbed_cells() {
    let (_dir, path) = screen(&[("plate", &["1", "1", "1", "1", "1", "2", "2", "2"])]);
    fails(GrnDataset::open(&path, config(json!({"match": "plate"}))), "only 1 of the 4 perturbed");
    let on_purpose = json!({"match": "plate", "select_labels": {"plate": ["1"]}});
    assert_eq!(pairs(&path, on_purpose).len(), 4);
}

#[test]
fn a_column_that_decides_which_cells_are_used_must_be_in_every_file() {
    let (_dir, with) = screen(&[("cell_line", &BY_TURNS)]);
    let (_dir, without) = screen(&[("lineage", &BY_TURNS)]);
    let opened = |settings| GrnDataset::open_all(&[&with, &without], config(settings));
    fails(opened(json!({})), "8 of the 16 cells have no label there");
    let lacks = format!("{}: there is no column \"cell_line\"", without.display());
    fails(opened(json!({"match": "cell_line"})), &lacks);
    fails(opened(json!({"match": [], "condition": "cell_line"})), &lacks);
    let held_out = json!({"match": [], "hold_out_within": [{"labels": {"cell_line": ["x"]}}]});
    fails(opened(held_out), &lacks);
    opened(json!({"match": [], "obs": ["cell_line"]})).unwrap();
}

#[test]
fn a_cursor_from_unmatched_pairs_resumes_with_an_empty_match() {
    let (_dir, unnamed) = screen(&[("origin", &BY_TURNS)]);
    let cursor = open(&unnamed, json!({})).train().unwrap().epoch(0).cursor();
    let (_dir, named) = screen(&[("cell_line", &BY_TURNS)]);
    let resumes =
        |settings| open(&named, settings).train().unwrap().epoch(0).resume(&cursor).is_ok();
    assert!(resumes(json!({"match": []})));
    assert!(!resumes(json!({})));
}
