use std::fs;
use std::io::Write;
use std::path::Path;

use tallow_tfrecord::{Compression, Damage, Error, ReadOptions, Reader, is_shard_name};

use crate::{KINDS, drain, write};

const FIXTURE: &[u8] = include_bytes!("../../../../fixtures/v1/records.tfrecord");
const RECORDS: [&[u8]; 3] = [b"first", b"", b"the third record"];
const OFFSETS: [usize; 4] = [0, 21, 37, 69];

fn open(bytes: &[u8], skip_damage: bool) -> Reader {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let mut options = ReadOptions::default();
    options.skip_damage = skip_damage;
    Reader::with_options(file.path(), options).unwrap()
}

fn read(bytes: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    drain(&mut open(bytes, false))
}

fn written(compression: Compression, records: &[impl AsRef<[u8]>]) -> Vec<u8> {
    fs::read(write(tempfile::tempdir().unwrap().path(), compression, records)).unwrap()
}

fn record_at(byte: usize) -> usize {
    OFFSETS.iter().rposition(|&offset| offset <= byte).unwrap()
}

#[test]
fn writes_the_bytes_of_the_format() {
    assert_eq!(written(Compression::None, &RECORDS), FIXTURE);
}

#[test]
fn compression_is_told_from_the_content_and_joined_files_are_read_whole() {
    // The last two lengths spell the signatures of gzip and zlib.
    for first_length in [0, 300_000, 0x088b1f, 0x9c78] {
        let records = [vec![1; first_length], vec![2; 9]];
        for compression in KINDS {
            let mut reader = open(&written(compression, &records).repeat(2), false);
            assert_eq!(reader.compression(), compression);
            assert_eq!(drain(&mut reader).unwrap(), [records.clone(), records.clone()].concat());
        }
    }
    for compression in KINDS {
        assert!(read(&written(compression, &[[]; 0])).unwrap().is_empty());
    }
}

#[test]
fn every_cut_is_reported_with_its_record_and_offset() {
    for cut in 0..FIXTURE.len() {
        let record = record_at(cut);
        match read(&FIXTURE[..cut]) {
            Ok(records) => assert_eq!((cut, records.len()), (OFFSETS[record], record)),
            Err(Error::Damaged { at, damage: Damage::Cut { .. } }) => {
                assert_eq!((at.record, at.byte), (record as u64, OFFSETS[record] as u64));
            }
            Err(other) => panic!("cut at {cut}: {other}"),
        }
    }
    for compression in [Compression::Gzip, Compression::Zlib] {
        let bytes = written(compression, &RECORDS);
        for cut in 1..bytes.len() {
            let error = read(&bytes[..cut]).unwrap_err().to_string();
            assert!(error.contains("cut short"), "{compression} cut at {cut}: {error}");
        }
        let error = read(&[&bytes[..], b"trailing rubbish"].concat()).unwrap_err();
        assert!(matches!(error, Error::Damaged { damage: Damage::Stream { .. }, .. }), "{error}");
    }
}

#[test]
fn every_flipped_bit_is_an_error_or_when_asked_costs_one_record() {
    for bit in 0..FIXTURE.len() * 8 {
        let mut bytes = FIXTURE.to_vec();
        let record = record_at(bit / 8);
        bytes[bit / 8] ^= 1 << (bit % 8);
        let message = read(&bytes).unwrap_err().to_string();
        let place = format!("record {record} at byte {}: ", OFFSETS[record]);
        assert!(message.contains(&place) && message.ends_with("checksum mismatch"), "{message}");

        let mut reader = open(&bytes, true);
        let mut others = RECORDS.to_vec();
        others.remove(record);
        assert_eq!(drain(&mut reader).unwrap(), others);
        assert_eq!(reader.skipped_bytes() as usize, OFFSETS[record + 1] - OFFSETS[record]);
    }
}

#[test]
fn salvages_a_file_that_was_cut_and_appended_to_and_a_cut_gzip() {
    let mut reader = open(&[&FIXTURE[..52], FIXTURE].concat(), true);
    assert_eq!(drain(&mut reader).unwrap(), [&RECORDS[..2], &RECORDS].concat());
    assert_eq!(reader.skipped_bytes(), 15);

    let gzip = written(Compression::Gzip, &RECORDS);
    let mut reader = open(&gzip[..gzip.len() - 8], true);
    assert_eq!(drain(&mut reader).unwrap(), RECORDS);
    assert!(reader.broken_stream().is_some());
}

#[test]
fn a_false_length_is_refused_without_being_allocated() {
    let header = |length: u64| {
        // A record's footer is the checksum of its data, here the length's bytes.
        written(Compression::None, &[length.to_le_bytes()])[12..].to_vec()
    };
    let gzip = |bytes: Vec<u8>| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&bytes).unwrap();
        encoder.finish().unwrap()
    };
    let message = |bytes: Vec<u8>| read(&bytes).unwrap_err().to_string();
    assert!(message(header(u64::MAX)).contains("cut short"));
    assert!(message(gzip(header(1 << 50))).contains("over the limit of 1073741824"));
    assert!(message(gzip(header(1 << 29))).contains("and 12 are left"));
}

#[test]
fn a_pointer_file_is_named_and_not_salvaged() {
    let mut reader = open(b"version https://git-lfs.github.com/spec/v1\noid sha256:0", true);
    assert!(drain(&mut reader).unwrap_err().to_string().contains("Git LFS pointer"));
}

#[test]
fn shards_are_known_by_their_names() {
    for name in ["a.tfrecord", "a.TFRECORDS", "a.tfrecord.gz", "a.tfrecord-00000-of-00032.gz"] {
        assert!(is_shard_name(Path::new(name)), "{name}");
    }
    for name in ["a.tfrecord.idx", "a.tfrecord.md5", "a.tfrecord_index", "tfrecord"] {
        assert!(!is_shard_name(Path::new(name)), "{name}");
    }
}
