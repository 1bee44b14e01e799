use serde_json::json;
use tallow_cells::{Conditions, GrnDataset};

use crate::made::config;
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
fn the_first_rules_are_a_setting_which_the_refusal_of_a_cursor_names() {
    let obs = [("cell", &["a", "b"][..]), ("condition", &["ctrl", "x(+)y"])];
    let (_dir, path) = write(&obs, &["F"], |file| {
        _ = file.create_dataset("X").with_u8_data(&[1, 2]).with_shape(&[2, 1])
    });
    let open = |rules| GrnDataset::open(&path, config(json!({"rules": rules})));
    let first = open(1).unwrap();
    assert_eq!(first.conditions().parts(), [")y", "ctrl", "x("]);
    let cursor = first.train().unwrap().epoch(0).cursor().ignoring_content();
    let error = open(2).unwrap().train().unwrap().epoch(0).resume(&cursor).unwrap_err();
    assert!(error.to_string().contains("`rules = 1`"), "{error}");
    fails(open(3), "rules must be at most 2");
}
