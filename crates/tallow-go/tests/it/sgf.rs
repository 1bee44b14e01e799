use std::io::Write;

use tallow_go::Action::{Clear, Pass, Play, Setup};
use tallow_go::Color::{Black, White};
use tallow_go::{Action, Game, Point, Vocabulary, read_sgf};

fn read(sgf: impl AsRef<[u8]>) -> Vec<Result<Game, String>> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(sgf.as_ref()).unwrap();
    read_sgf(file.path()).into_iter().map(|game| game.map_err(|error| error.to_string())).collect()
}

fn actions(sgf: impl AsRef<[u8]>) -> Vec<Action> {
    let [game] = <[_; 1]>::try_from(read(sgf)).unwrap();
    game.unwrap().actions
}

fn at(column: u8, row: u8) -> Point {
    Point { row, column }
}

const EVERYTHING: &str = "(;SZ[9]AW[ia]AB[ab:ac][ab];W[cd];W[];B[tt];AE[ab];B[ii])";

#[test]
fn reads_setup_passes_and_either_colour() {
    let setup = [Setup(Black, at(0, 1)), Setup(Black, at(0, 2)), Setup(White, at(8, 0))];
    let rest =
        [Play(White, at(2, 3)), Pass(White), Pass(Black), Clear(at(0, 1)), Play(Black, at(8, 8))];
    assert_eq!(actions(EVERYTHING), [&setup[..], &rest].concat());
    assert_eq!(actions("(;SZ[27];B[tt];W[Aa])"), [Play(Black, at(19, 19)), Play(White, at(26, 0))]);
}

#[test]
fn tokens_are_as_documented_and_decode_to_the_same_game() {
    let game = read(EVERYTHING).remove(0).unwrap();
    let vocabulary = Vocabulary::new(9).unwrap();
    let ids = vocabulary.encode(&game).unwrap();
    assert_eq!(ids, [1, 5, 17, 5, 26, 6, 16, 4, 37, 4, 3, 3, 7, 17, 4, 88, 2]);
    assert_eq!(vocabulary.name(37).unwrap(), "cd");
    let record = [&ids[..], &ids, &[0, 0]].concat();
    assert_eq!(vocabulary.decode(&record).unwrap(), [game.clone(), game]);
    let error = vocabulary.decode(&[1, 9, 89]).unwrap_err().to_string();
    assert!(error.starts_with("token 2: ") && error.contains("unknown id 89"), "{error}");
}

#[test]
fn every_spelling_gives_the_same_main_line() {
    let utf16 =
        |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
    let spellings: [Vec<u8>; _] = [
        b"(;B[ab](;W[cd])(;W[ee];B[ff]))".into(),
        b"(;GM[1]HA[none](;B[ab](;W[cd])))".into(),
        b"( ; SiZe [19.0] Black[ab]\r\n; White\r\n[cd] )".into(),
        b"(EV[no semicolon];b[ab];w[cd])".into(),
        b"From: a@b (Joe [5k])\nSubject: game (see [1]) (;-)\n\n(;B[ab];W[cd])".into(),
        b"From: someone (at home)\n\n(;B[ab];W[cd])\n-- \nbye :)".into(),
        br"(;C[ ;B[aa\] \\];B[ab]C[(];W[cd])".into(),
        "\u{feff}(;C[碁];B[ab];W[cd])".into(),
        utf16("\u{feff}(;C[九];B[ab];W[cd])", u16::to_le_bytes),
        utf16("(;B[ab];W[cd])", u16::to_be_bytes),
        // Latin-1 before a bracket; then second bytes `\` and `]` in Shift-JIS and in GBK.
        b"(;C[caf\xe9];B[ab];W[cd])".into(),
        b"(;C[\x83\\];B[ab]C[\x83]\xb1];W[cd])".into(),
        b"(;C[\xb1\\];B[ab]C[\xb1]x];W[cd]CA[UTF-8])".into(),
        // Shift-JIS from a writer that escapes byte by byte.
        b"(;C[\x83\\\\];B[ab];W[cd])".into(),
    ];
    for sgf in spellings {
        let expected = [Play(Black, at(0, 1)), Play(White, at(2, 3))];
        assert_eq!(actions(&sgf), expected, "{}", sgf.escape_ascii());
    }
}

#[test]
fn reads_a_hundred_thousand_nested_variations() {
    assert_eq!(actions("(;B[aa]".repeat(100_000) + &")".repeat(100_000)).len(), 100_000);
}

#[test]
fn a_bad_game_is_named_by_line_and_costs_no_other() {
    let games = read("(;B[aa])\n(;SZ[9]\n;B[kk])\n(;GM[3])\n(;SZ[9:13])\n(;B[bb])\n(;B[cc]");
    let found: Vec<_> = games
        .iter()
        .map(|game| game.as_ref().err().map(|e| e.split_once(", ").unwrap().1))
        .collect();
    let expected = [
        None,
        Some("line 3: B[kk] is not a point of a 9×9 board"),
        Some("line 4: GM[3] is another game than Go"),
        Some("line 5: SZ[9:13] is not a square board of 1 to 52"),
        None,
        Some("line 7: the file ends inside a game"),
    ];
    assert_eq!(found, expected);
}

