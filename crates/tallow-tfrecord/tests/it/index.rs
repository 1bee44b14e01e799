use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tallow_tfrecord::{Compression, IndexCache, IndexedFile, ShippedIndex};

use crate::{KINDS, write};

fn records() -> Vec<Vec<u8>> {
    (0..50).map(|number| vec![number; usize::from(number) * 7 % 23]).collect()
}

#[test]
fn reads_any_record_and_any_run() {
    let dir = tempfile::tempdir().unwrap();
    let cache = IndexCache::in_folder(dir.path().join("cache"));
    let records = records();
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
        let error = stream.read(40..51).unwrap_err().to_string();
        assert!(error.contains("there is no record 50 among its 50"), "{error}");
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
        let dir = tempfile::tempdir().unwrap();
        let other = tempfile::tempdir().unwrap();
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

/// 40 records of 100 bytes. With `middle`, record 20 is another, which no excerpt touches.
fn shard(dir: &Path, name: &str, middle: u8) -> PathBuf {
    let records: Vec<_> =
        (0..40).map(|number| vec![if number == 20 { middle } else { number }; 100]).collect();
    let path = dir.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::rename(write(dir, Compression::None, &records), &path).unwrap();
    path
}

fn middles(paths: &[PathBuf], cache: &Path) -> Result<Vec<u8>, String> {
    let files = IndexedFile::open_all(paths, &IndexCache::in_folder(cache), 1000).unwrap();
    let middle = |file: &IndexedFile| file.read(20, &mut Vec::new()).map(|record| record.data()[0]);
    files.iter().map(middle).collect::<Result<_, _>>().map_err(|error| error.to_string())
}

#[test]
fn shards_that_differ_only_between_the_excerpts_keep_their_own_indexes() {
    let dir = tempfile::tempdir().unwrap();
    let cache = dir.path().join("cache");
    for folder in ["train", "train", "renamed"] {
        let paths = [1, 2].map(|middle| shard(dir.path(), &format!("{folder}/{middle}"), middle));
        assert_eq!(middles(&paths, &cache), Ok(vec![1, 2]));
    }
}

#[test]
fn a_change_that_the_excerpts_miss_is_an_error_once() {
    let dir = tempfile::tempdir().unwrap();
    let with_middle =
        |middle| middles(&[shard(dir.path(), "a", middle)], &dir.path().join("cache"));
    assert_eq!(with_middle(1), Ok(vec![1]));
    assert!(with_middle(2).unwrap_err().contains("record 20 at byte 2320: the file has changed"));
    assert_eq!(with_middle(2), Ok(vec![2]));
}

#[test]
fn a_shipped_index_is_used_only_whole() {
    let dir = tempfile::tempdir().unwrap();
    let paths = [shard(dir.path(), "train/a.tfrecord", 1)];
    let cache = dir.path().join("cache");
    let shipped = ShippedIndex::write(dir.path(), 1000, |_, _| {}).unwrap();
    assert_eq!((shipped.shards, shipped.records), (1, 40));
    let stored = fs::read(&shipped.path).unwrap();
    let is_used = |bytes: &[u8]| {
        fs::write(&shipped.path, bytes).unwrap();
        // Any other index would be built from this, and give 2.
        middles(&paths, &paths[0].join("no cache")) != Ok(vec![2])
    };
    assert!(middles(&paths, &cache).is_ok() && !cache.exists());
    shard(dir.path(), "train/a.tfrecord", 2);
    assert!(is_used(&stored));
    for at in 0..stored.len() {
        let mut flipped = stored.clone();
        flipped[at] ^= 1;
        assert!(!is_used(&flipped) && !is_used(&stored[..at]), "{at}");
    }
}

#[test]
fn the_stored_index_of_version_2_opens() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures");
    let dir = tempfile::tempdir().unwrap();
    let paths = [dir.path().join("a.tfrecord")];
    fs::copy(fixtures.join("v1/records.tfrecord"), &paths[0]).unwrap();
    fs::copy(fixtures.join("v2/tallow.index"), dir.path().join("tallow.index")).unwrap();
    let cache = dir.path().join("cache");
    let file =
        IndexedFile::open_all(&paths, &IndexCache::in_folder(&cache), 1000).unwrap().remove(0);
    assert!(file.read(file.records() - 1, &mut Vec::new()).is_ok() && !cache.exists());
}

#[test]
fn a_cache_of_version_1_is_passed_over_and_the_index_is_built_again() {
    let cache = tempfile::tempdir().unwrap();
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/v1");
    let shard = fixtures.join("records.tfrecord").canonicalize().unwrap();
    let name = xxhash_rust::xxh3::xxh3_128(shard.as_os_str().as_encoded_bytes());
    fs::copy(fixtures.join("records.index"), cache.path().join(format!("{name:032x}.index")))
        .unwrap();

    let file = IndexedFile::open(&shard, &IndexCache::in_folder(cache.path())).unwrap();
    assert!(file.read(file.records() - 1, &mut Vec::new()).is_ok());
    let cached = tallow_files::list(cache.path()).unwrap();
    assert!(cached.iter().any(|path| path.extension().is_some_and(|end| end == "shards")));
}
