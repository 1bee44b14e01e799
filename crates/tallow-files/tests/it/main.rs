//! Files as people have them.

mod cache_lock;
mod changes;
#[cfg(feature = "remote")]
mod remote;

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tallow_files::{
    AtomicFile, Format, LockFile, Temporary, read_bounded, read_text, walk, write_atomically,
};

#[test]
fn an_uncommitted_file_leaves_the_old_one_and_nothing_else() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("data");
    write_atomically(&path, b"old").unwrap();
    let mut file = AtomicFile::create(&path).unwrap();
    file.write_all(b"new").unwrap();
    file.flush().unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(tallow_files::list(dir.path()).unwrap(), std::slice::from_ref(&path));
    drop(file);
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}

#[test]
fn writes_through_a_link_and_never_over_a_folder() {
    let dir = tempfile::tempdir().unwrap();
    let real = dir.path().join("real");
    let link = dir.path().join("link");
    fs::write(&real, "old").unwrap();
    symlink(&real, &link).unwrap();
    write_atomically(&link, b"new").unwrap();
    assert_eq!(fs::read(&real).unwrap(), b"new");
    let error = write_atomically(dir.path(), b"x").unwrap_err().to_string();
    assert!(error.contains("not a plain file"), "{error}");
}

#[test]
fn a_header_tells_newer_versions_from_other_files() {
    let old = Format::new("cache", *b"ABCDEFGH", 1);
    let new = Format::new("cache", *b"ABCDEFGH", 2);
    let path = Path::new("x");
    assert_eq!(new.check_header(path, &old.header()).unwrap(), 1);
    let message = |head: &[u8]| old.check_header(path, head).unwrap_err().to_string();
    assert!(message(&new.header()).contains("version 2, newer than version 1"));
    assert!(message(b"version https://git-lfs.github.com/spec/v1").contains("Git LFS"));
    assert!(message(b"\n <!DOCTYPE HTML>").contains("HTML page"));
    for cut in 0..Format::HEADER_BYTES {
        assert!(message(&old.header()[..cut]).contains("expected a cache"));
    }
}

#[test]
fn walks_past_loops_and_clutter_but_not_past_a_broken_link() {
    let dir = tempfile::tempdir().unwrap();
    let root = dir.path();
    fs::create_dir_all(root.join("b/__MACOSX")).unwrap();
    for name in ["a.x", "b/c.x", "b/._c.x", "b/__MACOSX/d.x", "e.x.part", "f.y"] {
        fs::write(root.join(name), "").unwrap();
    }
    symlink(root, root.join("b/loop")).unwrap();
    symlink(root.join("b"), root.join("again")).unwrap();
    symlink("self", root.join("self")).unwrap();
    symlink("nowhere", root.join("z.x")).unwrap();
    let found = walk(root, |path| path.to_string_lossy().contains(".x")).unwrap();
    assert_eq!(found, ["a.x", "again/c.x", "z.x"].map(|name| root.join(name)));
}

#[test]
fn text_is_read_with_any_byte_order_mark_and_never_guessed() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("text");
    let read = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        read_text(&path).map_err(|error| error.to_string())
    };
    assert_eq!(read(b"\xef\xbb\xbfPAR1").unwrap(), "PAR1");
    assert_eq!(read(b"\xff\xfeh\0i\0").unwrap(), "hi");
    assert!(read(b"one\ncaf\xe9").unwrap_err().contains("line 2"));
    assert!(read(b"<html><body>404").unwrap_err().contains("HTML"));
    assert!(read_bounded(&path, 3).unwrap_err().to_string().contains("limit of 3 bytes"));
}

#[test]
fn a_temporary_folder_starts_empty_and_stays_only_if_kept() {
    let dir = tempfile::tempdir().unwrap();
    let draft = dir.path().join("draft");
    write_atomically(draft.join("left by a crash"), b"").unwrap();
    let folder = Temporary::folder_at(&draft).unwrap();
    assert_eq!(fs::read_dir(&draft).unwrap().count(), 0);
    let error = folder.keep_as(&dir.path().join("no/such/folder")).unwrap_err().to_string();
    assert!(error.contains("No such file or directory"), "{error}");
    assert!(!draft.exists());

    let whole = dir.path().join("whole");
    Temporary::folder_at(&draft).unwrap().keep_as(&whole).unwrap();
    assert_eq!(tallow_files::list(dir.path()).unwrap(), [whole]);
}

#[test]
fn a_lock_file_has_one_holder_at_a_time_and_leaves_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("lock");
    let is_held = AtomicBool::new(false);
    let hold = || {
        let _lock = LockFile::acquire(&path, Duration::MAX).unwrap().unwrap();
        assert!(!is_held.swap(true, Ordering::SeqCst));
        assert!(LockFile::acquire(&path, Duration::ZERO).unwrap().is_none());
        std::thread::sleep(Duration::from_millis(2));
        is_held.store(false, Ordering::SeqCst);
    };
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..10).for_each(|_| hold()));
        }
    });
    assert!(!path.exists());
}
