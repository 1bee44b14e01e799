//! TFRecord files, their indexes, and SGF.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tallow_go::Vocabulary;
use tallow_tfrecord::{
    Compression, Example, IndexCache, IndexedFile, ReadOptions, Reader, ShippedIndex, Values,
    Writer,
};

use crate::write;

const SHARD: &[u8] = include_bytes!("../../fixtures/v1/records.tfrecord");
/// An index's header, its count, and the shard's signature and name, which it must match to be used.
const INDEX_HEAD_BYTES: usize = 44;

fn shard(path: &Path, compression: Compression, records: &[&[u8]]) -> Vec<u8> {
    let mut writer = Writer::create(path, compression).unwrap();
    records.iter().for_each(|record| writer.write(record).unwrap());
    writer.finish().unwrap();
    std::fs::read(path).unwrap()
}

pub(crate) fn framing_seeds() -> Vec<Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    let kinds = [Compression::None, Compression::Gzip, Compression::Zlib];
    kinds.map(|kind| shard(&folder.path().join("shard"), kind, &[b"first", b"", &[7; 300]])).into()
}

/// Salvage gives at least what a strict reading does, and no more where that finds no damage.
pub(crate) fn framing(input: &[u8], folder: &Path) -> Option<()> {
    let path = write(folder, "shard", input);
    let [(strict, is_whole), (salvaged, _)] = [false, true].map(|skip_damage| {
        let mut options = ReadOptions::default();
        let mut records = Vec::new();
        options.skip_damage = skip_damage;
        let outcome = Reader::with_options(&path, options).and_then(|mut reader| {
            while let Some(record) = reader.next_record()? {
                records.push(record.data().to_vec());
            }
            Ok(())
        });
        (records, outcome.is_ok())
    });
    assert!(salvaged.starts_with(&strict) && (!is_whole || salvaged == strict));
    is_whole.then_some(())
}

pub(crate) fn example_seeds() -> Vec<Vec<u8>> {
    let seed = |bits: u32| {
        let ids =
            Values::Int64((0..90).map(|n: i64| (n * n * 2_654_435_761) % (1 << bits)).collect());
        Example::from_iter([("ids", ids), ("other", Values::Float(vec![1.0]))]).encode()
    };
    let tensor = Values::Bytes(vec![b"\x08\x04\x12\x04\x12\x02\x08\x02\x22\x02ab".into()]);
    [7, 9, 16, 32]
        .map(seed)
        .into_iter()
        .chain([Example::from_iter([("ids", tensor)]).encode()])
        .collect()
}

/// The fast path against prost. It may take more, since it does not look inside other features.
pub(crate) fn example(input: &[u8], folder: &Path) -> Option<()> {
    shard(&folder.join("shard"), Compression::None, &[input]);
    let mut reader = Reader::open(folder.join("shard")).unwrap();
    let mut ids = Vec::new();
    let record = reader.next_record().unwrap().unwrap();
    let found = record.append_ids("ids", &mut ids).ok().map(|()| ids);
    let expected = match record.example().ok()?.features.remove("ids") {
        Some(Values::Int64(ids)) => ids.into_iter().map(|id| u32::try_from(id).ok()).collect(),
        Some(Values::Unset) => Some(Vec::new()),
        Some(Values::Float(_)) => None,
        // Tensors and feature lists have no second way.
        _ => return found.map(drop),
    };
    assert_eq!(found, expected);
    found.map(drop)
}

fn shipped_index(folder: &Path) -> (PathBuf, Vec<u8>) {
    write(folder, "train/a.tfrecord", SHARD);
    let path = ShippedIndex::write(folder, 1 << 20, |_, _| {}).unwrap().path;
    let bytes = std::fs::read(&path).unwrap();
    (path, bytes)
}

fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes).rotate_right(15).wrapping_add(0xa282_ead8)
}

/// The number of shards, the number of records, the compression, and the entries.
pub(crate) fn index_seeds() -> Vec<Vec<u8>> {
    let (_, index) = shipped_index(tempfile::tempdir().unwrap().path());
    vec![
        [&index[12..20], &index[INDEX_HEAD_BYTES..][..16], &index[INDEX_HEAD_BYTES + 28..]]
            .concat(),
    ]
}

/// Whatever a stored index says, a record that is handed out is one of the shard's.
pub(crate) fn index(input: &[u8], folder: &Path) -> Option<()> {
    let (shards, input) = input.split_at_checked(8)?;
    let (row, entries) = input.split_at_checked(16)?;
    let (path, sound) = shipped_index(folder);
    let of_entries = u64::from(checksum(entries)).to_le_bytes();
    let table = [&sound[..12], shards, &sound[20..INDEX_HEAD_BYTES], row, &of_entries].concat();
    std::fs::write(path, [&table[..], &checksum(&table).to_le_bytes(), entries].concat()).unwrap();

    let cache = IndexCache::in_folder(folder.join("cache"));
    let files = IndexedFile::open_all(&[folder.join("train/a.tfrecord")], &cache, 1 << 20);
    let file = Arc::new(files.unwrap().remove(0));
    for number in 0..file.records() {
        if let Ok(data) = file.read(number, &mut Vec::new()).map(|record| record.data()) {
            assert!(data.is_empty() || SHARD.windows(data.len()).any(|window| window == data));
        }
    }
    file.stream().read(0..file.records()).ok().map(drop)
}

pub(crate) fn sgf_seeds() -> Vec<Vec<u8>> {
    [
        &b"(;FF[4]GM[1]SZ[19]AB[aa:bb][dd]AW[cc]PL[W]C[a \\] b];W[pd](;B[];W[tt];AE[aa])(;B[qq]))"
            [..],
        b"From: a\n\n(;SiZe[9]CA[GB2312]PB[\xce\xa7\xc6\x5d];Black[ee];B[ef])\n(;SZ[13:13];W[aa])",
        b"\xff\xfe(\0;\0B\0[\0a\0a\0]\0)\0",
    ]
    .map(Vec::from)
    .into()
}

/// Every game that is read comes back from its tokens.
pub(crate) fn sgf(input: &[u8], folder: &Path) -> Option<()> {
    let mut games = tallow_go::read_sgf(write(folder, "games.sgf", input));
    games.extend(tallow_go::read_sgf(write(folder, "games.sgfs", input)));
    for game in games.iter().flatten() {
        let vocabulary = Vocabulary::new(game.size).unwrap();
        let decoded = vocabulary.decode(&vocabulary.encode(game).unwrap()).unwrap();
        assert_eq!(decoded[0].actions, game.actions);
    }
    games.iter().all(Result::is_ok).then_some(())
}

pub(crate) fn archive_seeds() -> Vec<Vec<u8>> {
    let seeds: [&[u8]; _] = [
        include_bytes!("../../fixtures/archives/deflate.zip"),
        include_bytes!("../../fixtures/archives/nested.tar.gz"),
        include_bytes!("../../fixtures/archives/games.tar.bz2"),
        include_bytes!("../../fixtures/archives/games.tar.xz"),
        include_bytes!("../../fixtures/archives/games.tar.zst"),
    ];
    seeds.map(Vec::from).into()
}

pub(crate) fn archive(input: &[u8], folder: &Path) -> Option<()> {
    let is_sound = |name| {
        tallow_go::for_each_game(write(folder, name, input), |_, game| game.map(drop)).is_ok()
    };
    let names = ["a.zip", "a.tar", "a.tgz", "a.tbz2", "a.txz", "a.tzst"];
    names.map(is_sound).contains(&true).then_some(())
}
