use std::io::{BufRead, BufReader};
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

#[test]
fn without_file_locks_a_run_starts_and_its_heartbeat_says_whether_it_lives() {
    let folder = Folder::new();
    folder.write(
        "nolock.c",
        "#include <errno.h>\nint flock(int f, int o) { errno = ENOSYS; return -1; }",
    );
    let mut compile = std::process::Command::new("cc");
    compile.args(["-shared", "-fPIC", "nolock.c", "-o", "nolock.so"]).current_dir(folder.path(""));
    assert!(compile.status().unwrap().success());
    let without_locks =
        |line: &str| Outcome::of(folder.command(line).env("LD_PRELOAD", folder.path("nolock.so")));
    let checked = without_locks("check metrics");
    assert!(checked.status == 0 && checked.stderr.contains("cannot lock"), "{}", checked.stderr);

    let unended = Runs::in_folder(folder.path("other")).create("go", "one").unwrap();
    let journal = std::fs::File::open(unended.folder().join("journal")).unwrap();
    drop(unended);
    let status = || without_locks("runs list --dir other --json").json()[0]["status"].clone();
    assert_eq!(status(), "running");
    journal.set_modified(std::time::SystemTime::now() - Duration::from_secs(180)).unwrap();
    assert_eq!(status(), "killed");
}

/// The head of the first request that `runs sync` makes with these files and variables. `{}` in
/// them is the server's address.
fn first_request(files: &[(&str, &str)], variables: &[(&str, &str)]) -> String {
    let folder = Folder::new();
    drop(Runs::in_folder(folder.path("tallow-runs")).create("go", "one").unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let filled = |text: &str| text.replace("{}", &address.to_string());
    files.iter().for_each(|(name, text)| folder.write(name, filled(text)));
    let server = std::thread::spawn(move || {
        let lines = BufReader::new(listener.accept().unwrap().0).lines().map_while(Result::ok);
        Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n")
    });
    let mut command = folder.command("runs sync");
    command.env("HOME", folder.path("")).env("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0");
    command.envs(variables.iter().map(|(name, value)| (name, filled(value))));
    let outcome = Outcome::of(&mut command);
    assert!(!outcome.stderr.contains("s3c"), "{}", outcome.stderr);
    // Ends the server's wait, if no request came.
    drop(std::net::TcpStream::connect(address));
    server.join().unwrap() + "\n" + &outcome.stderr
}

#[test]
fn credentials_come_from_the_files_of_mlflow_and_databricks() {
    const URI: &str = "MLFLOW_TRACKING_URI";
    let saved = "\u{feff}[mlflow]\r\n# mine\r\nMLFLOW_TRACKING_USERNAME = me\r\nmlflow_tracking_password: s3c#;%%=\r\n";
    let profiles = "[DEFAULT]\nhost = http://{}/?o=1\ntoken = s3c-a\n[team]\nhost = http://{}\ntoken = s3c-b\n[oauth]\nhost = http://{}";
    let files = [(".mlflow/credentials", saved), (".databrickscfg", profiles)];
    let of_variables =
        [(URI, "databricks"), ("DATABRICKS_HOST", "http://{}"), ("DATABRICKS_TOKEN", "s3c-c")];
    for (variables, expected) in [
        // me:s3c#;%= and you:s3c#;%= and a:b, as `base64` gives them.
        (&[(URI, "http://{}"), ("MLFLOW_TRACKING_TOKEN", "t")][..], "Basic bWU6czNjIzslPQ=="),
        (&[(URI, "http://{}"), ("MLFLOW_TRACKING_USERNAME", "you")], "Basic eW91OnMzYyM7JT0="),
        (&[(URI, "http://a:b@{}")], "Basic YTpi"),
        (&[(URI, "databricks")], "Bearer s3c-a"),
        (&[(URI, "databricks://team")], "Bearer s3c-b"),
        (&of_variables, "Bearer s3c-c"),
        (&[(URI, "databricks://oauth")], ".databrickscfg: it has no profile [oauth] with"),
    ] {
        let head = first_request(&files, variables);
        assert!(head.contains(expected), "{variables:?}: {head}");
    }
    let broken = first_request(&[(".mlflow/credentials", "\n[mlflow s3c")], &[(URI, "http://{}")]);
    assert!(broken.contains("credentials: line 2"), "{broken}");
    assert!(first_request(&[], &[(URI, "databricks")]).contains("DATABRICKS_HOST and"));
}

#[test]
fn no_export_passes_a_terminal_s_escapes_through() {
    const TEXT: &str = "a\x1b]0;title\x07\u{9b}2J\x7f";
    let folder = Folder::new();
    let runs = Runs::in_folder(folder.path("tallow-runs"));
    let ids = [(); 2].map(|()| {
        let journal = runs.create(TEXT, TEXT).unwrap();
        let id = journal.id().to_owned();
        let log = Logger::new(journal);
        log.param(TEXT, &TEXT).unwrap();
        log.add(TEXT, 1.0);
        log.commit(1).unwrap();
        log.end().unwrap();
        id
    });
    let both = ids.join(" ");
    for line in
        ["export", "export --json", "export --format tensorboard --out logs", "compare --json"]
    {
        let outcome = folder.run(&format!("runs {line} {both}"));
        let is_control = |character: char| character.is_control() && character != '\n';
        assert!(
            outcome.status == 0 && !outcome.stdout.contains(is_control),
            "{line}: {:?}",
            outcome.stdout
        );
    }
    assert_eq!(folder.json(&format!("runs export {both}"))[0]["name"], TEXT);
}
