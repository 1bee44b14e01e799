//! By hand. `cargo xtask conformance scanpy` holds the same against scanpy.

use ndarray::{Array2, array};
use serde_json::{Value, json};
use tallow_cells::GrnDataset;

use crate::fails;
use crate::made::{Layout, Made, config, open, prepared};

fn all_cells(screen: &GrnDataset) -> Array2<f32> {
    let mut all = Array2::zeros((screen.data().cells(), screen.selected_genes().len()));
    for batch in screen.unpaired().unwrap().epoch(0).map(Result::unwrap) {
        for (&cell, row) in batch.cells.iter().zip(batch.cell_data.outer_iter()) {
            all.row_mut(cell).assign(&row);
        }
    }
    all
}

#[test]
fn a_cell_is_scaled_by_all_its_genes_and_an_empty_one_stays_so() {
    // The sums above 0 are 2, 4, 8 and 16, so their median is 6.
    let made = Made::of(array![[1.0, 1.0], [0.0, 0.0], [1.0, 3.0], [8.0, 0.0], [2.0, 14.0]]);
    let (_dir, path) = made.write(Layout::Csr);
    let scaled = array![[3.0], [0.0], [1.5], [6.0], [0.75]];
    for path in [prepared(&path, json!({})), path] {
        let with = |total: Value, log1p| {
            all_cells(&open(
                &path,
                json!({"normalize_total": total, "log1p": log1p, "select_genes": [0]}),
            ))
        };
        let is_close = |found: Array2<f32>, expected: Array2<f32>| {
            (found - expected).iter().all(|error| error.abs() < 1e-6)
        };
        assert!(is_close(with("median".into(), false), scaled.clone()));
        assert!(is_close(
            with(12.into(), true),
            scaled.mapv(|value: f32| (1.0 + 2.0 * value).ln())
        ));
    }
}

#[test]
fn genes_that_vary_most_among_those_of_their_mean_are_chosen() {
    // The first four have the mean 2 and the variances 0.5, 20, 0 and 8. The last is alone in its bin.
    let genes = array![
        [1, 3, 2, 2, 2],
        [10, 0, 0, 0, 0],
        [2, 2, 2, 2, 2],
        [6, 4, 0, 0, 0],
        [0, 9, 9, 9, 13]
    ];
    let (_dir, path) = Made::of(genes.t().mapv(|count: i32| count as f32)).write(Layout::Dense);
    for path in [prepared(&path, json!({})), path] {
        let chosen = |which: Value| {
            Vec::from_iter(
                open(&path, json!({"log1p": true, "highly_variable": which})).selected_genes(),
            )
        };
        // Their scores are −1.12, 0.80, none, 0.32 and 1.
        assert_eq!(chosen(1.into()), [4]);
        assert_eq!(chosen(3.into()), [1, 3, 4]);
        assert_eq!(chosen(9.into()), [0, 1, 3, 4]);
        assert_eq!(chosen("cutoffs".into()), [1, 4]);
        fails(
            GrnDataset::open(&path, config(json!({"highly_variable": 2}))),
            "the values are counts",
        );
    }
}

#[test]
fn what_cannot_be_computed_is_an_error_and_a_cursor_knows_what_was() {
    let (_dir, path) = Made::of(array![[1.0], [-3.0]]).write(Layout::Dense);
    let run = |settings| {
        GrnDataset::open(&path, config(settings))?.train()?.epoch(0).collect::<Result<Vec<_>, _>>()
    };
    fails(
        run(json!({"log1p": true})),
        "cell 1, gene 0 is -3, which normalize_total and log1p cannot take",
    );
    fails(run(json!({"normalize_total": 0})), "must be above 0");
    fails(run(json!({"normalize_total": 1, "highly_variable": 1})), "set log1p");

    let cursor = open(&path, json!({})).train().unwrap().epoch(0).cursor();
    let normalized = open(&path, json!({"normalize_total": 5}));
    fails(normalized.train().unwrap().epoch(0).resume(&cursor), "their content has changed");
}
