//! How many bytes are read, by the kernel's own count.
#![cfg(target_os = "linux")]

use std::collections::HashSet;

use tallow_loader::Rng;
use tallow_tfrecord::Compression;

use crate::{Folder, Outcome};

const BATCHES: &str = "go batches go --split train --batch-size 4 --keep-remainder --json";

/// Gives the folder, and the bytes of its shards.
fn shards(count: u64, records: u64, compression: Compression) -> (Folder, f64) {
    let folder = Folder::new();
    let mut rng = Rng::new(&[]);
    let mut bytes = 0;
    for name in (0..count).map(|shard| format!("go/train/{shard}.tfrecord")) {
        let mut record = |_| (0..400).map(|_| i64::from(rng.next_u64() as u32)).collect();
        folder.write_shard(&name, compression, (0..records).map(&mut record));
        bytes += folder.path(&name).metadata().unwrap().len();
    }
    (folder, bytes as f64)
}

/// Runs the lines at once. A shell's count includes those of the children that it has waited for.
fn counted(folder: &Folder, lines: &[String]) -> (Outcome, f64) {
    let started = String::from_iter(lines.iter().map(|line| format!("\"$0\" {line} & ")));
    let outcome = folder.run_under(&format!("{started} wait; cat /proc/$$/io >io; exit 0"), "");
    assert!(!outcome.stderr.contains("error"), "{}", outcome.stderr);
    let io = std::fs::read_to_string(folder.path("io")).unwrap();
    (outcome, io.lines().next().unwrap().strip_prefix("rchar: ").unwrap().parse().unwrap())
}

fn records(outcome: &Outcome) -> Vec<u64> {
    let numbers = |batch: serde_json::Value| {
        serde_json::from_value::<Vec<u64>>(batch["records"].clone()).unwrap()
    };
    outcome.json().into_iter().flat_map(numbers).collect()
}

#[test]
fn in_the_block_order_each_of_8_ranks_reads_about_its_share() {
    let (folder, bytes) = shards(8, 512, Compression::None);
    folder.json("records index go");
    folder.write("job.toml", "[go]\nwindow_bytes = 4e6");
    let mut seen = HashSet::new();
    for rank in 0..8 {
        let line =
            format!("{BATCHES} --order blocks --config job.toml --rank {rank} --world-size 8");
        let (outcome, read) = counted(&folder, &[line]);
        assert!((1.0..1.3).contains(&(read / (bytes / 8.0))), "rank {rank} read {read} of {bytes}");
        assert_eq!(outcome.stderr, "");
        assert!(records(&outcome).into_iter().all(|record| seen.insert(record)));
    }
    assert_eq!(seen.len(), 4096);
}

#[test]
fn a_cursor_in_the_block_order_goes_from_8_ranks_to_3() {
    let (folder, _) = shards(5, 131, Compression::Gzip);
    let run = |rank, ranks, flags| {
        folder.run(&format!("{BATCHES} --order blocks --rank {rank} --world-size {ranks} {flags}"))
    };
    let before = (0..8).map(|rank| run(rank, 8, "--limit 7 --save-cursor cursor"));
    let after = (0..3).map(|rank| run(rank, 3, "--cursor cursor"));
    let after = after.inspect(|outcome| assert!(outcome.stderr.contains("3 ranks do not divide")));
    let mut seen: Vec<_> = before.chain(after).flat_map(|outcome| records(&outcome)).collect();
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter(0..655));
    folder.fails(&format!("{BATCHES} --cursor cursor"), 1, "another seed or order");
}

#[test]
fn the_sequential_order_inflates_once_with_any_window_and_warns_on_several_ranks() {
    let (folder, bytes) = shards(3, 400, Compression::Gzip);
    folder.json("records index go");
    folder.write("job.toml", "[go]\nshuffle_buffer = 6\nthreads = 4");
    let (outcome, read) =
        counted(&folder, &[format!("{BATCHES} --config job.toml --world-size 2")]);
    assert!(read < 1.6 * bytes, "{read} of {bytes}");
    assert!(outcome.stderr.contains("each of the 2 ranks reads all of it"), "{}", outcome.stderr);
}

#[test]
fn ranks_build_one_index_once_and_it_outlives_a_copy_and_a_new_shard() {
    let (folder, bytes) = shards(20, 200, Compression::None);
    let first_batch =
        |rank| format!("{BATCHES} --limit 1 --threads 1 --rank {rank} --world-size 8 >/dev/null");
    let (_, read) = counted(&folder, &Vec::from_iter((0..8).map(first_batch)));
    assert!((1.0..1.4).contains(&(read / bytes)), "{read} of {bytes}");
    assert_eq!(std::fs::read_dir(folder.path("cache/index")).unwrap().count(), 1);

    folder.run_under("mv go old && cp -r old go && chmod 600 go/train/* && exit 0", "");
    assert!(counted(&folder, &[first_batch(0)]).1 < 0.1 * bytes);
    folder.write_shard("go/train/new.tfrecord", Compression::None, [vec![1; 400]]);
    assert!(counted(&folder, &[first_batch(0)]).1 < 0.1 * bytes);
}

#[test]
fn a_shipped_index_needs_no_cache_and_a_stale_one_is_named() {
    let (folder, bytes) = shards(4, 500, Compression::None);
    let written = &folder.json("records index go")[0];
    assert_eq!([&written["shards"], &written["records"]], [4, 2000]);
    folder.run_under("mv go old && cp -r old go && exit 0", "");
    assert!(counted(&folder, &[format!("{BATCHES} --limit 1 --threads 1")]).1 < 0.1 * bytes);
    assert!(!folder.path("cache").exists());

    folder.write_shard("go/train/2.tfrecord", Compression::None, [vec![1; 400]]);
    folder.fails(
        &format!("{BATCHES} --limit 1"),
        0,
        "does not match 1 of 4 shards, such as go/train/2.tfrecord",
    );
    folder.write("go/tallow.index", "notes");
    folder.fails("records index go", 1, "or a record index to replace");
    folder.fails("records index cache", 1, "no file named like");
}
