use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use tallow_tfrecord::{Compression, IndexCache, IndexedFile};

use crate::{KINDS, write};

fn records() -> Vec<Vec<u8>> {
    (0..50).map(|number| vec![number; usize::from(number) * 7 % 23]).collect()
}

#[test]
fn reads_any_record_and_any_run() {
    let dir = tempfile::tempdir().unwrap();
    let (cache, records) = (IndexCache::in_folder(dir.path().join("cache")), records());
    let mut fingerprints = Vec::new();
    for compression in KINDS {
        let file =
            Arc::new(IndexedFile::open(write(dir.path(), compression, &records), &cache).unwrap());
        fingerprints.push(file.fingerprint());
        let mut stream = file.stream();
        for run in [3..9, 9..10, 20..50, 0..4, 7..7] {
            let block = stream.read(run.clone()).unwrap();
            for (number, record) in (0..).zip(&records) {
                let expected = run.contains(&number).then_some(&record[..]);
                assert_eq!(block.get(number).map(|record| record.data()), expected);
            }
        }
        assert!(stream.read(40..51).is_err());
        match file.read(17, &mut Vec::new()) {
            Ok(record) => {
                assert_eq!((record.data(), compression), (&records[17][..], Compression::None))
            }
            Err(error) => assert!(
                compression != Compression::None && error.to_string().contains("records convert")
            ),
        }
    }
    assert_eq!(fingerprints, [fingerprints[0]; 3]);
}

#[test]
fn the_index_is_reused_until_the_file_changes() {
    let dir = tempfile::tempdir().unwrap();
    let folder = dir.path().join("cache");
    let path = write(dir.path(), Compression::None, &[&b"aa"[..], b"bbbb"]);
    let open = || {
        let file = IndexedFile::open(&path, &IndexCache::in_folder(&folder)).unwrap();
        let stored = fs::read_dir(&folder).unwrap().next().unwrap().unwrap();
        (file.read(0, &mut Vec::new()).unwrap().data().to_vec(), stored.metadata().unwrap().ino())
    };
    assert_eq!(open(), open());

    let modified = fs::metadata(&path).unwrap().modified().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(20));
    write(dir.path(), Compression::None, &[&b"cccc"[..], b"dd"]);
    fs::File::open(&path).unwrap().set_modified(modified).unwrap();
    assert_eq!(open().0, b"cccc", "same size, same modification time");
}

#[test]
fn works_where_no_index_can_be_stored() {
    let dir = tempfile::tempdir().unwrap();
    let path = write(dir.path(), Compression::None, &records());
    let file = IndexedFile::open(&path, &IndexCache::in_folder(path.join("under a file"))).unwrap();
    assert_eq!(file.records(), 50);
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}

#[test]
fn a_file_changed_while_open_is_noticed() {
    for compression in KINDS {
        let (dir, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let path = write(dir.path(), compression, &[b"aa", b"bb"]);
        let file =
            Arc::new(IndexedFile::open(&path, &IndexCache::in_folder(other.path())).unwrap());
        for replacement in [&[b"aa", b"cc"][..], &[b"aa"]] {
            fs::write(&path, fs::read(write(other.path(), compression, replacement)).unwrap())
                .unwrap();
            let message = file.stream().read(1..2).unwrap_err().to_string();
            assert!(message.contains("record 1 at byte 18: the file has changed"), "{message}");
        }
    }
}
