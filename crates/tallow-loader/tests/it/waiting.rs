use std::sync::Mutex;
use std::sync::mpsc::channel;
use std::time::Duration;

use tallow_loader::{Samples, fork_safe};

use crate::config;

#[test]
fn a_wait_times_out_and_loses_no_batch() {
    let (sender, receiver) = channel();
    let receiver = Mutex::new(receiver);
    let slow = Samples::from_fn(2, 0, move |_| Ok(receiver.lock().unwrap().recv()?));
    let mut batches = slow.loader(config(1, 0, 1).with_threads(1)).unwrap().epoch(0);
    for value in [7, 8] {
        let cursor = batches.cursor();
        assert!(!batches.wait(Duration::from_millis(5)));
        sender.send(value).unwrap();
        assert!(
            batches.wait(Duration::MAX)
                && batches.wait(Duration::ZERO)
                && batches.cursor() == cursor
        );
        assert_eq!(batches.next().unwrap().unwrap().samples, [value]);
    }
    assert!(batches.wait(Duration::ZERO) && batches.next().is_none());
}

/// Whether `test` is true in a forked process, within a minute.
#[allow(unsafe_code, reason = "there is no safe fork")]
fn in_a_fork(test: impl FnOnce() -> bool) -> bool {
    let mut status = -1;
    // SAFETY: glibc's allocator and threads work after a fork, and the child ends without unwinding.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            libc::_exit(i32::from(
                !std::panic::catch_unwind(std::panic::AssertUnwindSafe(test)).unwrap_or(false),
            ));
        }
        libc::waitpid(child, &raw mut status, 0);
    }
    status == 0
}

#[test]
fn after_a_fork_started_batches_are_an_error_and_new_ones_work() {
    // A process of its own, since another test's thread could hold a lock at the moment of the fork.
    const NAME: &str = "waiting::after_a_fork_started_batches_are_an_error_and_new_ones_work";
    if std::env::var_os("ALONE").is_none() {
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        let output = alone.args(["--exact", NAME]).env("ALONE", "1").output().unwrap();
        return assert!(
            String::from_utf8_lossy(&output.stdout).contains(" 1 passed"),
            "{output:?}"
        );
    }
    let loader = Samples::from_fn(99, 0, |row| Ok(row.index))
        .loader(config(1, 0, 1).with_shuffle(false))
        .unwrap();
    let mut batches = loader.epoch(0);
    batches.next();
    let on_the_pool = || fork_safe(|| rayon::join(|| 1, || 2)) == (1, 2);
    assert!(on_the_pool());
    // Lets the new threads finish starting, which takes locks of the standard library's.
    std::thread::sleep(Duration::from_millis(200));
    assert!(in_a_fork(|| {
        let is_ready = batches.wait(Duration::MAX);
        let is_refused = batches.next().unwrap().unwrap_err().to_string().contains("forked");
        let resumed = loader.epoch(0).resume(&batches.cursor()).unwrap().next().unwrap();
        is_ready && is_refused && resumed.unwrap().samples == [1] && on_the_pool()
    }));
    assert_eq!(batches.count(), 98);
}
