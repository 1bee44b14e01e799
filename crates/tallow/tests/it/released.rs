//! Holds the command to what each release wrote and printed. `fixtures/release.py` recorded that.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::Folder;

/// The changelog has an upgrade step for each.
const REMOVED_FLAGS: [&str; 1] = ["--rules="];

fn releases() -> Vec<PathBuf> {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures");
    let mut folders = tallow_files::list(&fixtures).unwrap();
    folders.retain(|folder| folder.join("interface.json").exists());
    assert!(!folders.is_empty());
    folders
}

fn recorded(release: &Path, part: &str) -> serde_json::Map<String, Value> {
    let text = std::fs::read_to_string(release.join("interface.json")).unwrap();
    let interface: Value = serde_json::from_str(&text).unwrap();
    interface[part].as_object().unwrap().clone()
}

pub fn copy_of(release: &Path) -> Folder {
    let folder = Folder::new();
    for path in tallow_files::walk(release, |_| true).unwrap() {
        let name = path.strip_prefix(release).unwrap().to_str().unwrap();
        folder.write(name, std::fs::read(&path).unwrap());
    }
    std::fs::rename(folder.path("runs"), folder.path("tallow-runs")).unwrap();
    folder
}

/// Where `now` lacks a key or a value of `then`. It may have more keys.
fn lost_value(then: &Value, now: &Value) -> Option<String> {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => then.iter().find_map(|(key, then)| {
            let lost = now.get(key).map_or(Some(" is gone".into()), |now| lost_value(then, now));
            Some(format!(".{key}{}", lost?))
        }),
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            then.iter().zip(now).find_map(|(then, now)| lost_value(then, now))
        }
        // Vector kernels round differently from one processor to the next.
        (Value::Number(then), Value::Number(now)) if then.is_f64() && now.is_f64() => {
            let apart = (then.as_f64()? - now.as_f64()?).abs();
            (apart > 1e-6).then(|| format!(" was {then}, and is {now}"))
        }
        _ => (then != now).then(|| format!(" was {then}, and is {now}")),
    }
}

/// A released command, with the defaults written out that have changed and that its output shows.
fn with_old_defaults(line: String) -> String {
    if line.starts_with("cells ") && line.contains("--evaluation") && line.contains("--epoch 1") {
        return line + " --redraw-controls";
    }
    line
}

/// Every value replaced by its type, and every list by its first item.
fn shape(value: &Value) -> Value {
    match value {
        // These are keyed by what the machine reports.
        Value::Object(fields) => (fields.iter())
            .map(|(key, value)| (key, if key == "readings" { json!({}) } else { shape(value) }))
            .collect(),
        Value::Array(items) => items.iter().take(1).map(shape).collect(),
        Value::Number(_) => "a number".into(),
        Value::String(_) => "a text".into(),
        Value::Bool(_) => "a boolean".into(),
        Value::Null => Value::Null,
    }
}

#[test]
fn every_released_command_keeps_its_flags() {
    for (command, flags) in releases().iter().flat_map(|release| recorded(release, "flags")) {
        let help = Folder::new().run(&format!("{command} --help"));
        assert_eq!(help.status, 0, "tallow {command}");
        let flags = flags.as_array().unwrap().iter().map(|flag| flag.as_str().unwrap());
        for flag in flags.filter(|flag| !REMOVED_FLAGS.contains(flag)) {
            let name = flag.trim_end_matches('=');
            let mut lines = help.stdout.lines().filter(|line| line.trim_start().starts_with('-'));
            let line = lines.find(|line| line.split_whitespace().take(2).any(|word| word == name));
            let takes_value = line.map(|line| line.contains(&format!("{name} <")));
            assert_eq!(takes_value, Some(flag.ends_with('=')), "tallow {command} {flag}");
        }
    }
}

