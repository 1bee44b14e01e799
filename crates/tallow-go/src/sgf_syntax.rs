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

/// Properties that stand only in a game's first node.
const OF_THE_ROOT: [&[u8; 3]; 5] = [b"GM[", b"FF[", b"SZ[", b"CA[", b"AP["];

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
        // The main line takes the first variation at every fork, so it ends at the first `)`.
        let (mut depth, mut on_main_line, mut node, mut name) = (1usize, true, 0, None);
        while depth > 0 {
            let byte = self.at;
            let Some(&next) = self.bytes.get(byte) else {
                return Err(Fault::new(byte, "the file ends inside a game"));
            };
            self.at += 1;
            match next {
                b'(' => (depth, node, name) = (depth + 1, node + 1, None),
                b')' => (depth, on_main_line, name) = (depth - 1, false, None),
                b';' => (node, name) = (node + 1, None),
                b'[' => {
                    let name =
                        name.ok_or_else(|| Fault::new(byte, "a value has no property name"))?;
                    let text = self.value(byte)?;
                    self.values_read += 1;
                    if on_main_line {
                        line.push(Value { node, name, text, byte });
                    }
                }
                _ if next.is_ascii_alphabetic() => {
                    let Some(length) = property_name(&self.bytes[byte..]) else {
                        return Err(self.stray_text(byte, "a property has no value"));
                    };
                    (name, self.at) = (Some(&self.bytes[byte..byte + length]), byte + length);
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

    /// After a fault, goes on to the next text that can only be a game's start.
    pub(crate) fn skip_broken_game(&mut self) {
        let is_root = |rest: &[u8]| {
            let node = rest.strip_prefix(b"(").map(<[u8]>::trim_ascii_start);
            node.and_then(|node| node.strip_prefix(b";")).is_some_and(begins_as_root)
        };
        let end = self.bytes.len();
        self.at = (self.at..end).find(|&at| is_root(&self.bytes[at..])).unwrap_or(end);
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
            self.at += 1;
            let rest = &self.bytes[self.at..];
            match next {
                b'(' if opens_a_game(rest.trim_ascii_start()) => return Ok(true),
                b';' if matches!(rest.trim_ascii_start(), [b'B' | b'W', b'[', ..]) => {
                    let byte = self.at - 1;
                    // Root properties would make it a new game that lacks its opening.
                    let is_new = (start..byte).any(|at| begins_as_root(&self.bytes[at..at + 3]));
                    let cause = "a move is outside any game (is a parenthesis wrong?)";
                    return Err(Fault { cuts_last_game: !is_new, ..Fault::new(byte, cause) });
                }
                _ => {}
            }
        }
        Ok(false)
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
