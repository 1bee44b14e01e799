use std::fs;
use std::ops::RangeInclusive;
use std::time::Duration;

use tallow_mlflow::{Client, Error, Run, RunConfig, sync};
use tallow_runs::{RunInfo, Runs};
use tempfile::TempDir;

use crate::server::{Fault, Server, State};

pub fn config(dir: &TempDir, client: Option<Client>) -> RunConfig {
    let mut config = RunConfig::default();
    config.runs = Runs::in_folder(dir.path());
    config.client = client;
    config.log.every = 1;
    config
}

pub fn train(run: &Run, steps: RangeInclusive<u64>) {
    for step in steps {
        run.add("loss", step);
        run.commit(step).unwrap();
    }
}

pub fn info(dir: &TempDir) -> RunInfo {
    Runs::in_folder(dir.path()).find("run").unwrap()
}

/// An ended run that no server has seen.
pub fn journalled(steps: u64) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    let run = Run::start("go", "run", config(&dir, None)).unwrap();
    run.param("lr", &0.1).unwrap();
    train(&run, 1..=steps);
    fs::write(dir.path().join("a b.txt"), "notes").unwrap();
    run.artifact(dir.path().join("a b.txt")).unwrap();
    assert_eq!(run.end().unwrap().unsent, None);
    dir
}

#[track_caller]
pub fn assert_has(server: &Server, steps: u64, status: &str) {
    let run = server.only_run();
    let stored: Vec<_> =
        run.metrics.iter().map(|point| (point["step"].as_u64(), point["value"].as_f64())).collect();
    assert_eq!(stored, (1..=steps).map(|step| (Some(step), Some(step as f64))).collect::<Vec<_>>());
    assert_eq!(run.status, status);
}

#[test]
fn any_fault_at_any_request_leaves_one_run_with_every_point_once() {
    let clean = Server::start();
    sync(&clean.client(), &info(&journalled(1100)), |_, _| {}).unwrap();
    let requests = clean.state().requests.len();
    std::thread::scope(|threads| {
        for fault in
            [Fault::status(500), Fault::status(429), Fault::DropReply, Fault::Hang, Fault::Late]
        {
            threads.spawn(move || {
                for at in 0..requests {
                    let server = Server::start();
                    let dir = journalled(1100);
                    server.state().faults =
                        (0..=at).map(|n| (n == at).then(|| fault.clone())).collect();
                    let client = if let Fault::Hang = fault {
                        server.impatient_client()
                    } else {
                        server.client()
                    };
                    sync(&client, &info(&dir), |_, _| {}).unwrap();
                    assert_has(&server, 1100, "FINISHED");
                    assert_eq!(server.only_run().params["lr"], "0.1");
                    assert!(
                        server
                            .state()
                            .artifacts
                            .iter()
                            .any(|(name, bytes)| name.ends_with("/a%20b.txt") && bytes == b"notes")
                    );
                }
            });
        }
    });
}

#[test]
fn a_run_that_starts_and_ends_in_an_outage_says_what_is_unsent() {
    for fault in [Fault::Hang, Fault::status(503), Fault::status(401)] {
        let server = Server::start();
        let dir = tempfile::tempdir().unwrap();
        server.state().always = Some(fault);
        let mut config = config(&dir, Some(server.impatient_client()));
        config.end_timeout = Duration::from_millis(50);
        let run = Run::start("go", "run", config).unwrap();
        train(&run, 1..=30);
        let unsent = run.end().unwrap().unsent.unwrap();
        assert!(unsent.points == 30 && unsent.to_string().contains("tallow runs sync"), "{unsent}");

        server.state().always = None;
        sync(&server.client(), &info(&dir), |_, _| {}).unwrap();
        assert_eq!(sync(&server.client(), &info(&dir), |_, _| {}).unwrap().sent_points, 0);
        assert_has(&server, 30, "FINISHED");
    }
}

#[test]
fn syncs_beside_the_live_run_and_a_resume_share_one_run() {
    let server = Server::start();
    let dir = tempfile::tempdir().unwrap();
    let run = Run::start("go", "run", config(&dir, Some(server.client()))).unwrap();
    std::thread::scope(|threads| {
        for start in [1, 11, 21] {
            train(&run, start..=start + 9);
            run.flush().unwrap();
            threads.spawn(|| sync(&server.client(), &info(&dir), |_, _| {}).unwrap());
        }
    });
    assert_has(&server, 30, "RUNNING");
    let id = run.id().unwrap().to_owned();
    run.end().unwrap();
    assert_has(&server, 30, "FINISHED");

    let run = Run::resume(&id, 30, config(&dir, Some(server.client()))).unwrap();
    train(&run, 31..=40);
    let ended = run.end_as(tallow_mlflow::Status::Failed).unwrap();
    assert_eq!((ended.mlflow_run_id.as_deref(), ended.unsent), (Some("0"), None));
    assert_has(&server, 40, "FAILED");
    assert!(server.only_run().tags.values().any(|value| value == "after step 30"));
}

