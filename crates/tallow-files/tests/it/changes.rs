//! Files that change while they are open.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use tallow_files::{Pattern, StoredFile, WatchedFolder, write_atomically};

#[test]
fn a_map_that_is_cut_reads_as_zeros_and_says_so_even_if_its_size_and_time_are_restored() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a");
    fs::write(&path, [7; 100_000]).unwrap();
    let modified = path.metadata().unwrap().modified().unwrap();
    let bytes = StoredFile::open(&path).unwrap().lend(Pattern::Scattered).unwrap();
    bytes.check_unchanged().unwrap();

    let file = File::options().write(true).open(&path).unwrap();
    file.set_len(10).unwrap();
    assert_eq!(std::hint::black_box(&bytes)[99_999], 0);
    assert!(bytes.check_unchanged().unwrap_err().to_string().contains("has changed"));
    file.set_len(100_000).unwrap();
    file.set_modified(modified).unwrap();
    assert!(bytes.check_unchanged().unwrap_err().to_string().contains("was cut"));
}

#[test]
fn a_watched_folder_refuses_a_file_that_is_new_replaced_or_gone() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, modified: SystemTime| {
        write_atomically(folder.path().join(name), b"chunk").unwrap();
        File::open(folder.path().join(name)).unwrap().set_modified(modified).unwrap();
    };
    let hour = Duration::from_secs(3600);
    for name in ["kept", "unseen", "replaced", "gone"] {
        write(name, SystemTime::now() - hour);
    }
    write("of another clock", SystemTime::now() + hour);
    let watched = WatchedFolder::new(folder.path()).unwrap();
    for name in ["replaced", "gone"] {
        watched.open(Path::new(name)).unwrap();
    }
    write("unseen", SystemTime::now());
    write("replaced", SystemTime::now() - 2 * hour);
    fs::remove_file(folder.path().join("gone")).unwrap();
    for name in ["unseen", "replaced", "gone"] {
        assert!(watched.open(Path::new(name)).unwrap_err().to_string().contains("has changed"));
    }
    for name in ["kept", "of another clock"] {
        watched.open(Path::new(name)).unwrap();
    }
}
