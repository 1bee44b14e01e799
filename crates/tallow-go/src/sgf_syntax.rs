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
}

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
                return Err(Fault { byte, cause: "the file ends inside a game".into() });
            };
            self.at += 1;
            match next {
                b'(' => (depth, node, name) = (depth + 1, node + 1, None),
                b')' => (depth, on_main_line, name) = (depth - 1, false, None),
                b';' => (node, name) = (node + 1, None),
                b'[' => {
                    let cause = || "a value has no property name".into();
                    let name = name.ok_or_else(|| Fault { byte, cause: cause() })?;
                    let text = self.value(byte)?;
                    self.values_read += 1;
                    if on_main_line {
                        line.push(Value { node, name, text, byte });
                    }
                }
                _ if next.is_ascii_alphabetic() => {
                    let Some(length) = property_name(&self.bytes[byte..]) else {
                        return Err(Fault { byte, cause: "a property has no value".into() });
                    };
                    (name, self.at) = (Some(&self.bytes[byte..byte + length]), byte + length);
                }
                _ if next.is_ascii_whitespace() => {}
                _ => {
                    let cause = format!("unexpected '{}' between properties", next.escape_ascii());
                    return Err(Fault { byte, cause });
                }
            }
        }
        Ok(true)
    }

    /// Passes over a mail header or other text, up to a parenthesis that opens a node.
    fn enter_game(&mut self) -> Result<bool, Fault> {
        while let Some(&next) = self.bytes.get(self.at) {
            self.at += 1;
            let rest = &self.bytes[self.at..];
            match next {
                b'(' if opens_a_game(rest.trim_ascii_start()) => return Ok(true),
                b';' if matches!(rest.trim_ascii_start(), [b'B' | b'W', b'[', ..]) => {
                    let cause = "a move is outside any game (is a parenthesis wrong?)".into();
                    return Err(Fault { byte: self.at - 1, cause });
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
        Err(Fault { byte: opened_at, cause: "a value has no closing bracket".into() })
    }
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
