//! Each point arrives once, in one run, on a server that would keep it twice.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use tallow_mlflow::{Point, Run, sync};
use tempfile::TempDir;

use crate::mirror::{assert_has, config, info, journalled, train};
use crate::server::{Fault, Server};

fn file_store() -> Server {
    let server = Server::start();
    server.state().is_file_store = true;
    server
}

/// The journal alone, as on another machine.
fn copy_of(dir: &TempDir) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    fs::create_dir(copy.path().join("copy")).unwrap();
    fs::copy(info(dir).folder.join("journal"), copy.path().join("copy/journal")).unwrap();
    copy
}

#[test]
fn a_lost_reply_to_any_request_doubles_no_point() {
    let clean = file_store();
    sync(&clean.client(), &info(&journalled(1100)), |_, _| {}).unwrap();
    let requests = clean.state().requests.len();
    for (at, retries) in (0..requests).flat_map(|at| [(at, 4), (at, 0)]) {
        let server = file_store();
        let dir = journalled(1100);
        server.state().faults = (0..=at).map(|n| (n == at).then_some(Fault::DropReply)).collect();
        // Without retries it is the next sync that goes on, as after a kill.
        let config = crate::server::quick().with_retries(retries);
        let client = tallow_mlflow::Client::with_config(&server.uri(), config).unwrap();
        if let Err(error) = sync(&client, &info(&dir), |_, _| {}) {
            assert!(matches!(error, tallow_mlflow::Error::Unreachable { .. }), "{error}");
            assert_eq!(retries, 0);
            sync(&client, &info(&dir), |_, _| {}).unwrap();
        }
        assert_has(&server, 1100, "FINISHED");
    }
}

#[test]
fn the_client_s_own_retry_doubles_no_point() {
    let server = file_store();
    let id = server.client().create_run("0", "run", 0, &[]).unwrap().id;
    let point = |step| Point { key: "loss".into(), step, value: step as f64, timestamp_ms: 5 };
    server.state().faults = [Some(Fault::DropReply)].into();
    server.client().log_batch(&id, &[point(1), point(2)], &[], &[]).unwrap();
    assert_has(&server, 2, "RUNNING");
}

#[test]
fn copies_that_are_synced_at_once_make_one_run() {
    let server = file_store();
    let dir = journalled(2500);
    server.state().creation_takes = Duration::from_millis(300);
    let copies = [copy_of(&dir), copy_of(&dir), dir];
    let ids = std::thread::scope(|threads| {
        let sync_of = |dir| sync(&server.client(), &info(dir), |_, _| {}).unwrap().mlflow_run_id;
        let threads = copies.each_ref().map(|dir| threads.spawn(move || sync_of(dir)));
        threads.map(|thread| thread.join().unwrap())
    });
    assert!(ids[0] == ids[1] && ids[1] == ids[2], "{ids:?}");
    assert_has(&server, 2500, "FINISHED");
}

#[test]
fn a_server_that_is_restored_from_a_backup_gets_what_it_has_lost() {
    let server = file_store();
    let dir = journalled(20);
    let sent = || sync(&server.client(), &info(&dir), |_, _| {}).unwrap().sent_points;
    assert_eq!(sent(), 20);
    let backup = server.state().runs.clone();
    let run = Run::resume("run", 20, config(&dir, None)).unwrap();
    train(&run, 21..=50);
    run.end().unwrap();
    assert_eq!(sent(), 30);

    server.state().runs = backup;
    assert_eq!(sent(), 30);
    server.state().runs[0].metrics.clear();
    assert_eq!(sent(), 50);
    assert_has(&server, 50, "FINISHED");
}

#[test]
fn a_run_that_the_first_release_has_half_sent_is_completed() {
    let server = file_store();
    let dir = journalled(1500);
    sync(&server.client(), &info(&dir), |_, _| {}).unwrap();
    server.state().runs[0].tags.retain(|key, _| key == "tallow.run_id");
    server.state().runs[0].metrics.truncate(1200);
    assert_eq!(sync(&server.client(), &info(&dir), |_, _| {}).unwrap().sent_points, 300);
    assert_has(&server, 1500, "FINISHED");
}

