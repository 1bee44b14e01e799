//! What the server refuses holds up nothing else, and is sent once the server takes it.

use std::fs;
use std::time::Duration;

use tallow_mlflow::{Run, sync};

use crate::mirror::{assert_has, config, info, journalled, train};
use crate::server::{Fault, Server};

#[test]
fn an_artifact_that_fails_holds_up_no_point_and_is_sent_later() {
    for status in [503, 403] {
        let server = Server::start();
        let dir = tempfile::tempdir().unwrap();
        server.state().only_for = Some(("/first.txt", Fault::status(status)));
        let config = config(&dir, Some(server.client())).with_end_timeout(Duration::from_secs(3));
        let run = Run::start("go", "run", config).unwrap();
        for name in ["first.txt", "second.txt"] {
            fs::write(dir.path().join(name), name).unwrap();
            run.artifact(dir.path().join(name)).unwrap();
        }
        train(&run, 1..=30);
        let unsent = run.end().unwrap().unsent.unwrap();
        assert!(unsent.to_string().starts_with("1 artifact(s) are not"), "{unsent}");
        assert_has(&server, 30, "FINISHED");
        assert_eq!(server.state().artifacts.len(), 1);

        let error = sync(&server.client(), &info(&dir), |_, _| {}).unwrap_err().to_string();
        assert!(error.contains(&format!("/first.txt: status {status}")), "{error}");
        server.state().only_for = None;
        assert_eq!(sync(&server.client(), &info(&dir), |_, _| {}).unwrap().sent_points, 0);
        assert_has(&server, 30, "FINISHED");
        assert_eq!(server.state().artifacts.len(), 2);

        let before = server.state().requests.len();
        sync(&server.client(), &info(&dir), |_, _| {}).unwrap();
        assert_eq!(server.state().requests.len(), before + 1);
    }
}

#[test]
fn a_bad_request_costs_its_own_point_until_the_server_takes_it() {
    let server = Server::start();
    let dir = journalled(1500);
    server.state().is_file_store = true;
    server.state().only_for = Some(("\"value\":13.0", Fault::bad_request()));
    let synced = sync(&server.client(), &info(&dir), |_, _| {}).unwrap();
    assert_eq!((synced.sent_points, synced.refused), (1499, 1));
    assert_eq!(server.only_run().status, "FINISHED");

    server.state().only_for = None;
    assert_eq!(sync(&server.client(), &info(&dir), |_, _| {}).unwrap().sent_points, 1);
    server.state().runs[0].metrics.sort_by_key(|point| point["step"].as_u64());
    assert_has(&server, 1500, "FINISHED");
}

#[test]
fn a_server_that_refuses_every_batch_has_nothing_set_aside() {
    let server = Server::start();
    let dir = journalled(30);
    let config = config(&dir, None);
    sync(&server.client(), &info(&dir), |_, _| {}).unwrap();
    let run = Run::resume("run", 30, config).unwrap();
    train(&run, 31..=60);
    run.end().unwrap();
    server.state().only_for = Some(("log-batch", Fault::bad_request()));
    let error = sync(&server.client(), &info(&dir), |_, _| {}).unwrap_err().to_string();
    assert!(error.contains("log-batch: status 400"), "{error}");
    server.state().only_for = None;
    assert_eq!(sync(&server.client(), &info(&dir), |_, _| {}).unwrap().refused, 0);
    assert_has(&server, 60, "FINISHED");
}

#[test]
fn a_key_that_breaks_the_file_store_costs_and_doubles_no_other_point() {
    let server = Server::start();
    let dir = tempfile::tempdir().unwrap();
    server.state().is_file_store = true;
    let run = Run::start("go", "run", config(&dir, None)).unwrap();
    for step in 1..=20 {
        run.add("loss", step);
        run.add("loss/aux", 0);
        run.commit(step).unwrap();
    }
    run.end().unwrap();
    let synced = sync(&server.client(), &info(&dir), |_, _| {}).unwrap();
    assert_eq!(synced.refused, 20);
    assert_has(&server, 20, "FINISHED");
}
