use serde_json::json;
use tallow_cells::{Conditions, GrnDataset};
use tallow_loader::Dataset;

use crate::made::{config, open};
use crate::{fails, write};

fn parts(labels: &[&str], control: Option<&str>) -> Vec<String> {
    Conditions::new(labels.iter().copied(), control, "+").unwrap().parts().into()
}

#[test]
fn a_gene_that_is_called_like_the_control_is_a_condition_once_the_control_is_named() {
    let labels = ["control", "CTRL", "Ctrl+ctrl", "A+ctrl", "A+CTRL"];
    assert_eq!(parts(&labels, Some("control")), ["A", "CTRL", "Ctrl", "control"]);
    assert_eq!(parts(&["ctrl+ctrl", "CTRL+ctrl"], Some("ctrl")), ["CTRL", "ctrl"]);
    // No cell has the name, so either usual one serves.
    assert_eq!(parts(&["CTRL", "A+ctrl"], Some("control")), ["A", "CTRL"]);
    assert_eq!(parts(&labels, None), ["A", "CTRL"]);
}

#[test]
fn a_plus_in_brackets_or_beside_no_name_separates_nothing() {
    for (label, expected) in [
        ("(+)-JQ1", &["(+)-JQ1"][..]),
        ("Drug-(+|-)", &["Drug-(+|-)"]),
        ("[a+(b)+c]+D", &["D", "[a+(b)+c]"]),
        ("NAD+", &["NAD+"]),
        ("+A", &["+A"]),
        ("NAD++(+)-B", &["(+)-B", "NAD+"]),
        ("Ca++ + B", &["B", "Ca++"]),
        ("A(+B", &["A(", "B"]),
        ("A + B", &["A", "B"]),
    ] {
        let conditions = Conditions::new(["ctrl", label], None, "+").unwrap();
        assert_eq!(conditions.parts(), [expected, &["ctrl"]].concat(), "{label}");
        let ids = conditions.ids(label).unwrap();
        assert_eq!(conditions.ids(&conditions.label(&ids)), Some(ids), "{label}");
    }
}

#[test]
fn a_first_release_s_cursor_fits_only_where_its_ids_still_mean_the_same() {
    for (label, settings, is_same) in [
        ("x+y", json!({}), true),
        ("x(+y)", json!({}), false),
        ("x(+y)", json!({"separator": ""}), true),
        ("NAD+", json!({}), false),
        ("CTRL", json!({"control": "ctrl"}), false),
    ] {
        let obs = [("cell", &["a", "b"][..]), ("condition", &["ctrl", label])];
        let (_dir, path) = write(&obs, &["F"], |file| {
            file.create_dataset("X").with_u8_data(&[1, 2]).with_shape(&[2, 1]);
        });
        let train = open(&path, settings).train().unwrap();
        assert_eq!(train.dataset().first_fingerprint().is_some(), is_same, "{label}");
    }
}

#[test]
fn a_label_that_may_be_a_gene_is_the_control_only_where_no_other_looks_like_one() {
    let opened = |labels: [&str; 3], settings| {
        let obs = [("cell", &["a", "b", "c"][..]), ("condition", &labels)];
        let (_dir, path) = write(&obs, &["F"], |file| {
            file.create_dataset("X").with_u8_data(&[1, 2, 3]).with_shape(&[3, 1]);
        });
        GrnDataset::open(&path, config(settings)).map(|screen| screen.conditions().clone())
    };
    for rival in ["non-targeting", "NTC_3", "DMSO_TF", "control", "ctrl+ctrl"] {
        fails(opened(["CTRL", rival, "A"], json!({})), "set `control`");
    }
    fails(opened(["ctrl", "Ctrl+ctrl", "A"], json!({})), "\"Ctrl\" may be the control or the gene");
    for labels in [["CTRL", "WT1", "NT5E"], ["CTRL", "A+ctrl", "B"], ["control", "DMSO", "A"]] {
        assert!(opened(labels, json!({})).unwrap().is_control(labels[0]));
    }
    for (named, other) in [("CTRL", "NT"), ("NT", "CTRL")] {
        let conditions = opened(["CTRL", "NT", "A"], json!({"control": named})).unwrap();
        assert!(conditions.is_control(named) && !conditions.is_control(other));
    }
}
