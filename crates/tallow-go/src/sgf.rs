//! What SGF's properties mean: from a file to games.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use crate::sgf_syntax::{Fault, LeadBytes, Scanner, Value};
use crate::{Action, Color, Error, Game, Point};

const MAX_FILE_BYTES: u64 = 1 << 30;
/// A rectangle of five bytes can stand for 2,704 stones, so the file's size bounds nothing.
const MAX_ACTIONS: usize = 1 << 20;
pub(crate) const MAX_BOARD_SIZE: u8 = 52;

/// The files named, whatever they are called, and the `*.sgf` files under the folders named.
pub fn find_sgf(paths: &[impl AsRef<Path>]) -> Result<Vec<PathBuf>, Error> {
    let is_sgf = |path: &Path| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("sgf"));
    let mut files = Vec::new();
    for root in paths.iter().map(AsRef::as_ref) {
        files.extend(tallow_files::walk(root, |path| path == root || is_sgf(path))?);
    }
    Ok(files)
}

/// Each game of an SGF file, or why it can't be read; never an empty list.
///
/// A bad value costs its own game. Broken syntax also costs the rest of the file.
pub fn read_sgf(path: impl AsRef<Path>) -> Vec<Result<Game, Error>> {
    let path = path.as_ref();
    let raw = match tallow_files::read_bounded(path, MAX_FILE_BYTES) {
        Ok(raw) => raw,
        Err(error) => return vec![Err(error.into())],
    };
    let bytes = without_utf16(&raw);
    let games = match tallow_files::identify(&bytes) {
        Some(_) => Vec::new(),
        None => likeliest_reading(&bytes),
    };
    if games.is_empty() {
        let found = tallow_files::identify(&bytes).unwrap_or("no game in it").into();
        let (path, expected) = (path.to_owned(), "an SGF file".into());
        return vec![Err(tallow_files::Error::WrongKind { path, expected, found }.into())];
    }
    let (mut line, mut counted) = (1, 0);
    let mut locate = |Fault { byte, cause }| {
        line += bytes[counted..byte].iter().filter(|&&byte| byte == b'\n').count();
        counted = byte;
        Error::Sgf { path: path.to_owned(), line, cause }
    };
    games.into_iter().map(|game| game.map_err(&mut locate)).collect()
}

fn without_utf16(bytes: &[u8]) -> Cow<'_, [u8]> {
    let encoding = match bytes {
        [0xff, 0xfe, ..] | [b'(', 0, ..] => encoding_rs::UTF_16LE,
        [0xfe, 0xff, ..] | [0, b'(', ..] => encoding_rs::UTF_16BE,
        _ => return bytes.into(),
    };
    encoding.decode(bytes).0.into_owned().into_bytes().into()
}

/// No text is kept, so the encoding matters only for where values end, and `CA` is too often
/// absent or wrong to settle that. A wrong guess either swallows properties or breaks the syntax:
/// the reading that finds the most values is the right one.
fn likeliest_reading(bytes: &[u8]) -> Vec<Result<Game, Fault>> {
    let ambiguous = str::from_utf8(bytes).is_err()
        && bytes.windows(2).any(|pair| matches!(pair, [0x81..=0xff, b'\\' | b']']));
    let guesses: &[_] = if ambiguous {
        &[LeadBytes::High, LeadBytes::ShiftJis, LeadBytes::None]
    } else {
        &[LeadBytes::None]
    };
    let readings = guesses.iter().map(|&guess| {
        let (mut scanner, mut line, mut games) =
            (Scanner::new(bytes, guess), Vec::new(), Vec::new());
        loop {
            let (start, before) = (scanner.at, scanner.values_read);
            match scanner.next_game(&mut line) {
                Ok(true) => {
                    // Files that were joined may each have had their own encoding.
                    let others = guesses.iter().filter(|&&other| other != guess);
                    let fuller =
                        others.filter_map(|&other| whole_game(&bytes[..scanner.at], start, other));
                    let fuller = fuller
                        .filter(|&(values, _)| values > scanner.values_read - before)
                        .max_by_key(|&(values, _)| values);
                    games.push(game_of(fuller.as_ref().map_or(&line, |(_, line)| line)));
                }
                Ok(false) => return ((scanner.values_read, true), games),
                Err(fault) => {
                    games.push(Err(fault));
                    return ((scanner.values_read, false), games);
                }
            }
        }
    });
    readings.max_by_key(|(score, _)| *score).map(|(_, games)| games).unwrap_or_default()
}

/// The count of values and the main line, if with this guess one game runs from `start` to the end.
fn whole_game(bytes: &[u8], start: usize, guess: LeadBytes) -> Option<(usize, Vec<Value<'_>>)> {
    let (mut scanner, mut line) = (Scanner::new(bytes, guess), Vec::new());
    scanner.at = start;
    (scanner.next_game(&mut line).ok()? && scanner.at == bytes.len())
        .then_some((scanner.values_read, line))
}

