use serde_json::json;
use tallow_tfrecord::Compression;

use crate::Folder;

#[test]
fn packs_games_and_prints_their_batches() {
    let folder = Folder::new();
    folder.write("games/a.sgf", "(;SZ[2]AB[aa];W[bb])(;SZ[2]AB[aa];W[bb])");
    folder.write("games/b.sgf", "(;B[");
    assert_eq!(
        folder.json("go info games/a.sgf")[0],
        json!({"path": "games/a.sgf", "size": 2, "setup": 1, "moves": 1})
    );
    folder.fails("go info games", 1, "games/b.sgf, line 1");

    let packed =
        folder.run("go pack games --out go --seq-len 6 --board-size 2 --split 0/1/0 --json");
    let records = json!({"train": 0, "val": 1, "test": 0});
    assert_eq!(
        packed.json(),
        [json!({"games": 1, "duplicates": 1, "skipped": 1, "records": records,
            "skipped_by_reason": {"invalid": 1}, "left_out": 0, "continued": 0,
            "tokens": 6, "padding_tokens": 1, "padding": 1.0 / 7.0})]
    );
    assert!(packed.stderr.starts_with("warning: skipped: games/b.sgf"));
    let batch = &folder.json("go batches go --split val --keep-remainder")[0];
    assert_eq!(
        (&batch["inputs"], &batch["labels"]),
        (&json!([[1, 5, 8, 4, 11, 2]]), &json!([[5, 8, 4, 11, 2, 0]]))
    );
    assert_eq!((&batch["mask"], &batch["filler"]), (&json!([[1, 1, 1, 1, 1, 0]]), &json!(31)));
}

#[test]
fn flags_win_over_the_config_and_a_cursor_goes_on() {
    let folder = Folder::new();
    folder.write_shard("go/train/a.tfrecord", Compression::Gzip, (0..24).map(|id| vec![id, id]));
    folder.write("job.toml", "\u{feff}[go]\r\nbatch_size = 4.0\r\nseed = 1\r\n");
    let batches = |flags: &str| folder.json(&format!("go batches go --config job.toml {flags}"));
    let whole = batches("--epoch 2 --seed 5");
    assert_eq!(whole, folder.json("go batches go --epoch 2 --seed 5 --batch-size 4"));
    assert_ne!(whole, batches("--epoch 2"));
    let parts =
        [batches("--seed 5 --epoch 2 --limit 2 --save-cursor c"), batches("--seed 5 --cursor c")];
    assert_eq!(parts.concat(), whole);

    folder.fails("go batches go --batch-size 4 --cursor c", 1, "another seed");
    folder.fails(
        "go batches go --batch-size 4 --save-cursor job.toml",
        1,
        "only replaces a cursor",
    );
    folder.fails("go batches go --rank 2 --world-size 2", 2, "rank 2");
    folder.fails("go batches go --batch-size 4 --world-size 2", 0, "records convert");
    folder.write("job.toml", "[go]\nbatchsize = 4");
    folder.fails(
        "go batches go --config job.toml",
        1,
        "unknown field `batchsize`, expected one of batch_size",
    );
}

#[test]
fn reads_more_shards_than_it_may_open() {
    let folder = Folder::new();
    folder.write_shard("plain", Compression::None, [vec![1, 2], vec![3, 4]]);
    folder.write_shard("gzip", Compression::Gzip, [vec![1, 2], vec![3, 4]]);
    for (split, source) in [("train", "plain"), ("val", "gzip")] {
        std::fs::create_dir(folder.path(split)).unwrap();
        for shard in 0..2048 {
            std::os::unix::fs::symlink(
                folder.path(source),
                folder.path(&format!("{split}/{shard}.tfrecord")),
            )
            .unwrap();
        }
        let outcome =
            folder.run_under("ulimit -n 256", &format!("go batches . --json --split {split}"));
        assert_eq!((outcome.json().len(), outcome.stderr.as_str()), (128, ""));
    }
}

#[test]
fn skips_are_summed_up_and_files_that_are_left_out_are_named() {
    let folder = Folder::new();
    let long = (b'a'..=b'l').map(|letter| format!("(;B[a{0}];W[b{0}])", char::from(letter)));
    folder.write("games/a.sgf", String::from_iter(long) + "(;B[aa])");
    for name in ["b.7z", "c.sgf.part", ".DS_Store"] {
        folder.write(&format!("games/{name}"), "x");
    }
    let stderr = |flags| folder.run(&format!("go pack games --out go --seq-len 2 {flags}")).stderr;
    let brief = stderr("");
    assert!(brief.contains("2 files are left out") && brief.contains(": b.7z, c.sgf.part\n"));
    assert!(brief.contains("12 skipped: longer than a record") && brief.contains("7 more"));
    assert_eq!(stderr("--list-skipped").matches("need a seq_len").count(), 12);
    assert!(!stderr("--continue-games").contains("skipped"));

    folder.write_shard("go/train/more/a.tfrecord", Compression::None, [vec![1, 2, 3]]);
    folder.fails("go batches go --batch-size 1", 0, "--recursive, to read those): more/a.tfrecord");
}