#[test]
fn progress_is_kept_for_each_server_and_may_be_lost_on_either_side() {
    let first = Server::start();
    let second = Server::start();
    let dir = journalled(20);
    let sent =
        |server: &Server| sync(&server.client(), &info(&dir), |_, _| {}).unwrap().sent_points;
    assert_eq!([sent(&first), sent(&second), sent(&first)], [20, 20, 0]);
    *second.state() = State::default();
    assert_eq!(sent(&second), 20);
    for file in
        tallow_files::walk(dir.path(), |path| path.extension().is_some_and(|end| end == "json"))
            .unwrap()
    {
        fs::write(file, "{").unwrap();
    }
    assert_eq!(sent(&first), 0);
    [first, second].iter().for_each(|server| assert_has(server, 20, "FINISHED"));
}

#[test]
fn a_journal_cut_at_any_byte_sends_its_whole_entries_and_is_shown_as_killed() {
    let dir = journalled(2);
    let folder = info(&dir).folder;
    let server = Server::start();
    let whole = fs::read(folder.join("journal")).unwrap();
    for cut in 0..whole.len() {
        *server.state() = State::default();
        fs::write(folder.join("journal"), &whole[..cut]).unwrap();
        let run = RunInfo::read(&folder).unwrap();
        sync(&server.client(), &run, |_, _| {}).unwrap();
        assert_has(&server, run.points().unwrap().count() as u64, "KILLED");
    }
}

#[test]
fn what_the_server_never_takes_holds_up_nothing_else() {
    let server = Server::start();
    let dir = tempfile::tempdir().unwrap();
    let run = Run::start("go", "run", config(&dir, None)).unwrap();
    run.param("long", &"é".repeat(7000)).unwrap();
    for step in 1..=3 {
        run.param("changes", &step).unwrap();
        ["acc@1", "banned", "loss"].iter().for_each(|key| run.add(key, step));
        run.commit(step).unwrap();
    }
    drop(run);
    let synced = sync(&server.client(), &info(&dir), |_, _| {}).unwrap();
    assert_eq!((synced.sent_points, synced.refused), (6, 5));
    let run = server.only_run();
    assert!(run.metrics.iter().map(|point| &point["key"]).eq(["acc_at_1", "loss"].repeat(3)));
    assert_eq!((run.params["changes"].as_str(), run.params["long"].chars().count()), ("1", 6000));
    assert_eq!(run.tags["tallow.changed.changes"], "3");
}

#[test]
fn points_for_a_deleted_run_wait_until_it_is_restored() {
    let server = Server::start();
    let dir = tempfile::tempdir().unwrap();
    let run = Run::start("go", "run", config(&dir, Some(server.client()))).unwrap();
    sync(&server.client(), &info(&dir), |_, _| {}).unwrap();
    server.state().runs[0].is_deleted = true;
    train(&run, 1..=5);
    assert_eq!(run.end().unwrap().unsent.unwrap().points, 5);
    assert!(matches!(sync(&server.client(), &info(&dir), |_, _| {}), Err(Error::Deleted { .. })));
    server.state().runs[0].is_deleted = false;
    sync(&server.client(), &info(&dir), |_, _| {}).unwrap();
    assert_has(&server, 5, "FINISHED");
}

#[test]
fn joins_the_run_that_it_is_told_to() {
    let server = Server::start();
    let dir = tempfile::tempdir().unwrap();
    let mut config = config(&dir, Some(server.client()));
    config.mlflow_run_id = Some(server.client().create_run("0", "outer", 0, &[]).unwrap().id);
    let run = Run::start("go", "run", config).unwrap();
    train(&run, 1..=3);
    run.end().unwrap();
    assert_has(&server, 3, "FINISHED");
}

#[test]
fn a_return_through_a_question_mark_fails_the_run_on_disk_and_on_the_server() {
    let server = Server::start();
    let dir = tempfile::tempdir().unwrap();
    let job = || -> Result<(), Box<dyn std::error::Error>> {
        let run = Run::start("go", "run", config(&dir, Some(server.client())))?;
        train(&run, 1..=3);
        fs::read(dir.path().join("missing"))?;
        run.end()?;
        Ok(())
    };
    let error = job().unwrap_err().downcast::<std::io::Error>().unwrap();
    assert_eq!(error.kind(), std::io::ErrorKind::NotFound);
    assert_eq!(info(&dir).status, tallow_runs::RunStatus::Failed);
    assert_has(&server, 3, "FAILED");
}

#[test]
fn a_password_within_a_uri_is_neither_stored_nor_sent() {
    use dbg_log::Sink;

    const URI: &str = "postgresql://me:hush@db/runs";
    let dir = tempfile::tempdir().unwrap();
    let run = Run::start("go", "run", config(&dir, None)).unwrap();
    run.param("stores", &[URI]).unwrap();
    run.tag("store", URI);
    run.end().unwrap();
    let journal = fs::read(info(&dir).folder.join("journal")).unwrap();
    assert!(!String::from_utf8_lossy(&journal).contains("hush"));

    // As in a journal that has one already.
    let mut journal = Runs::in_folder(dir.path()).reopen("run", 0).unwrap();
    journal.param("stored", URI);
    journal.end(dbg_log::Status::Finished).unwrap();
    let server = Server::start();
    sync(&server.client(), &info(&dir), |_, _| {}).unwrap();
    let params = server.only_run().params;
    assert_eq!(params["stored"], "postgresql://me:***@db/runs");
    assert_eq!(params["stores"], r#"["postgresql://me:***@db/runs"]"#);
}
