//! A faster way to the same ids, for the byte-level tokenizers of GPT-2, Llama 3, Qwen and their kin.
//!
//! `tokenizers` finds words with a backtracking regex, and allocates several times for each. Here an
//! automaton finds them, and each thread remembers the ids of the words that it has seen. Added
//! tokens, normalising and merging stay with `tokenizers`.

use std::ops::Range;

use foldhash::HashMap;
use regex_automata::meta::{Cache, Regex};
use regex_automata::{Anchored, Input};
use tokenizers::pre_tokenizers::PreTokenizerWrapper as Step;
use tokenizers::pre_tokenizers::split::SplitPattern;
use tokenizers::{Model, SplitDelimiterBehavior, Tokenizer};

/// Every pattern ends in this, which is the only part that looks ahead.
const WHITE_SPACE: &str = r"|\s+(?!\S)|\s+";
const GPT2: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+";
/// Each of these matches at any character that is not white space.
const PATTERNS: [&str; 3] = [
    GPT2,
    // Llama 3
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+",
    // Qwen2
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+",
];

const MOST_REMEMBERED_WORDS: usize = 1 << 17;
const MOST_REMEMBERED_TOKENS: usize = 1 << 19;

/// How a tokenizer cuts text into words.
pub(super) struct WordRules {
    /// The tokenizer's pattern, and then a run of white space.
    regex: Regex,
    /// Whether each digit is a word before the pattern applies.
    splits_digits: bool,
}

impl WordRules {
    /// `None` for a tokenizer of another kind.
    pub(super) fn of(tokenizer: &Tokenizer) -> Option<Self> {
        let steps = match tokenizer.get_pre_tokenizer()? {
            Step::Sequence(steps) => steps.as_ref(),
            step => std::slice::from_ref(step),
        };
        let (Step::ByteLevel(last), before) = steps.split_last()? else { return None };
        let (pattern, splits_digits) = match before {
            _ if last.add_prefix_space => return None,
            [] if last.use_regex => (GPT2, false),
            [Step::Digits(digits)] if last.use_regex && digits.individual_digits => (GPT2, true),
            [Step::Split(split)] if !last.use_regex && !split.invert => {
                let SplitPattern::Regex(pattern) = &split.pattern else { return None };
                if split.behavior != SplitDelimiterBehavior::Isolated {
                    return None;
                }
                (pattern.strip_suffix(WHITE_SPACE)?, false)
            }
            _ => return None,
        };
        if !PATTERNS.contains(&pattern) {
            return None;
        }
        Some(Self { regex: Regex::new_many(&[pattern, r"\s+"]).ok()?, splits_digits })
    }

    /// The length of the word that `text` begins with.
    fn word_length(&self, text: &str, cache: &mut Cache) -> usize {
        let input = Input::new(text).anchored(Anchored::Yes);
        let found = self.regex.search_half_with(cache, &input).expect("a word begins anywhere");
        let length = found.offset();
        if found.pattern().as_usize() == 0 || length == text.len() {
            return length;
        }
        // The last character of white space goes with the word after it, unless it stands alone.
        match text[..length].char_indices().next_back() {
            Some((last, _)) if last > 0 => last,
            _ => length,
        }
    }
}

/// One thread's state.
pub(super) struct WordEncoder<'a> {
    rules: &'a WordRules,
    tokenizer: &'a Tokenizer,
    cache: Cache,
    /// For each word that has been seen, its part of `tokens`.
    words: HashMap<Box<str>, Range<u32>>,
    tokens: Vec<WordToken>,
}

#[derive(Clone, Copy)]
struct WordToken {
    id: u32,
    bytes: u32,
}

impl<'a> WordEncoder<'a> {
    pub(super) fn new(rules: &'a WordRules, tokenizer: &'a Tokenizer) -> Self {
        let cache = rules.regex.create_cache();
        Self { rules, tokenizer, cache, words: HashMap::default(), tokens: Vec::new() }
    }

    /// Visits the id and the bytes of each token. `text` is normalised, has no added token, and
    /// begins at the byte `start`.
    pub(super) fn encode(
        &mut self,
        text: &str,
        mut start: usize,
        visit: &mut impl FnMut(u32, Range<usize>),
    ) -> tokenizers::Result<()> {
        let mut rest = text;
        while !rest.is_empty() {
            let length = if self.rules.splits_digits { digit_or_other(rest) } else { rest.len() };
            let mut piece = &rest[..length];
            rest = &rest[length..];
            while !piece.is_empty() {
                let length = self.rules.word_length(piece, &mut self.cache);
                let mut at = start;
                for token in self.tokens_of(&piece[..length])? {
                    visit(token.id, at..at + token.bytes as usize);
                    at += token.bytes as usize;
                }
                piece = &piece[length..];
                start += length;
            }
        }
        Ok(())
    }

    fn tokens_of(&mut self, word: &str) -> tokenizers::Result<&[WordToken]> {
        let range = match self.words.get(word) {
            Some(range) => range.clone(),
            None => self.merge(word)?,
        };
        Ok(&self.tokens[range.start as usize..range.end as usize])
    }

    /// Has the model tokenise a word, and remembers that.
    fn merge(&mut self, word: &str) -> tokenizers::Result<Range<u32>> {
        if self.words.len() >= MOST_REMEMBERED_WORDS || self.tokens.len() >= MOST_REMEMBERED_TOKENS
        {
            self.words.clear();
            self.tokens.clear();
        }
        let first = self.tokens.len() as u32;
        let spelt: String = word.bytes().map(letter_of).collect();
        for token in self.tokenizer.get_model().tokenize(&spelt)? {
            let letters =
                spelt.as_bytes().get(token.offsets.0..token.offsets.1).unwrap_or_default();
            let bytes = letters.iter().filter(|&&byte| !is_continuation(byte)).count();
            self.tokens.push(WordToken { id: token.id, bytes: bytes as u32 });
        }
        let range = first..self.tokens.len() as u32;
        self.words.insert(word.into(), range.clone());
        Ok(range)
    }
}

/// The length of the digit that `text` begins with, or else of all before the first digit.
fn digit_or_other(text: &str) -> usize {
    match text.char_indices().find(|(_, letter)| letter.is_numeric()) {
        Some((0, digit)) => digit.len_utf8(),
        Some((at, _)) => at,
        None => text.len(),
    }
}

fn is_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

/// GPT-2's alphabet: a printable byte is itself, and the others are numbered from 256.
fn letter_of(byte: u8) -> char {
    let code = match u32::from(byte) {
        control @ ..=0x20 => 0x100 + control,
        control @ 0x7f..=0xa0 => 0x121 + control - 0x7f,
        0xad => 0x143,
        printable => printable,
    };
    char::from_u32(code).expect("these are below the surrogates")
}
