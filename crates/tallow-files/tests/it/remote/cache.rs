use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use super::job::{Job, KEYS, contents};
use super::server::{Reply, Server};

const URL: &str = "s3://data/a";

fn caching_job() -> Job {
    let server = Server::start(|request| Reply::object(request, &contents()));
    Job::new(&server).with(KEYS).with([("TALLOW_REMOTE_CACHE", "1GiB")])
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().mode() & 0o7777
}

fn make_open(folder: &Path) {
    fs::create_dir_all(folder).unwrap();
    fs::set_permissions(folder, Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn our_folders_are_private_whether_new_or_found() {
    let mut job = caching_job();
    let folders = [job.path(".cache/tallow"), job.path(".cache/tallow/remote")];
    for _ in 0..2 {
        job.reads(URL);
        for folder in &folders {
            assert_eq!(mode(folder), 0o700);
            make_open(folder);
        }
    }
}

#[test]
fn the_user_s_folders_keep_their_modes() {
    let job = caching_job();
    let scratch = job.path("scratch");
    make_open(&scratch);
    let mut job = job.with([("TALLOW_CACHE", scratch.to_str().unwrap())]);
    job.reads(URL);
    assert_eq!([mode(&scratch), mode(&scratch.join("remote"))], [0o755, 0o700]);

    let linked = job.path("linked");
    make_open(&linked);
    fs::remove_dir_all(scratch.join("remote")).unwrap();
    symlink(&linked, scratch.join("remote")).unwrap();
    job.reads(URL);
    let pages = tallow_files::walk(&linked, |path| path.extension().is_some()).unwrap();
    assert_eq!([mode(&linked), mode(&pages[0])], [0o755, 0o600]);
}

#[test]
fn a_suspended_job_that_holds_the_ledger_hangs_no_other() {
    let mut job = caching_job();
    job.write(".cache/tallow/remote/ledger", "");
    let suspended = File::open(job.path(".cache/tallow/remote/ledger")).unwrap();
    suspended.lock().unwrap();
    job.reads(URL);
}
