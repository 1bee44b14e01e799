//! From an SGF file's bytes to its games, whatever its encoding.

use std::borrow::Cow;
use std::path::Path;

use tallow_files::has_extension;

use crate::sgf_properties::{Parsed, begins_with_move, game_of};
use crate::sgf_syntax::{Fault, LeadBytes, Scanner, Value, marks_a_game};
use crate::{Error, Game};

const MAX_FILE_BYTES: u64 = 1 << 30;

/// Each game of an SGF file, or why it can't be read; never an empty list.
///
/// A bad value costs its own game. Broken syntax also costs what follows, up to the next line of a
/// `.sgfs` file, or else the next game that begins with a property such as `GM` or `PB`.
pub fn read_sgf(path: impl AsRef<Path>) -> Vec<Result<Game, Error>> {
    let parsed = read(path.as_ref());
    parsed.into_iter().map(|parsed| Ok(parsed?.game)).collect()
}

pub(crate) fn read(path: &Path) -> Vec<Result<Parsed, Error>> {
    match tallow_files::read_bounded(path, MAX_FILE_BYTES) {
        Ok(raw) => parse(path, &raw),
        Err(error) => vec![Err(error.into())],
    }
}

pub(crate) fn parse(path: &Path, raw: &[u8]) -> Vec<Result<Parsed, Error>> {
    let bytes = without_utf16(raw);
    let games = match tallow_files::identify(&bytes) {
        Some(_) => Vec::new(),
        None if has_extension(path, &["sgfs"]) => line_by_line(&bytes),
        None => likeliest_reading(&bytes),
    };
    if games.is_empty() {
        let found = tallow_files::identify(&bytes).unwrap_or("no game in it").into();
        let path = path.to_owned();
        let expected = "an SGF file".into();
        return vec![Err(tallow_files::Error::WrongKind { path, expected, found }.into())];
    }
    let mut line = 1;
    let mut counted = 0;
    let mut locate = |Fault { byte, cause, .. }| {
        line += bytes[counted..byte.max(counted)].iter().filter(|&&byte| byte == b'\n').count();
        counted = byte.max(counted);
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

/// Each line that begins with `(;` begins a game, so one that is cut short costs no other.
fn line_by_line(bytes: &[u8]) -> Vec<Result<Parsed, Fault>> {
    let begins_game = |&at: &usize| matches!(bytes[at - 1..], [b'\n' | b'\r', b'(', b';', ..]);
    let mut games = Vec::new();
    let mut start = 0;
    for end in (1..bytes.len()).filter(begins_game).chain([bytes.len()]) {
        let in_file = |fault: Fault| Fault { byte: start + fault.byte, ..fault };
        let of_line = likeliest_reading(bytes[start..end].trim_ascii_end());
        games.extend(of_line.into_iter().map(|game| game.map_err(in_file)));
        start = end;
    }
    games
}

/// No text is kept, so the encoding matters only for where values end, and `CA` is too often
/// absent or wrong to settle that. A wrong guess either swallows properties or breaks the syntax:
/// the reading that finds the most values is the right one.
fn likeliest_reading(bytes: &[u8]) -> Vec<Result<Parsed, Fault>> {
    let ambiguous = str::from_utf8(bytes).is_err()
        && bytes.windows(2).any(|pair| matches!(pair, [0x81..=0xff, b'\\' | b']']));
    let guesses: &[_] = if ambiguous {
        &[LeadBytes::High, LeadBytes::ShiftJis, LeadBytes::None]
    } else {
        &[LeadBytes::None]
    };
    let readings = guesses.iter().map(|&guess| Reading::new(bytes, guess, guesses));
    let best = readings.max_by_key(|reading| (reading.scanner.values_read, reading.is_sound));
    best.map(|reading| reading.games).unwrap_or_default()
}

/// A file as it reads with one guess at its encoding.
struct Reading<'a> {
    bytes: &'a [u8],
    scanner: Scanner<'a>,
    other_guesses: Vec<LeadBytes>,
    games: Vec<Result<Parsed, Fault>>,
    /// The last of `games` that began as a game does, not as a variation.
    last_root: Option<usize>,
    is_sound: bool,
}

impl<'a> Reading<'a> {
    fn new(bytes: &'a [u8], guess: LeadBytes, guesses: &[LeadBytes]) -> Self {
        let mut reading = Self {
            bytes,
            scanner: Scanner::new(bytes, guess),
            other_guesses: guesses.iter().copied().filter(|&other| other != guess).collect(),
            games: Vec::new(),
            last_root: None,
            is_sound: true,
        };
        while reading.read_game() {}
        reading
    }

    /// Reads the next game or its fault. False if there is none left.
    fn read_game(&mut self) -> bool {
        let start = self.scanner.at;
        let values_before = self.scanner.values_read;
        let mut line = Vec::new();
        match self.scanner.next_game(&mut line) {
            Ok(false) => return false,
            Ok(true) => {
                let fuller = self.fuller_line(start, self.scanner.values_read - values_before);
                self.add(&fuller.unwrap_or(line));
            }
            Err(mut fault) => {
                self.is_sound = false;
                if fault.cuts_last_game {
                    self.games.pop_if(|game| game.is_ok());
                }
                if self.scanner.skip_broken_game() {
                    fault.cause +=
                        "; games after it that begin with no GM, PB or the like are lost too";
                }
                self.games.push(Err(fault));
                self.last_root = None;
            }
        }
        true
    }

    /// The main line of the game at `start` under another encoding, if that finds more than `values`
    /// values. Files that were joined may each have had their own encoding.
    fn fuller_line(&self, start: usize, values: usize) -> Option<Vec<Value<'a>>> {
        let bytes = &self.bytes[..self.scanner.at];
        let others = self.other_guesses.iter().filter_map(|&other| whole_game(bytes, start, other));
        let fuller = others.filter(|&(found, _)| found > values);
        fuller.max_by_key(|&(found, _)| found).map(|(_, line)| line)
    }

    /// A parenthesis too many before a fork turns a game into its half and its variations. That
    /// shows only after the last of them, where one is left over.
    fn add(&mut self, line: &[Value<'_>]) {
        let is_marked = line.iter().any(|value| marks_a_game(value.name));
        let is_variation = !is_marked && (self.last_root.is_some() || begins_with_move(line));
        if !is_variation {
            self.last_root = Some(self.games.len());
        }
        self.games.push(game_of(line));
        if is_variation
            && let Some(byte) = self.scanner.surplus_parenthesis()
            && let Some(root) = self.last_root.take()
        {
            self.games.truncate(root);
            let cause = "a parenthesis closes nothing, so an earlier one ended the game too soon";
            self.games.push(Err(Fault::new(byte, cause)));
        }
    }
}

/// The count of values and the main line, if with this guess one game runs from `start` to the end.
fn whole_game(bytes: &[u8], start: usize, guess: LeadBytes) -> Option<(usize, Vec<Value<'_>>)> {
    let mut scanner = Scanner::new(bytes, guess);
    scanner.at = start;
    let mut line = Vec::new();
    let has_game = scanner.next_game(&mut line).ok()?;
    (has_game && scanner.at == bytes.len()).then_some((scanner.values_read, line))
}
