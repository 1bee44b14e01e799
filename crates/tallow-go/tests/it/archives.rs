use std::fs;
use std::path::{Path, PathBuf};

use tallow_go::{Error, PackConfig, for_each_game, pack};

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/archives")
}

fn games(path: &Path) -> Vec<Result<(PathBuf, usize), String>> {
    let mut games = Vec::new();
    let outcome = for_each_game(path, |path, game| {
        games.push(game.map(|game| (path.into(), game.moves())).map_err(|error| error.to_string()));
        Ok::<_, Error>(())
    });
    outcome.map(|()| games).unwrap()
}

#[test]
fn every_kind_of_archive_gives_its_games() {
    for archive in tallow_files::list(&fixtures()).unwrap() {
        let moves: Vec<_> = games(&archive).into_iter().map(|game| game.unwrap().1).collect();
        assert_eq!(moves, [1, 2], "{archive:?}");
    }
    let nested = fixtures().join("nested.tar.gz");
    assert_eq!(games(&nested)[1], Ok((nested.join("month.zip/deep/b.sgfs"), 2)));

    let out = tempfile::tempdir().unwrap();
    let config = PackConfig::default().with_board_size(9);
    let summary = pack(&[fixtures()], &out, &config, |_, _| {}).unwrap();
    assert_eq!((summary.games, summary.duplicates, summary.left_out), (2, 16, 7));
    let as_first_released = pack(&[fixtures()], &out, &config.with_rules(1), |_, _| {});
    assert!(matches!(as_first_released, Err(Error::NothingToPack { files: 0, .. })));
}

#[test]
fn no_cut_loses_a_game_in_silence() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["deflate.zip", "games.tgz", "games.tar.bz2", "games.tar.xz", "games.tar.zst"] {
        let whole = fs::read(fixtures().join(name)).unwrap();
        let path = folder.path().join(name);
        for cut in 0..whole.len() {
            fs::write(&path, &whole[..cut]).unwrap();
            let error = games(&path).pop().unwrap().unwrap_err();
            assert!(error.contains(name), "{name} cut at {cut}: {error}");
        }
    }
}

#[test]
fn a_blank_header_does_not_end_a_tar_in_silence() {
    let mut tar = Vec::new();
    let stored = fs::File::open(fixtures().join("games.tgz")).unwrap();
    std::io::copy(&mut flate2::read::GzDecoder::new(stored), &mut tar).unwrap();
    tar[1024..1536].fill(0);
    let file = tempfile::NamedTempFile::with_suffix(".tar").unwrap();
    fs::write(&file, tar).unwrap();
    assert!(matches!(&games(file.path())[..], [Ok(_), Err(error)] if error.contains("blank")));
}