#[test]
fn an_older_copy_changes_nothing_and_one_that_goes_its_own_way_is_sent() {
    let server = file_store();
    let dir = tempfile::tempdir().unwrap();
    let run = Run::start("go", "run", config(&dir, None)).unwrap();
    train(&run, 1..=10);
    run.flush().unwrap();
    let older = copy_of(&dir);
    train(&run, 11..=40);
    run.flush().unwrap();
    let sent = |dir| sync(&server.client(), &info(dir), |_, _| {}).unwrap().sent_points;
    assert_eq!([sent(&dir), sent(&older)], [40, 0]);
    assert_has(&server, 40, "RUNNING");
    assert_eq!(sent(&dir), 0);

    let run = Run::resume("run", 40, config(&older, None)).unwrap();
    train(&run, 41..=45);
    run.end().unwrap();
    assert_eq!(sent(&older), 5);
    assert_has(&server, 45, "FINISHED");
}

#[test]
fn a_resume_reads_no_history() {
    let server = file_store();
    let dir = journalled(20);
    sync(&server.client(), &info(&dir), |_, _| {}).unwrap();
    let run = Run::resume("run", 10, config(&dir, Some(server.client()))).unwrap();
    train(&run, 11..=30);
    run.end().unwrap();
    assert_eq!(server.only_run().metrics.len(), 40);
    assert!(!server.state().requests.iter().any(|head| head.contains("get-history")));
}

#[test]
fn progress_rises_to_the_whole_journal() {
    let dir = journalled(3000);
    let mut told = Vec::new();
    let tell = |sent, all| told.push((sent, all));
    sync(&file_store().client(), &info(&dir), tell).unwrap();
    let bytes = fs::metadata(info(&dir).folder.join("journal")).unwrap().len();
    assert!(told.len() >= 4 && told.is_sorted() && told.ends_with(&[(bytes, bytes)]), "{told:?}");
}

#[test]
fn a_sound_copy_makes_up_for_what_damage_cost() {
    let server = file_store();
    let sound = journalled(1100);
    let damaged = copy_of(&sound);
    let journal = info(&damaged).folder.join("journal");
    let mut bytes = fs::read(&journal).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(journal, bytes).unwrap();
    for _ in 0..2 {
        sync(&server.client(), &info(&damaged), |_, _| {}).unwrap();
        assert_eq!(server.only_run().metrics.len(), 1099);
    }

    for sent_points in [1, 0] {
        let synced = sync(&server.client(), &info(&sound), |_, _| {}).unwrap();
        assert_eq!(synced.sent_points, sent_points);
    }
    let run = server.only_run();
    let mut steps = Vec::from_iter(run.metrics.iter().map(|point| point["step"].as_u64().unwrap()));
    steps.sort_unstable();
    assert_eq!(steps, Vec::from_iter(1..=1100));
    assert_eq!(run.status, "FINISHED");
}

#[test]
fn a_run_that_cannot_be_written_to_is_synced() {
    let server = file_store();
    let dir = journalled(20);
    let run = info(&dir);
    // No mode stops root, but a folder in the lock's place does.
    let lock = crc32fast::hash(format!("{} ", server.client().uri()).as_bytes());
    fs::create_dir(run.folder.join(format!("mlflow-{lock:08x}.lock"))).unwrap();
    fs::set_permissions(&run.folder, fs::Permissions::from_mode(0o555)).unwrap();
    let outcomes = [(); 2].map(|()| sync(&server.client(), &run, |_, _| {}));
    fs::set_permissions(&run.folder, fs::Permissions::from_mode(0o755)).unwrap();
    assert_eq!(outcomes.map(|synced| synced.unwrap().sent_points), [20, 0]);
    assert_has(&server, 20, "FINISHED");
}
