//! SGF's grammar: from bytes to the properties on each game's main line.
//!
//! Nesting is a counter, not recursion, so no depth of variations can exhaust the stack.

/// Which bytes begin a two-byte character, whose second byte may look like `\` or `]`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LeadBytes {
    /// UTF-8, Latin-1, GB2312, EUC-KR, and writers that escape byte by byte.
    None,
    ShiftJis,
    /// GBK and Big5.
    High,
}

impl LeadBytes {
    fn contains(self, byte: u8) -> bool {
        match self {
            Self::None => false,
            Self::ShiftJis => matches!(byte, 0x81..=0x9f | 0xe0..=0xfc),
            Self::High => matches!(byte, 0x81..=0xfe),
        }
    }
}

/// A fault, and the offset at which it is.
pub(crate) struct Fault {
    pub(crate) byte: usize,
    pub(crate) cause: String,
    /// Whether it shows that the game before was closed too early.
    pub(crate) cuts_last_game: bool,
}

impl Fault {
    pub(crate) fn new(byte: usize, cause: impl Into<String>) -> Self {
        Self { byte, cause: cause.into(), cuts_last_game: false }
    }
}

/// The values that are searched for a move. With no bound, nested roots would take quadratic time.
const LOOK_BACK: usize = 256;
/// Properties that stand only in a game's first node.
const OF_THE_ROOT: [&[u8; 3]; 5] = [b"GM[", b"FF[", b"SZ[", b"CA[", b"AP["];
/// These nearly always stand there too.
const OF_THE_GAME: [&[u8; 3]; 7] = [b"EV[", b"GN[", b"PB[", b"PW[", b"DT[", b"KM[", b"RU["];

/// One value of one property.
pub(crate) struct Value<'a> {
    /// The node's number on the main line.
    pub(crate) node: usize,
    /// The property's name as written, which may hold lower-case letters.
    pub(crate) name: &'a [u8],
    pub(crate) text: &'a [u8],
    pub(crate) byte: usize,
}

pub(crate) struct Scanner<'a> {
    bytes: &'a [u8],
    pub(crate) at: usize,
    lead_bytes: LeadBytes,
    /// The values read so far, those of variations included.
    pub(crate) values_read: usize,
}

impl<'a> Scanner<'a> {
    pub(crate) fn new(bytes: &'a [u8], lead_bytes: LeadBytes) -> Self {
        Self { bytes, at: 0, lead_bytes, values_read: 0 }
    }

    /// Puts the next game's main line in `line`. False if there is no further game.
    pub(crate) fn next_game(&mut self, line: &mut Vec<Value<'a>>) -> Result<bool, Fault> {
        line.clear();
        if !self.enter_game()? {
            return Ok(false);
        }
        let mut depth = 1usize;
        // The main line takes the first variation at every fork, so it ends at the first `)`.
        let mut on_main_line = true;
        let mut node = 0;
        // Of the property whose values come next.
        let mut name = None;
        // At this depth, a node would go on with a main line that has ended.
        let mut lowest_fork = usize::MAX;
        while depth > 0 {
            let byte = self.at;
            let Some(&next) = self.bytes.get(byte) else {
                return Err(Fault::new(byte, "the file ends inside a game"));
            };
            self.at += 1;
            match next {
                b'(' if on_main_line && self.interrupts(byte, line) => {
                    return Err(self.cut_at(byte));
                }
                b'(' => {
                    depth += 1;
                    node += 1;
                    name = None;
                }
                b')' => {
                    depth -= 1;
                    on_main_line = false;
                    name = None;
                    lowest_fork = lowest_fork.min(depth);
                }
                b';' if depth == lowest_fork => {
                    return Err(Fault::new(
                        byte,
                        "a node follows a variation (is a parenthesis wrong?)",
                    ));
                }
                b';' => {
                    node += 1;
                    name = None;
                }
                b'[' => {
                    let name =
                        name.ok_or_else(|| Fault::new(byte, "a value has no property name"))?;
                    let text = self.value(byte)?;
                    if let Some(start) = self.game_within(text) {
                        return Err(self.cut_at(byte + 1 + start));
                    }
                    self.values_read += 1;
                    if on_main_line {
                        line.push(Value { node, name, text, byte });
                    }
                }
                _ if next.is_ascii_alphabetic() => {
                    let Some(length) = property_name(&self.bytes[byte..]) else {
                        return Err(self.stray_text(byte, "a property has no value"));
                    };
                    name = Some(&self.bytes[byte..byte + length]);
                    self.at = byte + length;
                }
                _ if next.is_ascii_whitespace() => {}
                _ => {
                    let cause = format!("unexpected '{}' between properties", next.escape_ascii());
                    return Err(self.stray_text(byte, &cause));
                }
            }
        }
        Ok(true)
    }

    /// After a fault, goes on to the next text that looks like a game's start. True if it passes
    /// what may have been the start of another.
    pub(crate) fn skip_broken_game(&mut self) -> bool {
        let end = self.bytes.len();
        let start = self.at.min(end);
        let is_game = |&at: &usize| first_node(&self.bytes[at..]).is_some_and(begins_as_game);
        self.at = (start..end).find(is_game).unwrap_or(end);
        self.bytes[start..self.at].windows(3).any(|bytes| bytes == b"\n(;")
    }

