//! What SGF's properties mean: from a main line to a game.

use crate::sgf_syntax::{Fault, Value};
use crate::{Action, Color, Game, Point};

/// A rectangle of five bytes can stand for 2,704 stones, so the file's size bounds nothing.
const MAX_ACTIONS: usize = 1 << 20;
pub(crate) const MAX_BOARD_SIZE: u8 = 52;

/// A game, and what packing must know beyond its actions.
pub(crate) struct Parsed {
    pub(crate) game: Game,
    /// The handicap that it states, if White starts and its stones are not there.
    pub(crate) missing_handicap: Option<u32>,
}

/// The name's capitals (`SiZe` is `SZ`), if there are one or two. A name with none is taken as
/// typed in the wrong case, rather than lose its move.
fn short_name(name: &[u8]) -> Option<[u8; 2]> {
    let has_capital = name.iter().any(u8::is_ascii_uppercase);
    let mut letters = name.iter().filter(|letter| !(has_capital && letter.is_ascii_lowercase()));
    let mut next = || letters.next().map(u8::to_ascii_uppercase);
    let short = [next()?, next().unwrap_or(b' ')];
    if next().is_some() { None } else { Some(short) }
}

/// A game's first node hardly ever has a move, and a variation's nearly always has.
pub(crate) fn begins_with_move(line: &[Value<'_>]) -> bool {
    let mut first_node = line.iter().take_while(|value| value.node == line[0].node);
    first_node.any(|value| matches!(short_name(value.name), Some([b'B' | b'W', b' '])))
}

pub(crate) fn game_of(line: &[Value<'_>]) -> Result<Parsed, Fault> {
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
    let missing_handicap = find(b"HA").and_then(|handicap| missing_stones(handicap, &actions));
    Ok(Parsed { game: Game { size, actions }, missing_handicap })
}

/// Where Black starts, the stones may be among the moves, or the handicap may be a slip.
fn missing_stones(handicap: &Value<'_>, actions: &[Action]) -> Option<u32> {
    let stones = str::from_utf8(handicap.text).ok()?.trim().parse::<f64>().ok()? as u32;
    let is_stone =
        |action: &&Action| matches!(action, Action::Play(..) | Action::Setup(Color::Black, _));
    let white_starts = matches!(actions.iter().find(is_stone)?, Action::Play(Color::White, _));
    (stones >= 2 && white_starts).then_some(stones)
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
        // Some programs write a pass one step before the board, and others one step after it.
        b"``" => Ok(Action::Pass(color)),
        &[column, row] if [line(column), line(row)] == [size; 2] => Ok(Action::Pass(color)),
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
    match *text {
        [column, row] if line(column).max(line(row)) < size => {
            Ok(Point { row: line(row), column: line(column) })
        }
        _ => Err(fault(value, &format!("is not a point of a {size}×{size} board"))),
    }
}

fn line(letter: u8) -> u8 {
    match letter {
        b'a'..=b'z' => letter - b'a',
        b'A'..=b'Z' => letter - b'A' + 26,
        _ => u8::MAX,
    }
}

fn fault(value: &Value<'_>, problem: &str) -> Fault {
    let shown = &value.text[..value.text.len().min(20)];
    let cause = format!("{}[{}] {problem}", value.name.escape_ascii(), shown.escape_ascii());
    Fault::new(value.byte, cause)
}
