//! Which genes a batch has.

use ndarray::Array2;
use serde_json::json;
use tallow_cells::{AnnData, GrnConfig, GrnDataset, Selection, prepare};

use crate::fails;
use crate::made::{Layout, Made, config, epoch, open};

#[test]
fn a_batch_has_all_selected_genes_in_order_unless_a_subset_is_asked_for() {
    let (_dir, path) = Made::new(10, 1500).write(Layout::Csr);
    let all = Vec::from_iter(0..1500);
    let by_default = GrnConfig::default().with_hold_out(Selection::Share(0.5));
    let screen = GrnDataset::open(&path, by_default.with_batch_size(2)).unwrap();
    for loader in [screen.train().unwrap(), screen.validation().unwrap()] {
        assert_eq!(loader.epoch(0).next().unwrap().unwrap().input_gene_ids.to_vec(), all);
    }
    let unpaired = screen.unpaired().unwrap().epoch(0).next().unwrap().unwrap();
    assert_eq!(unpaired.input_gene_ids.to_vec(), all);

    let selected = epoch(&open(&path, json!({"genes": "all", "select_genes": [1400, 7]})));
    assert!(selected.iter().all(|batch| batch.input_gene_ids.to_vec() == [7, 1400]));
    let subsets = epoch(&open(&path, json!({"genes": 1000})));
    assert_eq!(subsets[0].input_gene_ids.len(), 1000);
    assert_ne!(subsets[0].input_gene_ids, subsets[1].input_gene_ids);
    fails(GrnDataset::open(&path, config(json!({"genes": 0}))), "genes must be at least 1");
    fails(serde_json::from_value::<GrnConfig>(json!({"genes": "most"})), "or \"all\"");
}

#[test]
fn files_that_share_few_genes_are_refused_but_a_small_panel_is_not() {
    let with_genes = |genes: std::ops::Range<usize>| {
        let values = Array2::ones((5, genes.len()));
        Made { values, genes: genes.map(|gene| format!("g{gene}")).collect() }.write(Layout::Csr)
    };
    let (dir, first) = with_genes(0..40);
    let (_dir, other) = with_genes(37..67);
    let opened = |settings| GrnDataset::open_all(&[&first, &other], config(settings));
    fails(opened(json!({})), "the 2 files share only 3 of this one's 30 genes");
    let both = AnnData::open_all(&[&first, &other]).unwrap();
    let store = dir.path().join("store");
    fails(prepare(&both, store, &config(json!({})), |_, _| {}), "`min_shared_genes`");
    let on_purpose = opened(json!({"min_shared_genes": 0.1})).unwrap();
    assert_eq!(on_purpose.data().gene_names(), ["g37", "g38", "g39"]);

    let (_dir, panel) = with_genes(5..9);
    let screen = GrnDataset::open_all(&[&first, &panel], config(json!({}))).unwrap();
    assert_eq!(screen.selected_genes().len(), 4);
}