    /// Whether this parenthesis opens another game, not a variation. Some files wrap their game in
    /// an empty one.
    fn interrupts(&self, byte: usize, line: &[Value<'_>]) -> bool {
        first_node(&self.bytes[byte..]).is_some_and(begins_as_root)
            && line.iter().rev().take(LOOK_BACK).any(|value| matches!(value.name, b"B" | b"W"))
    }

    /// Where a value that was cut short runs into the first value of the next game.
    fn game_within(&self, text: &[u8]) -> Option<usize> {
        let bracket = text.iter().rposition(|byte| b"[]".contains(byte))?;
        let start = text[..bracket].iter().rposition(|&byte| byte == b'(')?;
        let node =
            first_node(&text[start..=bracket]).filter(|node| node.trim_ascii_start().len() == 3)?;
        begins_as_game(node).then_some(start)
    }

    fn cut_at(&mut self, next_game: usize) -> Fault {
        self.at = next_game;
        Fault::new(
            next_game,
            "a game is cut short, or lacks a parenthesis: another begins within it",
        )
    }

    /// Where a parenthesis stands that closes nothing, if one is next.
    pub(crate) fn surplus_parenthesis(&self) -> Option<usize> {
        let rest = self.bytes.get(self.at..)?.trim_ascii_start();
        rest.starts_with(b")").then(|| self.bytes.len() - rest.len())
    }

    /// Text between properties is most often the rest of a value that ended too early.
    fn stray_text(&self, byte: usize, cause: &str) -> Fault {
        let is_bracket = |byte: &&u8| b"[]".contains(byte);
        let closes_again = self.bytes[byte..].iter().find(is_bracket) == Some(&b']');
        let mut brackets_before = self.bytes[..byte].iter().rev().filter(is_bracket).skip(1);
        let was_nested = [brackets_before.next(), brackets_before.next()] == [Some(&b'['); 2];
        let hint = match closes_again || was_nested {
            true => r"; likely a ] in the value before is not escaped as \]",
            false => "",
        };
        Fault::new(byte, format!("{cause}{hint}"))
    }

    /// Passes over a mail header or other text, up to a parenthesis that opens a node.
    fn enter_game(&mut self) -> Result<bool, Fault> {
        let start = self.at;
        while let Some(&next) = self.bytes.get(self.at) {
            let byte = self.at;
            self.at += 1;
            let rest = &self.bytes[self.at..];
            if next == b'(' && opens_a_game(rest.trim_ascii_start()) {
                return Ok(true);
            }
            if self.is_move_at(byte) {
                // Root properties would make it a new game that lacks its opening.
                let is_new =
                    (start..byte).any(|at| begins_as_root(&self.bytes[at..byte.min(at + 3)]));
                let cause = "a move is outside any game (is a parenthesis wrong?)";
                return Err(Fault { cuts_last_game: !is_new, ..Fault::new(byte, cause) });
            }
        }
        Ok(false)
    }

    fn is_move_at(&self, byte: usize) -> bool {
        let before = || self.bytes[..byte].trim_ascii_end().last();
        matches!(self.bytes[byte..], [b'B' | b'W', b'[', ..])
            && matches!(before(), Some(b';' | b']' | b')'))
    }

    /// The text up to the closing bracket, still escaped.
    fn value(&mut self, opened_at: usize) -> Result<&'a [u8], Fault> {
        let mut escaped = false;
        while let Some(&next) = self.bytes.get(self.at) {
            self.at += 1 + usize::from(self.lead_bytes.contains(next));
            if next == b']' && !escaped {
                return Ok(&self.bytes[opened_at + 1..self.at - 1]);
            }
            escaped = next == b'\\' && !escaped;
        }
        Err(Fault::new(opened_at, "a value has no closing bracket"))
    }
}

/// What follows `(;`.
fn first_node(bytes: &[u8]) -> Option<&[u8]> {
    bytes.strip_prefix(b"(")?.trim_ascii_start().strip_prefix(b";")
}

/// Whether a property of this name tells a game from a variation.
pub(crate) fn marks_a_game(name: &[u8]) -> bool {
    OF_THE_ROOT.iter().chain(&OF_THE_GAME).any(|start| start[..2] == *name)
}

fn begins_as_game(node: &[u8]) -> bool {
    matches!(node.trim_ascii_start(), [a, b, b'[', ..] if marks_a_game(&[*a, *b]))
}

fn begins_as_root(node: &[u8]) -> bool {
    OF_THE_ROOT.iter().any(|start| node.trim_ascii_start().starts_with(*start))
}

/// What follows a parenthesis. Prose has `(;-)` and `(Joe [5k])`; old games lack the semicolon.
fn opens_a_game(rest: &[u8]) -> bool {
    match rest {
        [b';', node @ ..] => node.trim_ascii_start().first() != Some(&b'-'),
        [b'A'..=b'Z', ..] => property_name(rest).is_some_and(|length| rest[length] == b'['),
        _ => rest.is_empty(),
    }
}

/// The length of the name that `bytes` begin with, if a value follows it.
fn property_name(bytes: &[u8]) -> Option<usize> {
    let length = bytes.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    let is_name = bytes.first().is_some_and(u8::is_ascii_alphabetic);
    (is_name && bytes[length..].trim_ascii_start().starts_with(b"[")).then_some(length)
}
