//! Cuts PTX into tokens.

use crate::error::{Result, fail};

/// A word, a directive with its dot, a number, a quoted string or one punctuation mark.
#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub text: &'a str,
    pub line: u32,
}

pub(super) fn tokens(source: &str) -> Result<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    let mut line = 1;
    let mut rest = source;
    while let Some(first) = rest.chars().next() {
        let length = if rest.starts_with("//") {
            rest.find('\n').unwrap_or(rest.len())
        } else if let Some(comment) = rest.strip_prefix("/*") {
            let Some(end) = comment.find("*/") else {
                fail!(InvalidPtx, "PTX line {line}: a comment never ends");
            };
            end + "/**/".len()
        } else if first.is_ascii_whitespace() {
            1
        } else {
            let Some(length) = token_length(rest) else {
                fail!(InvalidPtx, "PTX line {line}: no token starts with {first:?}");
            };
            tokens.push(Token { text: &rest[..length], line });
            length
        };
        line += rest[..length].bytes().filter(|&byte| byte == b'\n').count() as u32;
        rest = &rest[length..];
    }
    Ok(tokens)
}

fn token_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    match bytes[0] {
        b'"' => Some(text[1..].find('"')? + 2),
        // A directive ends at the next dot, as in `.reg.b32`.
        b'.' => Some(1 + bytes[1..].iter().take_while(|&&byte| is_in_word(byte)).count()),
        first if is_in_word(first) => Some(word_length(bytes)),
        first if first.is_ascii_punctuation() => Some(1),
        _ => None,
    }
}

/// A word keeps its dots and double colons, as in `ld.shared::cta.f32` and `%tid.x`.
fn word_length(bytes: &[u8]) -> usize {
    let mut length = 0;
    loop {
        match bytes[length..] {
            [b':', b':', ..] => length += 2,
            [byte, ..] if is_in_word(byte) || byte == b'.' => length += 1,
            _ => return length,
        }
    }
}

pub(super) fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'%')
}