#[test]
fn what_is_cut_or_no_sgf_is_an_error() {
    for cut in 0..EVERYTHING.len() {
        let text = &EVERYTHING[..cut];
        let cause = match cut {
            0 => "expected an SGF file",
            _ if text.rfind('[') > text.rfind(']') => "a value has no closing bracket",
            _ if text.ends_with(char::is_uppercase) => "a property has no value",
            _ => "the file ends inside a game",
        };
        let games = read(text);
        assert!(matches!(&games[..], [Err(error)] if error.contains(cause)), "{text}: {games:?}");
    }
    let last = |sgf: &str| read(sgf).pop().unwrap().unwrap_err();
    assert!(last("<html><script>for(;;){}</script>").contains("HTML page"));
    assert!(last("(;B[aa]);W[bb])").contains("outside any game"));
    assert!(last(&format!("(;SZ[52]{})", ";AB[aa:ZZ]".repeat(400))).contains("past 1048576"));
}

#[test]
fn each_game_of_a_collection_may_have_its_own_encoding() {
    let games = read(b"(;B[aa]C[caf\xe9];W[bb];B[cc])(;B[cc]C[\x95\x5c];W[dd];B[ee])");
    assert_eq!(Vec::from_iter(games.into_iter().map(|game| game.unwrap().moves())), [3, 3]);
}

/// Each game's number of moves, or a word of its error.
fn outline(sgf: &str, words: &[&str]) -> Vec<String> {
    let word = |error: String| {
        words
            .iter()
            .find(|word| error.contains(**word))
            .map_or(error.clone(), |word| word.to_string())
    };
    read(sgf)
        .into_iter()
        .map(|game| game.map_or_else(word, |game| game.moves().to_string()))
        .collect()
}

#[test]
fn a_stray_parenthesis_gives_no_half_game() {
    let next = "(;GM[1];B[aa])";
    for broken in [
        "(;SZ[9];B[aa];W[bb]);B[cc];W[dd])",
        "(;SZ[9];B[aa]C[(see [1])];W[bb])",
        "(;SZ[9];B[aa])C[good];W[bb])",
        "(;SZ[9];B[aa])(;W[bb];B[cc])(;W[dd]))",
        "(;SZ[9];B[aa])(;C[x];W[bb])(;C[y];W[dd]))",
        "(;SZ[9];B[aa]);C[hi]W[bb];BL[3]B[cc])",
        "(;SZ[9];B[aa])W[bb])",
        "(;SZ[9];B[aa](;W[bb]);W[cc];B[dd])",
        "(;SZ[9];B[aa];W[bb]",
        "(;SZ[9];B[aa];C[cut short",
        "(;SZ[9];B[aa];W[b",
    ] {
        let found = outline(&format!("{next}{broken}\n{next}"), &["parenthesis"]);
        assert_eq!(found, ["1", "parenthesis", "1"], "{broken}");
    }
    assert_eq!(outline(r"(;(;GM[1]C[(;GM[1\])];B[aa]))", &[]), ["1"]);
    assert_eq!(outline("(;B[aa]!)\n(;B[bb])\n(;PB[x];B[cc])", &["lost too"]), ["lost too", "1"]);
    assert_eq!(outline("(;SZ[9];B[aa]))", &[]), ["1"]);
    assert_eq!(outline("(;B[aa])\n;GM[1];B[bb])", &["parenthesis"]), ["1", "parenthesis"]);
}

#[test]
fn an_unescaped_bracket_is_named_and_costs_one_game() {
    for value in
        ["PB[Ann[2k]]", "C[Ann [2k]: hi]", "C[a [b] c]", "PB[a]b]", "C[1]2]", "C[[1] or [2]]"]
    {
        let found = outline(&format!("(;{value};B[aa])\n(;FF[4];B[aa];W[bb])"), &["escaped"]);
        assert_eq!(found, ["escaped", "2"], "{value}");
    }
    assert_eq!(outline("(;C[a]!;B[aa])", &["escaped", "unexpected"]), ["unexpected"]);
}

#[test]
fn one_step_off_the_board_in_both_directions_is_a_pass() {
    assert_eq!(actions("(;SZ[9];B[jj];W[tt];B[``])"), [Pass(Black), Pass(White), Pass(Black)]);
    assert_eq!(actions("(;SZ[26];B[AA])"), [Pass(Black)]);
    for node in ["B[ja]", "B[kk]", "AB[jj]"] {
        let error = read(format!("(;SZ[9];{node})")).remove(0).unwrap_err();
        assert!(error.contains("is not a point of a 9×9 board"), "{node}: {error}");
    }
}

#[test]
fn a_cut_line_of_an_sgfs_file_costs_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("selfplay.SGFS");
    std::fs::write(&path, "\u{feff}(;B[aa])\r\n(;B[aa];W[b\r\n\r\n(;B[aa];W[bb])\r\n").unwrap();
    assert_eq!(tallow_go::find_sgf(&[&folder]).unwrap(), std::slice::from_ref(&path));
    let [first, cut, last] = read_sgf(&path).try_into().unwrap();
    assert_eq!([first.unwrap().moves(), last.unwrap().moves()], [1, 2]);
    assert!(cut.unwrap_err().to_string().contains("line 2"));
}
