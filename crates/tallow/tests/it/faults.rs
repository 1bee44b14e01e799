//! Each writer, stopped at many points, out of room, and raced by a second one.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Instant;

use tallow_tfrecord::Compression;

use crate::{Folder, Outcome};

/// What is written first and what then replaces it, into `out`.
const WRITERS: [[&str; 2]; 6] = [
    [
        "scenes prepare scene --out out/store --size 4x4",
        "scenes prepare scene --out out/store --size 20x20",
    ],
    [
        "cells prepare screen.h5ad --out out/store",
        "cells prepare screen.h5ad --out out/store --condition _index",
    ],
    ["go pack games.sgf --out out --seq-len 900", "go pack games.sgf --out out --seq-len 3000"],
    [
        "records convert go/train/a.tfrecord --out out/shard --compression gzip",
        "records convert go/train/a.tfrecord --out out/shard --compression none",
    ],
    ["delta import attention --out out/cache", "delta import attention --out out/cache --f32"],
    [
        "go batches go --split train --batch-size 1 --limit 1 --save-cursor out/cursor",
        "go batches go --split train --batch-size 1 --limit 2 --save-cursor out/cursor",
    ],
];

fn with_inputs() -> Folder {
    let folder = Folder::new();
    folder
        .write("games.sgf", String::from_iter(('a'..='s').map(|x| format!("(;B[{x}a];W[b{x}])"))));
    folder.write_shard("go/train/a.tfrecord", Compression::None, (0..200).map(|n| vec![n; 3]));
    crate::cells::write_screen(&folder, ["a", "b", "c"], 300);
    crate::scenes::write_scene(&folder, "scene", 3);
    crate::cells::write_attention(&folder);
    folder.write("attention/cells.txt", ["a", "b", "c"].map(|name| name.repeat(900)).join("\n"));
    folder
}

/// What a reader would take for data.
fn visible(folder: &Folder, name: &str) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = tallow_files::walk(&folder.path(name), |_| true).unwrap();
    files.into_iter().map(|path| (path.clone(), std::fs::read(path).unwrap())).collect()
}

/// A write past this many blocks of a file kills the process, or else fails as on a full disk.
fn cut_short(folder: &Folder, line: &str, blocks: u32, is_killed: bool) -> Outcome {
    let signal = if is_killed { "" } else { "trap '' XFSZ;" };
    folder.run_under(&format!("{signal} ulimit -c 0; ulimit -f {blocks}"), line)
}

#[test]
fn a_kill_or_a_full_disk_at_any_block_leaves_the_old_data() {
    for [old, new] in WRITERS {
        for is_killed in [true, false] {
            let folder = with_inputs();
            folder.json(old);
            let before = visible(&folder, "out");
            let mut blocks = 0;
            while let outcome = cut_short(&folder, new, blocks, is_killed)
                && outcome.status != 0
            {
                assert!(visible(&folder, "out") == before, "{new}, at block {blocks}");
                assert!(
                    is_killed || (outcome.status == 1 && outcome.stderr.contains("out/")),
                    "{}",
                    outcome.stderr
                );
                blocks += 1;
            }
            let after = visible(&folder, "out");
            folder.json(new);
            assert!(blocks > 0 && after != before && after == visible(&folder, "out"), "{new}");
        }
    }
}

#[test]
fn of_two_writers_at_once_one_result_stands_whole() {
    for lines in WRITERS {
        let folder = with_inputs();
        let results = lines.map(|line| (folder.json(line), visible(&folder, "out")).1);
        for _ in 0..10 {
            let racers = lines.map(|line| {
                folder.command(line).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
            });
            let outputs = racers.map(|racer| racer.wait_with_output().unwrap());
            for output in outputs.iter().filter(|output| !output.status.success()) {
                assert!(String::from_utf8_lossy(&output.stderr).contains("another"), "{output:?}");
            }
            assert!(
                outputs.iter().any(|output| output.status.success())
                    && results.contains(&visible(&folder, "out"))
            );
        }
    }
}

#[test]
fn an_index_that_cannot_be_finished_changes_no_batch() {
    let line = "go batches go --split train --json";
    let expected = with_inputs().json("go batches go --split train");
    for blocks in 0..4 {
        let folder = with_inputs();
        assert_ne!(cut_short(&folder, line, blocks, true).status, 0);
        assert_eq!(cut_short(&folder, line, blocks, false).json(), expected);
        assert!(visible(&folder, "cache").is_empty());
        assert_eq!(folder.run(line).json(), expected);
    }
}

#[test]
fn reports_and_journals_that_are_cut_short_never_pass_for_whole() {
    let folder = Folder::new();
    let line = "check metrics --out out";
    folder.json(line);
    for (blocks, is_killed) in (0..5).flat_map(|blocks| [(blocks, true), (blocks, false)]) {
        assert_ne!(cut_short(&folder, line, blocks, is_killed).status, 0);
        let files = Vec::from_iter(visible(&folder, "out").into_values());
        let ends = [&b"</testsuites>\n"[..], b"</html>\n", b"}\n"];
        assert!(files.len() == 3 && files.iter().zip(ends).all(|(file, end)| file.ends_with(end)));
    }
    assert!(folder.json("runs list").iter().any(|run| run["status"] == "finished"));
}

#[test]
fn no_command_writes_over_its_input() {
    let folder = with_inputs();
    std::os::unix::fs::symlink("go/train/a.tfrecord", folder.path("link")).unwrap();
    folder.write("job.toml", "[go]");
    let before =
        visible(&folder, "go").into_iter().chain(visible(&folder, "attention")).collect::<Vec<_>>();
    for line in [
        "records convert go/train/a.tfrecord --out link",
        "delta import attention --out attention/cells.txt",
        "go pack games.sgf --out go",
        "cells prepare screen.h5ad --out attention",
        "scenes prepare scene --out attention --size 4x4",
        "go batches go --split train --save-cursor link",
        "go batches go --split train --config job.toml --save-cursor job.toml",
    ] {
        assert_ne!(folder.run(line).status, 0, "{line}");
    }
    assert!(visible(&folder, "go").into_iter().chain(visible(&folder, "attention")).eq(before));
}

#[test]
fn preparing_scenes_killed_at_any_moment_ends_with_the_same_store() {
    let folder = Folder::new();
    (0..40).for_each(|scene| crate::scenes::write_scene(&folder, &format!("all/{scene}"), 3));
    let line = "scenes prepare all --out store --size 32x32 --threads 1";
    let start = Instant::now();
    folder.json(line);
    let whole_run = start.elapsed();
    let expected = visible(&folder, "store");
    for moment in 0..24 {
        // Every other run has a store to replace, and two in three go on from the kill before.
        if moment % 2 == 0 {
            std::fs::remove_dir_all(folder.path("store")).ok();
        }
        let mut child =
            folder.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(whole_run * (moment * 7 % 24) / 24);
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(!folder.path("store").exists() || visible(&folder, "store") == expected);
        if moment % 3 == 2 {
            folder.json(line);
            assert!(
                visible(&folder, "store") == expected && !folder.path("store.partial").exists()
            );
        }
    }
}
