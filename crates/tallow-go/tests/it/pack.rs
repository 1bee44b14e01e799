use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;
use std::path::Path;

use tallow_go::{
    Error, Game, GoConfig, GoDataset, PackConfig, PackSummary, SkipReason, Split, pack, read_sgf,
};
use tallow_loader::{Rng, Source};
use tallow_tokens::{Pack, TokenDataset};

fn sgf(games: Range<u64>) -> String {
    let game = |seed| {
        let mut rng = Rng::new(&[seed]);
        let moves = 8 + rng.below(30);
        let mut letter = || char::from(b'a' + rng.below(19) as u8);
        let moves = (0..moves).map(|i| format!(";{}[{}{}]", ["B", "W"][i % 2], letter(), letter()));
        format!("({})\n", moves.collect::<String>())
    };
    games.map(game).collect()
}

fn config() -> PackConfig {
    let mut config = PackConfig::default();
    (config.seq_len, config.shares) = (100, [60.0, 20.0, 20.0]);
    config
}

fn pack_games(games: Range<u64>, out: &Path) -> Result<PackSummary, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, sgf(games)).unwrap();
    pack(&[file.path()], out, &config(), |_, _| {})
}

/// Each game in a packed folder, by its actions, with its split. Also checks the mask.
fn unpack(folder: &Path) -> BTreeMap<Vec<tallow_go::Action>, Split> {
    let dataset = GoDataset::open(folder, GoConfig::default()).unwrap();
    let mut games = BTreeMap::new();
    for split in Split::ALL {
        for batch in dataset.evaluation(split).unwrap().epoch(0) {
            let batch = batch.unwrap();
            for row in 0..batch.real_rows {
                let labels = batch.labels.row(row);
                assert_eq!(
                    batch.mask.as_ref().unwrap().row(row),
                    labels.map(|&id| u8::from(id != 0))
                );
                let ids = [&[batch.inputs[(row, 0)]], labels.as_slice().unwrap()].concat();
                assert_eq!(ids.iter().rfind(|&&id| id != 0), Some(&2), "a game is cut");
                for Game { actions, .. } in dataset.vocabulary().unwrap().decode(&ids).unwrap() {
                    assert_eq!(games.insert(actions, split), None);
                }
            }
        }
    }
    games
}

#[test]
fn every_usable_game_comes_back_once_and_the_rest_is_counted() {
    let dir = tempfile::tempdir().unwrap();
    let games = dir.path().join("games");
    let out = dir.path().join("out");
    fs::create_dir_all(games.join("more")).unwrap();
    fs::write(games.join("a.SGF"), sgf(0..500)).unwrap();
    fs::write(games.join("more/again.sgf"), sgf(0..3)).unwrap();
    let unusable = format!("(;SZ[9];B[aa])(;EV[x])({})(;B[", ";B[aa]".repeat(60));
    fs::write(games.join("unusable.sgf"), unusable).unwrap();
    fs::write(games.join("notes.txt"), "(;B[aa])").unwrap();

    let mut reports = Vec::new();
    let summary =
        pack(&[&games], &out, &config(), |done, total| reports.push((done, total))).unwrap();
    assert_eq!((summary.games, summary.duplicates, summary.skipped), (500, 3, 4));
    let reasons =
        [SkipReason::Invalid, SkipReason::BoardSize, SkipReason::NoMoves, SkipReason::TooLong];
    assert_eq!(summary.skipped_by_reason, reasons.map(|reason| (reason, 1)).into());
    assert_eq!(reports, [(1, 3), (2, 3), (3, 3)]);

    let unpacked = unpack(&out);
    let mut expected: Vec<_> =
        read_sgf(games.join("a.SGF")).into_iter().map(|g| g.unwrap().actions).collect();
    expected.sort();
    assert!(unpacked.keys().eq(&expected));
    let in_train = unpacked.values().filter(|&&split| split == Split::Train).count();
    assert!((260..340).contains(&in_train), "{in_train}");
}

