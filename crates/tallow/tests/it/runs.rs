use std::net::TcpListener;
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;
use tallow_mlflow::Logger;
use tallow_runs::Runs;

use crate::check::outcome;
use crate::{Folder, Outcome};

/// The address of a server that closes every connection.
fn broken_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let uri = format!("http://me:s3cret@{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    uri
}

#[test]
fn lists_shows_and_exports_with_text_that_stays_text() {
    let folder = Folder::new();
    let log = Logger::new(
        Runs::in_folder(folder.path("tallow-runs")).create("go\x1b[2J", "one").unwrap(),
    );
    log.param("lr", &0.1).unwrap();
    log.add("=cmd(\"x\");@y", f64::NEG_INFINITY);
    log.add("loss", -0.5);
    log.commit(3).unwrap();
    log.end().unwrap();

    let run = &folder.json("runs list")[0];
    assert_eq!([&run["name"], &run["status"]], ["one", "finished"]);
    assert!(folder.json("runs list --dir elsewhere").is_empty());
    assert_eq!(folder.json("runs show one")[0]["params"], json!({"lr": "0.1"}));
    let shown = folder.run("runs show one").stdout;
    assert!(
        shown.contains("▁") && shown.contains("-0.50000") && !shown.contains('\x1b'),
        "{shown}"
    );

    let points = folder.json("runs export one");
    let time = &points[1]["timestamp"];
    assert_eq!(points[1], json!({"key": "loss", "step": 3, "value": -0.5, "timestamp": time}));
    assert_eq!(points[0]["value"], "-Infinity");
    let csv = format!(
        "key,step,value,timestamp\n\"'=cmd(\"\"x\"\");'@y\",3,-1e999,{time}\nloss,3,-0.5,{time}\n"
    );
    assert_eq!(folder.run("runs export one --format csv").stdout, csv);
    folder.fails("runs show two", 1, "no run \"two\"");
    folder.fails("runs sync --uri sqlite:///m.db", 2, "is no server");
    let failed = Outcome::of(
        folder
            .command("runs sync")
            .env("MLFLOW_TRACKING_URI", broken_server())
            .env("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0"),
    );
    assert!(
        failed.status == 1
            && failed.stderr.contains("no answer")
            && !failed.stderr.contains("s3cret")
    );
}

#[test]
fn a_killed_process_keeps_its_points_and_is_not_running() {
    let folder = Folder::new();
    let mut child =
        folder.command("check go --steps 1000000").stderr(Stdio::null()).spawn().unwrap();
    let points = || folder.run("runs export check --json").json();
    let mut tries = (0..6000).inspect(|_| std::thread::sleep(Duration::from_millis(20)));
    let before = tries.find_map(|_| Some(points()).filter(|points| !points.is_empty()));
    let status = || folder.json("runs list")[0]["status"].clone();
    let alive = status();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!([alive, status()], ["running", "killed"]);
    assert!(points().starts_with(&before.unwrap()));
}

#[test]
fn a_dead_server_fails_the_metrics_suite_alone() {
    let folder = Folder::new();
    folder.write_shard("go/train/a.tfrecord", tallow_tfrecord::Compression::None, [vec![1, 2, 3]]);
    let mut command = folder.command("check go metrics --go go --steps 25 --json");
    let checked = Outcome::of(
        command.env("MLFLOW_TRACKING_URI", broken_server()).env("MLFLOW_EXPERIMENT_NAME", "job"),
    );
    let report = &checked.json()[0];
    let statuses = [("go", "learning"), ("metrics", "journal"), ("metrics", "mlflow")]
        .map(|(suite, name)| outcome(report, suite, name).0);
    assert_eq!((checked.status, statuses), (1, ["passed", "passed", "failed"]));
    assert!(!(checked.stdout + &checked.stderr).contains("s3cret"));
    let run = &folder.json("runs list")[0];
    assert_eq!([&run["experiment"], &run["status"]], ["tallow-check", "failed"]);
    assert_eq!(outcome(&folder.json("check metrics")[0], "metrics", "mlflow").0, "skipped");
}
