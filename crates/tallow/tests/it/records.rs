use std::fs;
use std::io::Read;
use std::process::Stdio;

use serde_json::json;
use tallow_tfrecord::Compression;

use crate::Folder;

#[test]
fn describes_prints_and_converts_a_file() {
    let folder = Folder::new();
    folder.write_shard("a", Compression::Zlib, [vec![1, -2], vec![3]]);
    assert_eq!(
        folder.json("records convert a --out b.gz"),
        [json!({"records": 2, "skipped_bytes": 0})]
    );
    let info = folder.json("records info a b.gz");
    assert_eq!([&info[0]["compression"], &info[1]["compression"]], ["zlib", "gzip"]);
    assert_eq!(info[1]["features"], json!({"input_ids": "int64"}));
    assert_eq!(folder.json("records cat b.gz --limit 1"), [json!({"input_ids": [1, -2]})]);
    folder.fails("records convert a --out ./a", 2, "would replace the input a");
    folder.fails("records verify a --max-record-bytes 5", 1, "1 file(s)");
}

#[test]
fn damage_fails_verify_and_convert_unless_salvaged() {
    let folder = Folder::new();
    folder.write_shard("good", Compression::None, [vec![1], vec![2], vec![3]]);
    let mut bytes = fs::read(folder.path("good")).unwrap();
    bytes[38 + 15] ^= 1;
    folder.write("bad", bytes);

    let verified = folder.run("records verify bad good --json");
    let error = "bad, record 1 at byte 38: data checksum mismatch";
    let expected = [
        json!({"path": "bad", "records": 1, "ok": false, "error": error}),
        json!({"path": "good", "records": 3, "ok": true, "error": null}),
    ];
    assert_eq!((verified.status, verified.json()), (1, expected.into()));
    folder.fails("records convert bad --out new", 1, error);
    assert!(!folder.path("new").exists());
    assert_eq!(
        folder.json("records convert bad --out new --salvage"),
        [json!({"records": 2, "skipped_bytes": 38})]
    );
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let folder = Folder::new();
    folder.write_shard("a", Compression::None, vec![vec![7; 100]; 3000]);
    let mut command = folder.command("records cat a --json");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &[][..]));
}
