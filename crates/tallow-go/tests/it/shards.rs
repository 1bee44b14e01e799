//! Which files are shards, and where in a record the ids may be.

use std::path::Path;

use tallow_go::{Error, GoConfig, GoDataset, Split};
use tallow_tfrecord::{Compression, Example, SequenceExample, Values, Writer};
use tallow_tokens::Dtype;

fn write(path: &Path, compression: Compression, record: &[u8]) {
    let mut writer = Writer::create(path, compression).unwrap();
    writer.write(record).unwrap();
    writer.finish().unwrap();
}

fn example(values: Values) -> Vec<u8> {
    Example::from_iter([("input_ids", values)]).encode()
}

fn labels(folder: &Path, split: Split, config: GoConfig) -> Result<Vec<u32>, Error> {
    let config = config.with_batch_size(1).with_index_dir(folder.join("cache"));
    let batches = GoDataset::open(folder, config)?.evaluation(split)?.epoch(0);
    Ok(batches.collect::<Result<Vec<_>, _>>()?.into_iter().flat_map(|batch| batch.labels).collect())
}

#[test]
fn a_shard_is_known_by_its_content_unless_it_is_a_backup() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        ("1.tfrecord", Compression::None),
        ("2.tfrec", Compression::None),
        ("3-00000-of-00002", Compression::None),
        ("4.records", Compression::Gzip),
        ("5", Compression::Zlib),
        ("6/a.tfrecord", Compression::None),
        ("7.tfrecord.bak", Compression::None),
        ("8.tfrecord.part", Compression::None),
    ];
    for (id, (name, compression)) in (1..).zip(files) {
        write(
            &folder.path().join("train").join(name),
            compression,
            &example(Values::Int64(vec![0, id])),
        );
    }
    std::fs::write(folder.path().join("train/README"), "Made by a script.").unwrap();
    let read = |config| labels(folder.path(), Split::Train, config);
    assert_eq!(read(GoConfig::default()).unwrap(), [1, 2, 3, 4, 5]);
    assert_eq!(read(GoConfig::default().with_recursive(true)).unwrap(), [1, 2, 3, 4, 5, 6]);
    assert_eq!(read(GoConfig::default().with_shards_by_name(true)).unwrap(), [1]);

    std::fs::write(folder.path().join("train/3-00001-of-00002"), "<html>").unwrap();
    assert!(read(GoConfig::default()).unwrap_err().to_string().contains("HTML"));
}

#[test]
fn val_has_other_names_and_no_such_folder_is_left_out() {
    let folder = tempfile::tempdir().unwrap();
    for (id, name) in (1..).zip(["dev", "valid", "validation", "val"]) {
        let record = example(Values::Int64(vec![0, id.into()]));
        write(&folder.path().join(name).join("a.tfrecord"), Compression::None, &record);
        assert_eq!(
            labels(folder.path(), Split::Val, GoConfig::default()).unwrap(),
            Vec::from_iter((1..=id).rev())
        );
    }
}

#[test]
fn ids_may_be_a_feature_list_a_tensor_or_raw_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let read = |record: Vec<u8>, config| {
        write(&folder.path().join("train/a.tfrecord"), Compression::None, &record);
        labels(folder.path(), Split::Train, config).map_err(|error| error.to_string())
    };
    let mut sequence = SequenceExample::default();
    let steps = vec![Values::Int64(vec![7]), Values::Int64(vec![300, 9])];
    sequence.feature_lists.insert("input_ids".into(), steps);
    assert_eq!(read(sequence.encode(), GoConfig::default()).unwrap(), [300, 9]);
    let other = GoConfig::default().with_feature("text");
    assert!(read(sequence.encode(), other).unwrap_err().contains(r#"has ["input_ids"]"#));

    // The type int32, the shape [3], and 12 bytes of content.
    let raw = [7, 300, 9].map(i32::to_le_bytes).concat();
    let tensor = [b"\x08\x03\x12\x04\x12\x02\x08\x03\x22\x0c", &raw[..]].concat();
    let of = |bytes: &[u8]| example(Values::Bytes(vec![bytes.into()]));
    assert_eq!(read(of(&tensor), GoConfig::default()).unwrap(), [300, 9]);
    assert!(read(of(&raw), GoConfig::default()).unwrap_err().contains("set `dtype`"));
    let config = GoConfig::default().with_dtype(Dtype::I32);
    assert_eq!(read(of(&raw), config.clone()).unwrap(), [300, 9]);
    assert!(read(of(&raw[1..]), config).unwrap_err().contains("record 0 at byte 0: 11 bytes"));
}