#[test]
fn packing_again_replaces_the_pack_and_keeps_each_game_in_its_split() {
    let out = tempfile::tempdir().unwrap();
    fs::write(out.path().join("README"), "mine").unwrap();
    pack_games(0..200, out.path()).unwrap();
    let all = unpack(out.path());
    pack_games(50..100, out.path()).unwrap();
    let some = unpack(out.path());
    assert_eq!(some.len(), 50);
    assert!(some.iter().all(|(game, split)| all[game] == *split));

    assert!(matches!(pack_games(0..0, out.path()), Err(Error::NothingToPack { .. })));
    assert_eq!(unpack(out.path()), some);
    assert!(out.path().join("README").exists());
}

#[test]
fn never_replaces_what_it_did_not_write() {
    for name in ["train/part-00000.tfrecord", "vocabulary.json"] {
        let out = tempfile::tempdir().unwrap();
        fs::create_dir(out.path().join("train")).unwrap();
        fs::write(out.path().join(name), "{}").unwrap();
        assert!(matches!(pack_games(0..9, out.path()), Err(Error::NotOurs { .. })));
        assert_eq!(fs::read(out.path().join(name)).unwrap(), b"{}");
    }
}

#[test]
fn a_pack_killed_between_any_two_moves_is_read_whole() {
    let entries = ["train", "val", "test", "vocabulary.json"];
    for moved in 0..entries.len() {
        let out = tempfile::tempdir().unwrap();
        let ready = out.path().join(".tallow-ready");
        pack_games(0..40, out.path()).unwrap();
        pack_games(100..160, &ready).unwrap();
        let new = unpack(&ready);
        for entry in &entries[..moved] {
            fs::remove_dir_all(out.path().join(entry)).unwrap();
            fs::rename(ready.join(entry), out.path().join(entry)).unwrap();
        }
        assert_eq!(unpack(out.path()), new);
        pack_games(0..30, out.path()).unwrap();
        assert_eq!(unpack(out.path()).len(), 30);
    }
}

#[test]
fn a_second_packer_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("a.sgf");
    let out = dir.path().join("out");
    fs::write(&file, sgf(0..40)).unwrap();
    let mut second = None;
    pack(&[file], &out, &config(), |_, _| second = Some(pack_games(0..9, &out))).unwrap();
    assert!(matches!(second, Some(Err(Error::Busy { .. }))));
    assert_eq!(unpack(&out).len(), 40);
}

