//! Training, validation and the test.

use std::collections::BTreeSet;

use serde_json::json;
use tallow_cells::{GrnDataset, Split};

use crate::fails;
use crate::made::{Layout, Made, condition, config, epoch, line, open};

const CELLS: usize = 90;

fn targets(screen: &GrnDataset, split: Split) -> Vec<usize> {
    let mut targets = Vec::new();
    for batch in screen.split(split).unwrap().epoch(0).map(Result::unwrap) {
        targets.extend(batch.cells[..batch.real_rows].iter().map(|pair| pair[1]));
    }
    targets
}

fn cells_where(test: impl Fn(usize) -> bool) -> Vec<usize> {
    (0..CELLS).filter(|&cell| test(cell)).collect()
}

#[test]
fn the_test_s_conditions_come_once_there_and_nowhere_else() {
    let (_dir, path) = Made::new(CELLS, 6).write(Layout::Csr);
    let screen = open(&path, json!({"hold_out": ["A"], "test": ["B+A"], "batch_size": 200}));
    assert_eq!(targets(&screen, Split::Test), cells_where(|cell| condition(cell) == "A+B"));
    assert_eq!(targets(&screen, Split::Val), cells_where(|cell| condition(cell) == "A"));
    let trained = BTreeSet::from_iter(targets(&screen, Split::Train).into_iter().map(condition));
    assert_eq!(trained, ["B", "C"].into());
    let unpaired = screen.unpaired().unwrap().epoch(0).next().unwrap().unwrap();
    assert_eq!(
        BTreeSet::from_iter(unpaired.cells.into_iter().map(condition)),
        ["B", "C", "ctrl"].into()
    );

    // Both have 18 cells, so only the fingerprint tells them apart.
    let of_validation = screen.validation().unwrap().epoch(0).cursor();
    assert_eq!(screen.evaluation().unwrap().epoch(0).cursor(), of_validation);
    fails(screen.test().unwrap().epoch(0).resume(&of_validation), "saved on other data");
}

#[test]
fn a_line_that_is_held_out_leaves_the_test_s_conditions_to_the_test() {
    let (_dir, path) = Made::new(CELLS, 6).write(Layout::Csr);
    let screen =
        open(&path, json!({"hold_out_within": [{"labels": {"line": ["x"]}}], "test": ["C"]}));
    assert_eq!(targets(&screen, Split::Test), cells_where(|cell| condition(cell) == "C"));
    let mut validated = targets(&screen, Split::Val);
    validated.sort_unstable();
    assert_eq!(
        validated,
        cells_where(|cell| line(cell) == "x" && !["ctrl", "C"].contains(&condition(cell)))
    );
}

#[test]
fn a_share_for_the_test_changes_no_share_for_validation() {
    let (_dir, path) = Made::new(CELLS, 6).write(Layout::Csr);
    for seed in 0..8 {
        let without = open(&path, json!({"hold_out": 0.25, "selection_seed": seed}));
        let with = open(&path, json!({"hold_out": 0.25, "test": 0.5, "selection_seed": seed}));
        assert_eq!(with.held_out(), without.held_out());
        let splits = Split::ALL.map(|split| with.conditions_in(split));
        assert_eq!(splits.each_ref().map(Vec::len), [1, 1, 2]);
        assert_eq!(BTreeSet::from_iter(splits.concat()).len(), 4);
    }
    let none = open(&path, json!({"test": []}));
    assert!(epoch(&none) == epoch(&open(&path, json!({}))));
}

#[test]
fn a_condition_in_both_splits_or_an_empty_split_is_an_error() {
    let (_dir, path) = Made::new(CELLS, 6).write(Layout::Csr);
    let opened = |settings| GrnDataset::open(&path, config(settings));
    fails(
        opened(json!({"hold_out": ["A+B"], "test": ["C", "B+A"]})),
        "test has \"A+B\", which hold_out",
    );
    fails(
        opened(json!({"hold_out": 0.5, "test": 0.75})),
        "needs 3 condition(s), but validation leaves 2",
    );
    fails(open(&path, json!({})).test(), "as in `test = 0.2`");
    fails(open(&path, json!({"test": 0.5})).validation(), "hold_out must name");
    fails(open(&path, json!({"test": 1})).train(), "test leaves no condition to train on");
}

#[test]
fn held_out_cells_have_the_same_controls_for_every_seed_epoch_and_batch_size() {
    let (_dir, path) = Made::new(CELLS, 6).write(Layout::Csr);
    for split in [Split::Val, Split::Test] {
        let pairs = |seed: u64, epoch, batch_size: usize, redraws: bool| {
            let settings = json!({
                "hold_out": ["A"], "test": ["B"],
                "seed": seed, "batch_size": batch_size, "redraw_controls": redraws,
            });
            let batches = open(&path, settings).split(split).unwrap().epoch(epoch);
            let real = batches
                .map(Result::unwrap)
                .flat_map(|batch| batch.cells[..batch.real_rows].to_vec());
            Vec::from_iter(real)
        };
        let first = pairs(0, 0, 4, false);
        assert!(BTreeSet::from_iter(first.iter().map(|pair| pair[0])).len() > 5);
        assert_eq!(pairs(0, 3, 4, false), first);
        assert_eq!(pairs(9, 0, 7, false), first);
        assert_ne!(pairs(0, 3, 4, true), pairs(0, 0, 4, true));
    }
}