/// The name's capitals (`SiZe` is `SZ`), if there are one or two. A name with none is taken as
/// typed in the wrong case, rather than lose its move.
fn short_name(name: &[u8]) -> Option<[u8; 2]> {
    let has_capital = name.iter().any(u8::is_ascii_uppercase);
    let mut letters = name.iter().filter(|letter| !(has_capital && letter.is_ascii_lowercase()));
    let mut next = || letters.next().map(u8::to_ascii_uppercase);
    Some([next()?, next().unwrap_or(b' ')]).filter(|_| next().is_none())
}

fn game_of(line: &[Value<'_>]) -> Result<Game, Fault> {
    let find = |name: &[u8; 2]| line.iter().find(|value| short_name(value.name) == Some(*name));
    if let Some(kind) = find(b"GM").filter(|kind| !matches!(kind.text.trim_ascii(), b"1" | b"")) {
        return Err(fault(kind, "is another game than Go"));
    }
    let size = find(b"SZ").map_or(Ok(19), board_size)?;
    let mut actions = Vec::new();
    for node in line.chunk_by(|a, b| a.node == b.node) {
        let first = actions.len();
        for value in node {
            match short_name(value.name).as_ref() {
                Some(b"B ") => actions.push(play(Color::Black, value, size)?),
                Some(b"W ") => actions.push(play(Color::White, value, size)?),
                Some(b"AB") => {
                    actions.extend(points(value, size)?.map(|p| Action::Setup(Color::Black, p)))
                }
                Some(b"AW") => {
                    actions.extend(points(value, size)?.map(|p| Action::Setup(Color::White, p)))
                }
                Some(b"AE") => actions.extend(points(value, size)?.map(Action::Clear)),
                _ => {}
            }
            if actions.len() > MAX_ACTIONS {
                return Err(fault(value, &format!("is past {MAX_ACTIONS} moves and stones")));
            }
        }
        if actions.len() > first + 1 {
            let (mut setup, moves): (Vec<_>, Vec<_>) =
                actions.drain(first..).partition(|a| !a.is_move());
            setup.sort_unstable();
            setup.dedup();
            actions.extend(setup.into_iter().chain(moves));
        }
    }
    Ok(Game { size, actions })
}

fn board_size(value: &Value<'_>) -> Result<u8, Fault> {
    let text = String::from_utf8_lossy(value.text);
    let (columns, rows) = text.split_once(':').unwrap_or((&text, &text));
    let side =
        |text: &str| (1..=MAX_BOARD_SIZE).find(|&side| text.trim().parse() == Ok(f64::from(side)));
    let size = side(columns).filter(|&size| side(rows) == Some(size));
    size.ok_or_else(|| fault(value, &format!("is not a square board of 1 to {MAX_BOARD_SIZE}")))
}

fn play(color: Color, value: &Value<'_>, size: u8) -> Result<Action, Fault> {
    match value.text.trim_ascii() {
        b"" => Ok(Action::Pass(color)),
        b"tt" if size <= 19 => Ok(Action::Pass(color)),
        text => Ok(Action::Play(color, point(text, value, size)?)),
    }
}

/// One point, a rectangle (`dr:ds`), or nothing.
fn points(value: &Value<'_>, size: u8) -> Result<impl Iterator<Item = Point>, Fault> {
    let corners = match value.text.trim_ascii() {
        b"" => None,
        &[a, b, b':', c, d] => Some((point(&[a, b], value, size)?, point(&[c, d], value, size)?)),
        text => Some(point(text, value, size).map(|only| (only, only))?),
    };
    Ok(corners.into_iter().flat_map(|(a, b)| {
        let columns = a.column.min(b.column)..=a.column.max(b.column);
        let rows = a.row.min(b.row)..=a.row.max(b.row);
        rows.flat_map(move |row| columns.clone().map(move |column| Point { row, column }))
    }))
}

fn point(text: &[u8], value: &Value<'_>, size: u8) -> Result<Point, Fault> {
    let line = |letter: u8| match letter {
        b'a'..=b'z' => letter - b'a',
        b'A'..=b'Z' => letter - b'A' + 26,
        _ => u8::MAX,
    };
    match *text {
        [column, row] if line(column).max(line(row)) < size => {
            Ok(Point { row: line(row), column: line(column) })
        }
        _ => Err(fault(value, &format!("is not a point of a {size}×{size} board"))),
    }
}

fn fault(value: &Value<'_>, problem: &str) -> Fault {
    let shown = &value.text[..value.text.len().min(20)];
    let cause = format!("{}[{}] {problem}", value.name.escape_ascii(), shown.escape_ascii());
    Fault { byte: value.byte, cause }
}
