//! Caches, reports and unfinished stores that are stopped at many points, or out of room.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Instant;

use crate::writers::with_inputs;
use crate::{Folder, Outcome};

/// What a reader would take for data.
pub fn visible(folder: &Folder, name: &str) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = tallow_files::walk(&folder.path(name), |_| true).unwrap();
    files.into_iter().map(|path| (path.clone(), std::fs::read(path).unwrap())).collect()
}

/// A write past this many blocks of a file kills the process, or else fails as on a full disk.
pub fn cut_short(folder: &Folder, line: &str, blocks: u32, is_killed: bool) -> Outcome {
    let signal = if is_killed { "" } else { "trap '' XFSZ;" };
    folder.run_under(&format!("{signal} ulimit -c 0; ulimit -f {blocks}"), line)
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

#[test]
fn an_unfinished_scene_store_that_is_damaged_is_not_continued() {
    let folder = Folder::new();
    for scene in 0..4 {
        crate::scenes::write_scene(&folder, &format!("all/{scene}"), 3);
    }
    let line = "scenes prepare all --out store --size 32x32 --threads 1";
    folder.json(line);
    let expected = visible(&folder, "store");
    for name in ["index", "cameras", "part-00000"] {
        assert_ne!(cut_short(&folder, line, 40, true).status, 0);
        let name = format!("store.partial/{name}");
        let mut bytes = std::fs::read(folder.path(&name)).unwrap();
        bytes[10] ^= 1;
        folder.write(&name, bytes);
        folder.fails(line, 0, "not as it was written");
        assert!(visible(&folder, "store") == expected, "{name}");
    }
}

#[test]
fn a_report_replaces_no_other_tool_s() {
    for name in ["report.json", "junit.xml", "report.html"] {
        let folder = Folder::new();
        folder.write(&format!("out/{name}"), "<testsuites name=\"pytest\">");
        let before = visible(&folder, "out");
        folder.fails("check metrics --out out", 1, name);
        assert!(visible(&folder, "out") == before);
    }
}
