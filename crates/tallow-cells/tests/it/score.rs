//! The loaders of controls and of all cells, and the score of predictions.

use ndarray::{Array2, array};
use serde_json::json;
use tallow_cells::{GrnDataset, OrderedCells, Split};
use tallow_delta::{DeltaWriter, WriterConfig};
use tallow_loader::Loader;

use crate::fails;
use crate::made::{Layout, Made, condition, config, line, open};

const CELLS: usize = 30;

fn cells_of(loader: Loader<OrderedCells>) -> Vec<usize> {
    let batches = loader.epoch(0).map(Result::unwrap);
    let mut cells =
        Vec::from_iter(batches.flat_map(|batch| batch.cells[..batch.real_rows].to_vec()));
    cells.sort_unstable();
    cells
}

#[test]
fn controls_and_all_cells_come_once() {
    let (_dir, path) = Made::new(CELLS, 6).write(Layout::Csr);
    let settings =
        json!({"hold_out": ["A"], "test": ["C"], "match": "line", "genes": 2, "batch_size": 4});
    let screen = open(&path, settings);
    assert_eq!(cells_of(screen.all().unwrap()), Vec::from_iter(0..CELLS));
    assert_eq!(cells_of(screen.controls().unwrap()), [0, 5, 10, 15, 20, 25]);

    let genes =
        |loader: Loader<OrderedCells>| loader.epoch(0).next().unwrap().unwrap().input_gene_ids;
    let held_out = screen.validation().unwrap().epoch(0).next().unwrap().unwrap();
    assert_eq!(genes(screen.controls().unwrap()), held_out.input_gene_ids);
    assert_eq!(genes(screen.all().unwrap()).len(), 6);
}

#[test]
fn a_screen_takes_the_cache_that_was_written_from_all_its_cells() {
    let (dir, path) = Made::new(CELLS, 3).write(Layout::Csr);
    let config = config(json!({"hold_out": ["A"]}));
    let screen = GrnDataset::open(&path, config.clone()).unwrap();
    let with_cache_of = |batches: Vec<tallow_cells::CellBatch>| {
        let cache = dir.path().join("cache");
        let mut writer = DeltaWriter::create(&cache, 3, WriterConfig::default()).unwrap();
        for name in batches.iter().flat_map(|batch| &batch.cell_id[..batch.real_rows]) {
            writer.add_dense(name, Array2::eye(3).view()).unwrap();
        }
        writer.finish().unwrap();
        screen.with_config(config.clone().with_delta(cache))
    };
    let trained = screen.unpaired().unwrap().epoch(0).map(Result::unwrap);
    fails(with_cache_of(trained.collect()), "the loader `all` gives them");
    let with_cache = with_cache_of(screen.all().unwrap().epoch(0).map(Result::unwrap).collect());
    let batch = with_cache.unwrap().validation().unwrap().epoch(0).next().unwrap().unwrap();
    assert!(batch.z_stats.is_some());
}

#[test]
fn changes_are_against_the_controls_of_the_same_line() {
    // The training conditions' mean change is (1, 1, 0) / 3, and that of A+B is (1, 0, −1).
    let change = |cell| match condition(cell) {
        "A" => [1.0, 0.0, 0.0],
        "B" => [0.0, 1.0, 0.0],
        "A+B" => [1.0, 0.0, -1.0],
        _ => [0.0; 3],
    };
    let of_line = |cell| if line(cell) == "x" { [9.0, 2.0, 50.0] } else { [1.0, 30.0, 4.0] };
    let values =
        Array2::from_shape_fn((CELLS, 3), |(cell, gene)| of_line(cell)[gene] + change(cell)[gene]);
    let (_dir, path) = Made::of(values).write(Layout::Csr);
    let screen = open(&path, json!({"hold_out": ["A+B"], "match": "line"}));
    let mut scorer = screen.scorer(Split::Val).unwrap();
    fails(scorer.score(), "\"A+B\" has no prediction");

    let controls = screen.controls().unwrap().epoch(0).next().unwrap().unwrap();
    let predicted = &controls.cell_data + array![1.0, -1.0, 0.0];
    scorer.add("B+A", &controls.cells, predicted.view()).unwrap();
    let score = scorer.score().unwrap();
    // By hand: (1, −1, 0) · (1, 0, −1) / 2, and (1, 1, −2) · (1, 0, −1) / √12.
    assert!((score.pearson - 0.5).abs() < 1e-9, "{score:?}");
    assert!((score.baseline - 3.0 / 12f64.sqrt()).abs() < 1e-9, "{score:?}");
    assert_eq!(score.conditions, [("A+B".into(), score.pearson)].into());

    fails(scorer.add("A", &controls.cells, predicted.view()), "\"A\" is not held out");
    fails(scorer.add("A+B", &[0], predicted.view()), "must be (1, 3)");
    fails(scorer.add("A+B", &[CELLS; 6], predicted.view()), "must be below 30");
    fails(screen.scorer(Split::Test), "test must name");
}
