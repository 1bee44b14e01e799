//! The lock under which one process fills a cache.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::sync::mpsc::channel;
use std::time::Duration;

use tallow_files::LockFile;

#[test]
fn a_suspended_holder_is_not_waited_for() {
    let dir = tempfile::tempdir().unwrap();
    let suspended = File::create(dir.path().join(".tallow-a.lock")).unwrap();
    suspended.lock().unwrap();
    let path = dir.path().join("a.table");
    let (sender, receiver) = channel();
    std::thread::spawn(move || sender.send(LockFile::for_cached(&path).is_none()));
    assert_eq!(receiver.recv_timeout(Duration::from_secs(60)), Ok(true));
}

#[test]
fn a_holder_that_works_is_waited_for_in_a_private_folder() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("index/a.table");
    let working = LockFile::for_cached(&path).unwrap();
    assert_eq!(fs::metadata(dir.path().join("index")).unwrap().mode() & 0o777, 0o700);
    let waiting = std::thread::spawn(move || LockFile::for_cached(&path).is_some());
    std::thread::sleep(Duration::from_secs(6));
    assert!(!waiting.is_finished());
    drop(working);
    assert!(waiting.join().unwrap());
}
