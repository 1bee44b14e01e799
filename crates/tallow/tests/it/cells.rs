use hdf5_pure::FileBuilder;
use serde_json::json;

use crate::Folder;
use crate::check::{failed, outcome};

/// A control and two cells of one condition. Each has 1 + its row of one gene in seven.
pub fn write_screen(folder: &Folder, cells: [&str; 3], genes: usize) {
    let mut file = FileBuilder::new();
    let names = Vec::from_iter((0..genes).map(|gene| format!("g{gene}")));
    let values = Vec::from_iter(
        (0..3 * genes)
            .map(|at| if (at % genes).is_multiple_of(7) { 1 + (at / genes) as u8 } else { 0 }),
    );
    file.create_dataset("X").with_u8_data(&values).with_shape(&[3, genes as u64]);
    let mut obs = file.create_group("obs");
    let mut var = file.create_group("var");
    obs.create_dataset("_index").with_vlen_strings(&cells);
    obs.create_dataset("condition").with_vlen_strings(&["ctrl", "A+ctrl", "A"]);
    var.create_dataset("_index")
        .with_strings(&Vec::from_iter(names.iter().map(String::as_str)))
        .unwrap();
    file.add_group(obs.finish());
    file.add_group(var.finish());
    file.write(folder.path("screen.h5ad")).unwrap();
}

/// Three cells of two genes. In cell c, both genes give c to gene 0.
pub fn write_attention(folder: &Folder) {
    for (name, data) in [("values", [0, 0, 1, 1, 2, 2]), ("indices", [0; 6])] {
        let header =
            b"\x93NUMPY\x01\0\x3c\0{'descr': '|u1', 'fortran_order': False, 'shape': (3, 2, 1)}";
        folder.write(&format!("attention/{name}.npy"), [&header[..], &data].concat());
    }
    folder.write("attention/cells.txt", "a\nb\nc\n");
}

#[test]
fn imports_a_cache_and_prints_its_statistics_in_batches() {
    let folder = Folder::new();
    write_screen(&folder, ["a", "b", "c"], 2);
    write_attention(&folder);
    let expected = json!({
        "cells": 3, "genes": 2, "nonzero": 3, "sum": 6.0, "conditions": {"A": 1, "A+ctrl": 1, "ctrl": 1},
        "is_counts": true, "layout": "dense", "layers": [], "obsm": [],
        "columns": {"condition": {"labels": 3, "commonest": [["A", 1], ["A+ctrl", 1], ["ctrl", 1]]}},
        "groups": [{"labels": [], "controls": 1, "perturbed": 2}],
    });
    assert_eq!(folder.json("cells info screen.h5ad"), [expected]);
    let info = folder.json("delta import attention --out cache");
    assert_eq!(
        [&info[0]["cells"], &info[0]["top_k"], &info[0]["bytes"]],
        [3, 1, folder.path("cache").metadata().unwrap().len()]
    );
    assert_eq!(
        [folder.json("delta info cache"), folder.json("delta verify cache")],
        [&info[..]; 2]
    );
    let stats = &folder.json("delta stats cache --source a --target c --genes 1,0")[0]["z_stats"];
    assert_eq!([&stats[0][0], &stats[0][2], &stats[1][3]], [1.0, 2.0, 0.0]);

    let batch = &folder.json("cells batches screen.h5ad --delta cache --batch-size 1 --limit 1")[0];
    let target = if batch["tgt_cell_id"][0] == "b" { 1.0 } else { 2.0 };
    assert_eq!(
        [&batch["tgt_cell_data"], &batch["condition_id"]],
        [&json!([[target + 1.0, 0.0]]), &json!([[0, 1]])]
    );
    assert_eq!(batch["z_stats"][0][1][2], target);
    folder.fails("cells info screen.h5ad --condition guide", 1, "there are \"condition\"");
    folder.fails("delta import attention --out screen.h5ad", 1, "found an HDF5 file");

    folder.json("check cells --cells screen.h5ad --delta cache --steps 40");
    let mut bytes = std::fs::read(folder.path("cache")).unwrap();
    bytes[22] ^= 1;
    folder.write("cache", bytes);
    folder.fails("delta verify cache", 1, "cell \"b\"");
    assert!(
        outcome(
            &failed(&folder, "check cells --cells screen.h5ad --delta cache"),
            "cells",
            "screen"
        )
        .1
        .contains("damaged")
    );
}

#[test]
fn the_check_passes_on_one_condition_repeated_names_and_thirty_thousand_genes() {
    let folder = Folder::new();
    write_screen(&folder, ["a", "b", "a"], 30_000);
    let report = &folder.json("check cells --cells screen.h5ad --steps 30")[0];
    assert!(
        outcome(report, "cells", "cache").1.contains("own small gene encoder: 2 cells, 256 genes")
    );
}

#[test]
fn each_split_has_its_flag() {
    let folder = Folder::new();
    write_screen(&folder, ["a", "b", "c"], 2);
    folder.write("test.toml", "[cells]\ntest = ['A']");
    folder.write("val.toml", "[cells]\nhold_out = ['A']");
    for flags in ["test.toml --split test", "val.toml --split val", "val.toml --evaluation"] {
        let batches = folder.json(&format!("cells batches screen.h5ad --config {flags}"));
        assert_eq!(batches[0]["tgt_cell_id"], json!(["b", "c"]), "{flags}");
    }
    folder.fails("cells batches screen.h5ad --split test", 1, "test must name");
    folder.fails("cells batches screen.h5ad --split test --unpaired", 2, "--split train");
}