#[test]
fn a_lost_shard_and_a_newer_version_are_noticed() {
    let out = tempfile::tempdir().unwrap();
    pack_games(0..40, out.path()).unwrap();
    let open = || GoDataset::open(out.path(), GoConfig::default());
    fs::write(out.path().join("val/part-00000.tfrecord"), "").unwrap();
    assert!(matches!(
        open().unwrap().evaluation(Split::Val),
        Err(tallow_tokens::Error::NotAsPacked { found: 0, .. })
    ));

    fs::write(out.path().join("vocabulary.json"), r#"{"format":"tallow-go","version":2}"#).unwrap();
    assert!(open().unwrap_err().to_string().contains("upgrade Tallow"));
}

#[test]
fn the_first_version_opens_whole() {
    let index = tempfile::tempdir().unwrap();
    let mut config = tallow_go::GoConfig::default();
    (config.batch_size, config.index_dir) = (1, Some(index.path().into()));
    let games = tallow_go::GoDataset::open(
        concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/v1/packed"),
        config,
    )
    .unwrap();
    let batch = games.train().unwrap().epoch(0).next().unwrap().unwrap();
    assert_eq!(batch.mask.unwrap().as_slice().unwrap(), [1, 1, 1, 1, 1, 1, 1, 0]);

    std::fs::write(index.path().join("game.sgf"), "(;SZ[2]AW[bb];B[ba];W[];W[ab])").unwrap();
    let expected = tallow_go::read_sgf(index.path().join("game.sgf")).remove(0).unwrap();
    assert_eq!(
        games.vocabulary().unwrap().decode(batch.inputs.as_slice().unwrap()).unwrap(),
        [expected]
    );
}

fn packed(sgf: &str, config: PackConfig) -> (tempfile::TempDir, PackSummary) {
    let folder = tempfile::tempdir().unwrap();
    let games = folder.path().join("games.sgf");
    fs::write(&games, sgf).unwrap();
    let summary = pack(&[games], &folder, &config.with_shares([1.0, 0.0, 0.0]), |_, _| {}).unwrap();
    (folder, summary)
}

fn records_of(batch: tallow_go::TokenBatch) -> Vec<Vec<u32>> {
    let record =
        |row| [&[batch.inputs[(row, 0)]], batch.labels.row(row).as_slice().unwrap()].concat();
    assert_eq!(batch.inputs.slice(ndarray::s![.., 1..]), batch.labels.slice(ndarray::s![.., ..-1]));
    (0..batch.real_rows).map(record).collect()
}

#[test]
fn long_games_go_on_in_the_next_record() {
    for seq_len in [3, 9, 19, 30] {
        let config = config().with_seq_len(seq_len).with_continue_games(true);
        let (folder, summary) = packed(&sgf(0..300), config);
        let dataset = GoDataset::open(&folder, GoConfig::default()).unwrap();
        let batches = dataset.evaluation(Split::Train).unwrap().epoch(0);
        let ids = batches.flat_map(|batch| records_of(batch.unwrap())).collect::<Vec<_>>().concat();
        let mut found = dataset.vocabulary().unwrap().decode(&ids).unwrap();
        let mut expected: Vec<_> =
            read_sgf(folder.path().join("games.sgf")).into_iter().flatten().collect();
        found.sort_by_key(|game| game.actions.clone());
        expected.sort_by_key(|game| game.actions.clone());
        assert!(found.len() == 300 && found == expected);

        let long = expected.iter().filter(|game| game.moves() + 2 > seq_len + 1).count();
        let padding = ids.iter().filter(|&&id| id == 0).count();
        assert_eq!((summary.continued, summary.skipped), (long as u64, 0));
        assert_eq!(summary.padding(), padding as f64 / ids.len() as f64);
    }
}

#[test]
fn skips_are_summed_by_reason() {
    let sgf = "(;HA[4];W[aa])(;HA[2]AB[dd][pp];W[aa])(;HA[2];B[dd];B[pp];W[bb])(;HA[1];W[cc])\
               (;SZ[9];B[aa])(;SZ[13];B[aa])(;C[none])(;B[zz])(;AB[aa:cc];W[dd])(;B[ee]);W[ff])";
    let (_, summary) = packed(sgf, config().with_seq_len(9));
    let expected = [
        (SkipReason::Invalid, 2),
        (SkipReason::BoardSize, 2),
        (SkipReason::NoMoves, 1),
        (SkipReason::Handicap, 1),
        (SkipReason::TooLong, 1),
    ];
    assert_eq!((summary.games, summary.skipped_by_reason), (3, expected.into()));
}

#[test]
fn packed_games_have_positions_and_segments() {
    let (folder, _) = packed("(;B[aa];W[bb])(;B[cc])", config().with_seq_len(9));
    let dataset = GoDataset::open(&folder, GoConfig::default().with_batch_size(1)).unwrap();
    let batch = dataset.train().unwrap().epoch(0).next().unwrap().unwrap();
    assert_eq!(batch.positions.unwrap(), ndarray::array![[0, 1, 2, 3, 0, 1, 2, 0, 0]]);
    assert_eq!(batch.segments.unwrap(), ndarray::array![[1, 1, 1, 1, 2, 2, 2, 0, 0]]);
}

#[test]
fn each_game_gets_one_of_eight_symmetries_by_the_seed() {
    let sgf = "(;SZ[5]AB[ba];W[ca];B[])(;SZ[5];B[ba];W[ca])";
    let (folder, _) = packed(sgf, config().with_seq_len(12).with_board_size(5));
    let config = GoConfig::default().with_batch_size(1).with_symmetries(true);
    let texts = |config, shuffled| {
        let dataset = GoDataset::open(&folder, config).unwrap();
        let loader = if shuffled { dataset.train() } else { dataset.evaluation(Split::Train) };
        let name = |id| dataset.vocabulary().unwrap().name(id).unwrap();
        let records = loader.unwrap().epochs(0..700).flat_map(|batch| records_of(batch.unwrap()));
        Vec::from_iter(records.map(|ids| String::from_iter(ids.into_iter().map(name))))
    };
    let images = [
        ("ba", "ca"),
        ("da", "ca"),
        ("be", "ce"),
        ("de", "ce"),
        ("ab", "ac"),
        ("ad", "ac"),
        ("eb", "ec"),
        ("ed", "ec"),
    ];
    let text =
        |(a, b), (c, d)| format!("<game><black>{a}<turn>{b}<pass><end><game>{c}{d}<end><pad><pad>");
    let expected = images.into_iter().flat_map(|first| images.map(|second| text(first, second)));
    let found = texts(config.clone(), true);
    assert_eq!(BTreeSet::from_iter(found.clone()), BTreeSet::from_iter(expected));
    assert!(found == texts(config.clone().with_threads(3), true));
    assert!(found != texts(config.clone().with_seed(1), true));
    assert!(texts(config, false).iter().all(|found| *found == text(images[0], images[0])));
}

#[test]
fn a_packed_folder_gives_the_same_batches_however_it_is_opened() {
    let out = tempfile::tempdir().unwrap();
    pack_games(0..60, out.path()).unwrap();
    let config = GoConfig::default().with_batch_size(2).with_index_dir(out.path().join(".cache"));
    let epoch = |dataset: &TokenDataset| -> Vec<_> {
        dataset.train().unwrap().epoch(1).map(Result::unwrap).collect()
    };
    let expected = epoch(&GoDataset::open(&out, config.clone()).unwrap());
    assert!(expected.iter().any(|batch| batch.real_tokens() < 2 * 100));
    for path in ["", "train", "train/part-00000.tfrecord"] {
        let tokens = TokenDataset::open(out.path().join(path), config.clone()).unwrap();
        assert!(epoch(&tokens) == expected, "{path}");
    }

    let as_stream = config.with_pack(Pack::Concat).with_seq_len(30);
    let batch = epoch(&TokenDataset::open(&out, as_stream).unwrap()).remove(0);
    assert_eq!((batch.labels.dim(), batch.mask), ((2, 30), None));
}

#[test]
fn packs_are_mixed_by_weight_and_never_with_a_stream_or_another_board() {
    let (many, _) = packed(&sgf(0..90), config().with_seq_len(40));
    let (few, _) = packed(&sgf(100..110), config().with_seq_len(40));
    let rows = GoConfig::default().with_batch_size(10).with_index_dir(few.path().join(".cache"));
    let mix = |other: &Path| TokenDataset::mix([(many.path(), 1.0), (other, 1.0)], rows.clone());
    let first_of_few =
        GoDataset::open(&many, rows.clone()).unwrap().records(Split::Train).unwrap().samples();
    for batch in mix(few.path()).unwrap().train().unwrap().epoch(0) {
        let batch = batch.unwrap();
        assert_eq!(batch.sources.iter().sum::<usize>(), 5);
        assert!(batch.rows.iter().map(|&row| usize::from(row >= first_of_few)).eq(batch.sources));
        assert!(batch.inputs.column(0).iter().all(|&id| id == 1), "each row begins with a game");
    }

    let (small, _) = packed("(;SZ[9];B[aa])", config().with_board_size(9));
    assert!(mix(small.path()).unwrap_err().to_string().contains("another board"));
    let stream = few.path().join("ids.bin");
    fs::write(&stream, [1, 0]).unwrap();
    assert!(mix(&stream).unwrap_err().to_string().contains("set `pack`"));
}
