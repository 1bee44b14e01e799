use serde_json::Value;
use tallow_tfrecord::Compression;

use crate::{Folder, Outcome};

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
fn too_little_training_is_skipped_and_synthetic_data_raises_no_alarm() {
    let report = &Folder::new().json("check go scenes cells --steps 2 --deny-warnings")[0];
    for suite in ["go", "scenes", "cells"] {
        assert_eq!(outcome(report, suite, "training").0, "passed");
        let (status, reason) = outcome(report, suite, "learning");
        assert!(status == "skipped" && reason.contains("too few to tell"), "{reason}");
    }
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

#[test]
fn several_ranks_that_cannot_be_joined_are_an_error() {
    let outcome =
        Outcome::of(Folder::new().command("check").envs([("WORLD_SIZE", "2"), ("RANK", "1")]));
    assert!(outcome.status == 1 && outcome.stderr.contains("mpi") && outcome.stdout.is_empty());
}

#[test]
fn a_failed_suite_stops_no_other_and_every_report_is_written() {
    let folder = Folder::new();
    folder.write("<b>&|/train/a.tfrecord", "<html>");
    folder.write("summary.md", "earlier step");
    let mut command = folder.command("check go telemetry metrics --go <b>&| --out out --json");
    let run = Outcome::of(command.env("GITHUB_STEP_SUMMARY", "summary.md"));
    let read = |name| std::fs::read_to_string(folder.path(name)).unwrap();
    let report: Value = serde_json::from_str(&read("out/report.json")).unwrap();
    assert_eq!((run.status, &run.json()[0], &report["version"]), (1, &report, &1.into()));
    assert_eq!(outcome(&report, "telemetry", "endpoint").0, "passed");
    assert_eq!(outcome(&report, "telemetry", "memory"), ("skipped", "the device is the CPU"));
    for name in ["out/junit.xml", "out/report.html"] {
        assert!(read(name).contains("&#60;b&#62;&#38;|/train") && !read(name).contains("<b>&|"));
    }
    assert!(read("summary.md").starts_with("earlier step\n## tallow check failed"));
    assert!(read("summary.md").contains("| go shards | failed | ` <b>&\\|/train"));
    folder.fails("check metrics --out summary.md/out", 1, "summary.md/out: cannot");
}

#[test]
fn a_baseline_gates_the_loss_and_the_throughput_only_when_asked() {
    let folder = Folder::new();
    folder.write_shard("go/train/a.tfrecord", Compression::None, [vec![1, 2, 3]]);
    let line = "check go --go go --steps 30";
    let mut report = folder.json(&format!("{line} --out out")).remove(0);
    assert_eq!(
        [outcome(&report, "go", "resume").0, outcome(&report, "go", "parity").0],
        ["passed", "skipped"]
    );
    folder.fails(
        &format!("{line} --out ./out --baseline out/report.json"),
        2,
        "would replace its baseline",
    );

    report["trainings"][0]["units_per_second"] = 1e15.into();
    folder.write("fast.json", report.to_string());
    let same = &folder.json(&format!("{line} --baseline fast.json"))[0];
    assert!(outcome(same, "go", "baseline").1.ends_with("(+0.0%), throughput -100.0%"));
    folder.fails(
        &format!("{line} --baseline fast.json --throughput-margin 50%"),
        1,
        "may fall by 50%",
    );

    for loss in report["trainings"][0]["losses"].as_array_mut().unwrap() {
        *loss = (loss.as_f64().unwrap() / 1.2).into();
    }
    folder.write("better.json", report.to_string());
    folder.fails(&format!("{line} --baseline better.json"), 1, "(+20.0%)");
    folder.json(&format!("{line} --baseline better.json --loss-margin 0.25"));

    report["trainings"][0].as_object_mut().unwrap().remove("model_version").unwrap();
    folder.write("older.json", report.to_string());
    let newer = &folder.json(&format!("{line} --baseline older.json"))[0];
    assert_eq!(outcome(newer, "go", "baseline").0, "skipped");

    folder.write("newer.json", r#"{"version": 2}"#);
    folder.fails("check --baseline newer.json", 1, "upgrade Tallow");
    folder.fails("check --baseline out/junit.xml", 1, "junit.xml: ");
}

#[test]
fn a_released_baseline_opens_and_is_not_compared_with_another_model() {
    let folder = Folder::new();
    folder.write("first.json", include_str!("../../../../fixtures/v1/report.json"));
    folder.write("released.json", include_str!("../../../../fixtures/release-1/report.json"));
    for baseline in ["first.json", "released.json"] {
        let report = &folder.json(&format!("check go --steps 2 --baseline {baseline}"))[0];
        let (status, reason) = outcome(report, "go", "baseline");
        assert!(
            status == "skipped" && reason.contains("model or its training has changed"),
            "{reason}"
        );
    }
}