#[test]
fn a_cell_line_is_matched_with_a_note_unless_no_match_is_given() {
    let folder = Folder::new();
    let mut file = FileBuilder::new();
    file.create_dataset("X").with_u8_data(&[1; 8]).with_shape(&[4, 2]);
    let mut obs = file.create_group("obs");
    obs.create_dataset("_index").with_vlen_strings(&["x0", "y0", "x1", "y1"]);
    obs.create_dataset("condition").with_vlen_strings(&["ctrl", "ctrl", "A", "A"]);
    obs.create_dataset("cell_line").with_vlen_strings(&["x", "y", "x", "y"]);
    file.add_group(obs.finish());
    let mut var = file.create_group("var");
    var.create_dataset("_index").with_vlen_strings(&["F", "G"]);
    file.add_group(var.finish());
    file.write(folder.path("screen.h5ad")).unwrap();

    let line = "cells batches screen.h5ad --genes all --limit 1";
    let agree = |flags: &str| {
        let batch = &folder.json(&format!("{line} {flags}"))[0];
        let line_of = |side: &str, row: usize| batch[side][row].as_str().unwrap().starts_with('x');
        (0..32).all(|row| line_of("src_cell_id", row) == line_of("tgt_cell_id", row))
    };
    assert!(agree("") && !agree("--no-match"));
    folder.fails(line, 0, "with its target's \"cell_line\"");
    assert_eq!(folder.json("cells info screen.h5ad")[0]["groups"][1]["labels"], json!(["y"]));
}

/// Dense, with 2¹⁵ genes of which all are 1: 2 MB as a file, and 512 MiB as sparse rows.
fn write_large_screen(folder: &Folder) {
    const CELLS: usize = 2048;
    const GENES: usize = 1 << 15;
    let mut file = FileBuilder::new();
    let matrix = file.create_dataset("X").with_u8_data(&vec![1; CELLS * GENES]);
    matrix
        .with_shape(&[CELLS as u64, GENES as u64])
        .with_chunks(&[1, GENES as u64])
        .with_deflate(1);
    for (name, rows) in [("obs", CELLS), ("var", GENES)] {
        let mut frame = file.create_group(name);
        frame.create_dataset("_index").with_i32_data(&Vec::from_iter(0..rows as i32));
        frame
            .create_dataset("condition")
            .with_i32_data(&Vec::from_iter((0..rows as i32).map(|row| row % 2)));
        file.add_group(frame.finish());
    }
    file.write(folder.path("screen.h5ad")).unwrap();
}

#[test]
fn a_screen_larger_than_memory_is_prepared_and_gives_the_same_batches() {
    let folder = Folder::new();
    write_large_screen(&folder);
    let run = |line: &str| {
        let outcome = folder.run_under(
            "ulimit -d 196608; export RAYON_NUM_THREADS=2",
            &format!("cells {line} --json"),
        );
        assert_eq!(outcome.status, 0, "{line}: {}", outcome.stderr);
        outcome.json()
    };
    assert_eq!(run("prepare screen.h5ad --out screen.store")[0]["cells"], 2048);
    let batches = |path| {
        run(&format!(
            "batches {path} --control 0 --normalize-total 65536 --genes 3 --limit 2 --threads 2"
        ))
    };
    let from_store = batches("screen.store");
    assert_eq!(from_store[1]["tgt_cell_data"][31], json!([2.0, 2.0, 2.0]));
    assert_eq!(from_store, batches("screen.h5ad"));
}

#[test]
fn the_check_takes_several_files_zarr_a_store_and_preprocessing() {
    let folder = Folder::new();
    write_screen(&folder, ["a", "b", "c"], 30);
    std::fs::rename(folder.path("screen.h5ad"), folder.path("first.h5ad")).unwrap();
    write_screen(&folder, ["d", "e", "f"], 20);
    folder.json("cells prepare first.h5ad screen.h5ad --out store");
    let zarr = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/screens/3.zarr");
    std::os::unix::fs::symlink(zarr, folder.path("zarr")).unwrap();
    for (cells, expected) in [
        (
            "first.h5ad --cells screen.h5ad",
            "6 cells × 20 genes, on disk; 1 condition to train on and 0 held out; 8 pairs",
        ),
        ("store", "no plain reader"),
        ("zarr", "24 cells"),
    ] {
        let variable = if cells == "zarr" { "highly_variable = 3" } else { "" };
        folder.write(
            "job.toml",
            format!("[cells]\nmemory = 0\nlog1p = true\nobs = ['condition']\n{variable}"),
        );
        let report = &folder
            .run(&format!("check cells --cells {cells} --config job.toml --steps 2 --json"))
            .json()[0];
        assert!(outcome(report, "cells", "screen").1.contains(expected), "{report}");
        assert_eq!(outcome(report, "cells", "statistics").0, "passed", "{report}");
    }
}
