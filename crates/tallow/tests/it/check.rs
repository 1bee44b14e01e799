use serde_json::Value;
use tallow_tfrecord::Compression;

use crate::Folder;

/// One check's status and detail.
pub fn outcome<'a>(report: &'a Value, suite: &str, name: &str) -> (&'a str, &'a str) {
    let mut checks = report["checks"].as_array().unwrap().iter();
    let check = checks.find(|check| check["suite"] == suite && check["name"] == name).unwrap();
    (check["status"].as_str().unwrap(), check["detail"].as_str().unwrap())
}

/// The report of a check that must fail.
pub fn failed(folder: &Folder, line: &str) -> Value {
    let outcome = folder.run(&format!("{line} --json"));
    let report = outcome.json().remove(0);
    assert_eq!((outcome.status, &report["passed"]), (1, &Value::Bool(false)));
    report
}

#[test]
fn sound_shards_pass_however_small_or_large_their_ids() {
    let one_tiny_record = vec![vec![5, 5]];
    let huge_ids =
        (0..5).map(|row| (0..9).map(|at| 4_000_000_000 + row * 31 + at * 7).collect()).collect();
    for records in [one_tiny_record, huge_ids] {
        let folder = Folder::new();
        folder.write_shard("go/train/a.tfrecord", Compression::Gzip, records);
        let report = &folder.json("check go --go go --steps 30")[0];
        assert!(outcome(report, "go", "shards").1.contains("batch size fitted"));
        assert_eq!(outcome(report, "go", "learning").0, "passed");
    }
}

#[test]
fn a_bad_record_in_any_split_fails_and_skips_what_depends_on_it() {
    let folder = Folder::new();
    folder.write_shard("go/train/a.tfrecord", Compression::None, [vec![1, 2, 3]]);
    folder.write_shard("go/test/a.tfrecord", Compression::None, [vec![1, 2, 3], vec![1, 2]]);
    let report = failed(&folder, "check go --go go");
    assert!(outcome(&report, "go", "shards").1.starts_with("go/test/a.tfrecord, record 1"));
    assert_eq!(outcome(&report, "go", "learning"), ("skipped", "go shards failed"));

    folder.write("job.toml", "[go]\npad = true");
    folder.json("check go --go go --config job.toml --steps 30");
}

#[test]
fn too_little_training_fails() {
    let report = failed(&Folder::new(), "check go --steps 2");
    assert_eq!(outcome(&report, "go", "training").0, "passed");
    assert_eq!(outcome(&report, "go", "learning").0, "failed");
}

#[test]
fn cuda_never_falls_back_to_the_cpu() {
    let report = failed(&Folder::new(), "check --device cuda:99");
    assert!(outcome(&report, "device", "open").1.contains("CUDA"));
    assert_eq!(
        (&report["device"], outcome(&report, "go", "training").0),
        (&"none".into(), "skipped")
    );
}
