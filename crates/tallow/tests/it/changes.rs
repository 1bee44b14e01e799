//! An input that changes while it is read is an error that names it, before any wrong batch.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;
use std::process::Stdio;

use crate::Folder;

/// A command that prints far more than a pipe holds, and the file of its input to change.
const READERS: [(&str, &str); 7] = [
    ("tokens batches web --dtype u16 --seq-len 64 --batch-size 4", "web/0.bin"),
    (
        "tokens batches web --dtype u16 --seq-len 64 --batch-size 4 --config unmapped.toml",
        "web/0.bin",
    ),
    ("tokens batches web --dtype u16 --seq-len 64 --batch-size 4", "web/0.bin.loss"),
    ("cells batches screen.h5ad --batch-size 1 --config job.toml --memory 0", "screen.h5ad"),
    (
        "cells batches cells.store --batch-size 1 --config job.toml --memory 0",
        "cells.store/X/data/c.0",
    ),
    (
        "cells batches screen.h5ad --batch-size 1 --config job.toml --delta cache.delta",
        "cache.delta",
    ),
    (
        "scenes batches scenes.store --bucket 4x4:1+1:1 --samples-per-scene 600",
        "scenes.store/part-00000",
    ),
];

fn with_inputs() -> Folder {
    let folder = Folder::new();
    folder.write_ids("web/0.bin", (0..60_000).map(|id| 100 + id % 9973));
    folder.write("web/0.bin.loss", [1; 60_000]);
    folder.write("unmapped.toml", "[tokens]\nmap_bytes = 0");
    folder.write("job.toml", "[cells]\nbatches_per_condition = 2000");
    crate::cells::write_screen(&folder, ["a", "b", "c"], 2);
    crate::cells::write_attention(&folder);
    crate::scenes::write_scene(&folder, "scene", 3);
    folder.json("cells prepare screen.h5ad --out cells.store");
    folder.json("delta import attention --out cache.delta");
    folder.json("scenes prepare scene --out scenes.store --size 4x4");
    folder
}

/// Calls `change` once the first batch has been printed. Gives the status, the batches and the errors.
fn interrupted(
    folder: &Folder,
    shell: &str,
    line: &str,
    change: impl FnOnce(),
) -> (Option<i32>, String, String) {
    let mut command = folder.command_under(shell, &format!("{line} --json --threads 1"));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdout = BufReader::new(child.stdout.take().unwrap());
    let mut batches = String::new();
    stdout.read_line(&mut batches).unwrap();
    change();
    stdout.read_to_string(&mut batches).unwrap();
    let output = child.wait_with_output().unwrap();
    (output.status.code(), batches, String::from_utf8(output.stderr).unwrap())
}

fn writable(path: &Path) -> File {
    File::options().write(true).open(path).unwrap()
}

fn cut(path: &Path) {
    writable(path).set_len(0).unwrap();
}

fn rewrite(path: &Path) {
    let other = Vec::from_iter(fs::read(path).unwrap().into_iter().map(|byte| byte ^ 1));
    writable(path).write_all_at(&other, 0).unwrap();
}

fn replace(path: &Path) {
    let other = Vec::from_iter(fs::read(path).unwrap().into_iter().map(|byte| byte ^ 1));
    tallow_files::write_atomically(path, &other).unwrap();
}

fn chmod(path: &Path) {
    fs::set_permissions(path, fs::Permissions::from_mode(0o640)).unwrap();
}

#[test]
fn a_cut_or_a_rewrite_is_an_error_and_a_rename_or_a_chmod_is_no_change() {
    type Change = fn(&Path);
    let changes: [(Change, bool); 4] =
        [(cut, true), (rewrite, true), (replace, false), (chmod, false)];
    let folder = with_inputs();
    for (line, name) in READERS {
        let path = folder.path(name);
        let sound = fs::read(&path).unwrap();
        let (status, expected, errors) = interrupted(&folder, "true", line, || {});
        assert_eq!(status, Some(0), "{line}: {errors}");
        for (change, is_error) in changes {
            let (status, batches, errors) = interrupted(&folder, "true", line, || change(&path));
            assert!(expected.starts_with(&batches), "{line} gave a wrong batch of {name}");
            assert_eq!(status, Some(is_error.into()), "{line}: {errors}");
            assert!(!is_error || errors.contains(name), "{line}: {errors}");
            folder.write(name, &sound);
        }
    }
}

#[test]
fn a_file_that_is_not_held_open_is_never_taken_for_its_replacement() {
    let folder = Folder::new();
    let names = Vec::from_iter((0..100).map(|file| format!("web/{file}.bin")));
    folder.write("unmapped.toml", "[tokens]\nmap_bytes = 0");
    for (config, expected_status) in [("", 0), ("--config unmapped.toml", 1)] {
        for name in &names {
            folder.write_ids(name, 100..1100);
        }
        let line = format!("tokens batches web --dtype u16 --seq-len 64 --batch-size 4 {config}");
        let (_, expected, _) = interrupted(&folder, "true", &line, || {});
        let replace_all = || names.iter().for_each(|name| replace(&folder.path(name)));
        let (status, batches, errors) = interrupted(&folder, "ulimit -n 64", &line, replace_all);
        assert!(expected.starts_with(&batches));
        assert_eq!(status, Some(expected_status), "{errors}");
    }
}

#[test]
fn a_file_larger_than_the_address_space_and_a_thousand_screens_are_read() {
    let folder = Folder::new();
    folder.write_ids("train.bin", 100..1100);
    writable(&folder.path("train.bin")).set_len(6 << 30).unwrap();
    let line = "tokens batches train.bin --dtype u16 --limit 3 --threads 2 --json";
    for limit in ["ulimit -v 2000000", "ulimit -v 6500000"] {
        assert_eq!(folder.run_under(limit, line).json().len(), 3);
    }

    fs::create_dir(folder.path("screens")).unwrap();
    for file in 0..1000 {
        let cells = ["a", "b", "c"].map(|cell| format!("{cell}{file}"));
        crate::cells::write_screen(&folder, cells.each_ref().map(String::as_str), 2);
        fs::rename(folder.path("screen.h5ad"), folder.path(&format!("screens/{file}.h5ad")))
            .unwrap();
    }
    let outcome =
        folder.run_under("ulimit -n 256", "cells batches screens --memory 0 --limit 2 --json");
    assert_eq!(outcome.json().len(), 2, "{}", outcome.stderr);
}

#[test]
fn a_scene_store_that_loses_its_end_gives_no_stand_ins() {
    let folder = Folder::new();
    for scene in 0..20 {
        crate::scenes::write_scene(&folder, &format!("all/{scene:02}"), 3);
    }
    folder.json("scenes prepare all --out store --size 4x4");
    let line = "scenes batches store --bucket 4x4:1+1:1 --samples-per-scene 30";
    let (_, expected, _) = interrupted(&folder, "true", line, || {});
    let part = writable(&folder.path("store/part-00000"));
    // Only the last scene loses its images, so the others could stand in for it.
    let cut_end = || part.set_len(part.metadata().unwrap().len() * 19 / 20).unwrap();
    let (status, batches, errors) = interrupted(&folder, "true", line, cut_end);
    assert!(expected.starts_with(&batches), "a wrong batch, and {status:?}: {errors}");
    assert!(status == Some(1) && errors.contains("store/part-00000"), "{errors}");
}