#[test]
fn released_files_and_cursors_give_the_released_output() {
    for release in releases() {
        let folder = copy_of(&release);
        // The indexes that the release left in its cache.
        std::fs::create_dir(folder.path("cache")).unwrap();
        std::fs::rename(folder.path("indexes"), folder.path("cache/index")).unwrap();
        for (line, then) in recorded(&release, "same_values") {
            let line = with_old_defaults(line);
            assert_eq!(lost_value(&then, &folder.json(&line).into()), None, "tallow {line}");
        }
    }
}

#[test]
fn a_screen_on_disk_and_its_store_take_the_released_cursor() {
    for release in releases() {
        let folder = copy_of(&release);
        folder.json("cells prepare screen.h5ad --out screen.store");
        let lines = recorded(&release, "same_values").into_iter();
        let resumed: Vec<_> =
            lines.filter(|(line, _)| line.contains("--cursor cursors/cells.json")).collect();
        let (line, then) = &resumed[0];
        for line in [line.clone(), line.replace("screen.h5ad", "screen.store")] {
            let now = folder.json(&format!("{line} --memory 0"));
            assert_eq!(lost_value(then, &now.into()), None, "tallow {line}");
        }
    }
}

#[test]
fn measurements_and_reports_keep_their_keys() {
    for release in releases() {
        let folder = copy_of(&release);
        for (line, then) in recorded(&release, "same_keys") {
            let now = folder.json(&line).into();
            assert_eq!(lost_value(&shape(&then), &shape(&now)), None, "tallow {line}");
        }
    }
}

#[test]
fn a_lost_key_or_another_value_is_noticed_and_a_new_key_is_not() {
    let then = json!({"a": [{"b": 1}]});
    assert_eq!(lost_value(&then, &json!({"a": [{"b": 1, "new": 2}]})), None);
    assert_eq!(lost_value(&then, &json!({"a": [{"c": 1}]})).unwrap(), ".a.b is gone");
    assert_eq!(lost_value(&then, &json!({"a": [{"b": 2}]})).unwrap(), ".a.b was 1, and is 2");
    assert!(lost_value(&shape(&then), &shape(&json!({"a": [{"b": "1"}]}))).is_some());
}

#[test]
fn a_released_cursor_goes_on_over_changed_samples_only_when_told_to() {
    let folder = copy_of(&releases()[0]);
    let resume = "go batches gzip --batch-size 2 --cursor cursors/go-gzip.json";
    let left_of_the_old = folder.json(resume).len();
    std::fs::copy(folder.path("gzip/train/0.tfrecord.gz"), folder.path("gzip/train/3.tfrec"))
        .unwrap();
    folder.fails(resume, 1, "--ignore-data");
    assert_eq!(folder.json(&format!("{resume} --shards-by-name")).len(), left_of_the_old);

    // The cursor is after two batches.
    let whole = folder.json("go batches gzip --batch-size 2");
    assert_eq!(folder.json(&format!("{resume} --ignore-data")), whole[2..]);
    folder.fails(&format!("{resume} --ignore-data"), 0, "may repeat some and miss others");

    let cells = "cells batches screen.h5ad --batch-size 2 --genes 3 --cursor cursors/cells.json";
    folder.write("fewer.toml", "[cells]\nselect_genes = [\"gene0\", \"gene1\", \"gene2\"]");
    let changed = format!("{cells} --config fewer.toml --limit 1 --ignore-data");
    folder.fails(&changed, 0, "the ids of conditions and genes");
}

#[test]
fn the_second_release_s_indexes_and_tables_are_read_and_not_made_again() {
    let folder = copy_of(&releases()[1]);
    std::fs::create_dir(folder.path("cache")).unwrap();
    std::fs::rename(folder.path("indexes"), folder.path("cache/index")).unwrap();
    let cached = || {
        let files = tallow_files::list(&folder.path("cache/index")).unwrap().into_iter();
        Vec::from_iter(files.map(|file| (file.metadata().unwrap().modified().unwrap(), file)))
    };
    let before = cached();
    for line in recorded(&releases()[1], "same_values").keys() {
        if line.contains(" --cursor ") {
            folder.json(line);
        }
    }
    assert_eq!(cached(), before);
}
