//! Logarithms are not taken twice, nor joined with counts.

use std::path::PathBuf;

use ndarray::{Array2, Axis, s};
use serde_json::json;
use tallow_cells::{AnnData, GrnDataset, prepare};
use tallow_loader::Rng;
use tempfile::TempDir;

use crate::made::{Layout, Made, config, open, prepared};
use crate::{fails, group};

/// From 0 to 5.
fn counts() -> Array2<f32> {
    let mut rng = Rng::new(&[1]);
    Array2::from_shape_fn((40, 60), |_| rng.below(6) as f32)
}

/// Positive values that never were counts.
fn intensities() -> Array2<f32> {
    let mut rng = Rng::new(&[2]);
    Array2::from_shape_fn((40, 60), |_| 5.0 * rng.uniform() as f32)
}

fn normalized(values: Array2<f32>) -> Array2<f32> {
    let totals = values.sum_axis(Axis(1)).insert_axis(Axis(1));
    values * 1e4 / totals
}

fn plain(values: Array2<f32>) -> (TempDir, PathBuf) {
    Made::of(values).write(Layout::Csr)
}

/// With scanpy's note in `uns/log1p`.
fn noted(values: Array2<f32>) -> (TempDir, PathBuf) {
    Made::of(values).write_with(Layout::Csr, |file| {
        group(file, "uns", |uns| {
            let note = uns.create_group("log1p");
            uns.add_group(note.finish());
        })
    })
}

#[test]
fn logarithms_are_neither_logged_nor_scaled_again() {
    let of_normalized = normalized(counts()).mapv(f32::ln_1p);
    for (_dir, path) in [
        noted(intensities()),
        plain(counts().mapv(f32::ln_1p)),
        plain(of_normalized.slice(s![.., ..30]).to_owned()),
        plain(of_normalized / 2f32.ln()),
        plain(normalized(intensities()).mapv(f32::ln_1p)),
    ] {
        for path in [prepared(&path, json!({})), path] {
            for settings in [json!({"log1p": true}), json!({"normalize_total": 10})] {
                fails(
                    GrnDataset::open(&path, config(settings)),
                    "X: the values are logarithms already",
                );
            }
            open(&path, json!({}));
            open(&path, json!({"log1p": true, "logarithms": false}));
        }
    }
}

#[test]
fn counts_are_logged_whatever_a_stale_note_says() {
    for (_dir, path) in [
        noted(counts()),
        noted(normalized(counts())),
        plain(normalized(counts())),
        plain(intensities()),
        plain(normalized(intensities()) / 1e4),
    ] {
        open(&path, json!({"log1p": true}));
    }
}

#[test]
fn scaled_counts_are_not_taken_for_logarithms() {
    let (_dir, path) = plain(normalized(counts()) / 1e3);
    let opened = GrnDataset::open(&path, config(json!({"highly_variable": 5})));
    fails(opened, "needs logarithms, but the values are counts");
    open(&path, json!({"highly_variable": 5, "log1p": true}));
}

#[test]
fn counts_are_not_joined_with_logarithms() {
    let (dir, of_counts) = plain(counts());
    for (_dir, of_logarithms) in [noted(intensities()), plain(counts().mapv(f32::ln_1p))] {
        let both = [&of_counts, &of_logarithms];
        let message = "its values are natural logarithms, but those of";
        fails(GrnDataset::open_all(&both, config(json!({}))), message);
        let data = AnnData::open_all(&both).unwrap();
        fails(prepare(&data, dir.path().join("store"), &config(json!({})), |_, _| {}), message);
        GrnDataset::open_all(&both, config(json!({"logarithms": true}))).unwrap();
    }
    let (_dir, stale) = noted(counts());
    GrnDataset::open_all(&[&of_counts, &stale], config(json!({"log1p": true}))).unwrap();
    let (_dir, with_note) = noted(counts().mapv(f32::ln_1p));
    let (_dir, without_note) = plain(counts().mapv(f32::ln_1p));
    GrnDataset::open_all(&[&with_note, &without_note], config(json!({}))).unwrap();
}
