//! Text to ids, by the fast path where the tokenizer has one.

use std::ops::Range;

use tokenizers::processors::PostProcessorWrapper;
use tokenizers::{Encoding, OffsetReferential, OffsetType, Token, Tokenizer};

use super::byte_level::{WordEncoder, WordRules};

/// A tokenizer, as all threads share it.
pub(super) struct Vocabulary {
    /// Without its post-processor, which would trim the tokens' offsets.
    tokenizer: Tokenizer,
    word_rules: Option<WordRules>,
    /// What the post-processor puts before a text, such as the id of `<s>`.
    pub(super) before_text: Vec<u32>,
    pub(super) after_text: Vec<u32>,
    pub(super) highest_id: u32,
}

impl Vocabulary {
    pub(super) fn new(mut tokenizer: Tokenizer) -> tokenizers::Result<Self> {
        const TEXT: u32 = u32::MAX;
        let text = Encoding::from_tokens(vec![Token::new(TEXT, "text".into(), (0, 4))], 0);
        let framed = tokenizer.post_process(text, None, true)?;
        let parts: Vec<_> = framed.get_ids().split(|&id| id == TEXT).collect();
        let [before, after] = parts[..] else {
            return Err("its post-processor does not keep a text once".into());
        };
        tokenizer.with_post_processor(None::<PostProcessorWrapper>);
        let ids = tokenizer.get_vocab(true).into_values().chain(parts.concat());
        Ok(Self {
            highest_id: ids.max().unwrap_or(0),
            word_rules: WordRules::of(&tokenizer),
            tokenizer,
            before_text: before.into(),
            after_text: after.into(),
        })
    }

    /// The tokens that are matched whole in a text, such as `<|im_end|>`.
    pub(super) fn added_tokens(&self) -> impl Iterator<Item = &str> {
        self.tokenizer.get_added_vocabulary().get_vocab().keys().map(String::as_str)
    }
}

/// One thread's way to encode.
pub(super) struct Encoder<'a> {
    tokenizer: &'a Tokenizer,
    words: Option<WordEncoder<'a>>,
}

impl<'a> Encoder<'a> {
    pub(super) fn new(vocabulary: &'a Vocabulary) -> Self {
        let tokenizer = &vocabulary.tokenizer;
        let words = vocabulary.word_rules.as_ref().map(|rules| WordEncoder::new(rules, tokenizer));
        Self { tokenizer, words }
    }

    /// Visits the id of each token, and its bytes in `text`. Those are right only if `wants_bytes`.
    pub(super) fn encode(
        &mut self,
        text: &str,
        wants_bytes: bool,
        mut visit: impl FnMut(u32, Range<usize>),
    ) -> tokenizers::Result<()> {
        let Some(words) = &mut self.words else {
            return encode_plainly(self.tokenizer, text, wants_bytes, visit);
        };
        let added = self.tokenizer.get_added_vocabulary();
        let normalised = added.extract_and_normalize(self.tokenizer.get_normalizer(), text);
        let pieces = normalised.get_splits(OffsetReferential::Original, OffsetType::Byte);
        let is_changed =
            pieces.iter().any(|&(piece, (start, end), _)| text.get(start..end) != Some(piece));
        if wants_bytes && is_changed {
            return encode_plainly(self.tokenizer, text, wants_bytes, visit);
        }
        for (piece, (start, end), added_tokens) in pieces {
            match added_tokens {
                Some(tokens) => tokens.iter().for_each(|token| visit(token.id, start..end)),
                None => words.encode(piece, start, &mut visit)?,
            }
        }
        Ok(())
    }
}

fn encode_plainly(
    tokenizer: &Tokenizer,
    text: &str,
    wants_bytes: bool,
    mut visit: impl FnMut(u32, Range<usize>),
) -> tokenizers::Result<()> {
    let encoding = if wants_bytes {
        tokenizer.encode(text, false)?
    } else {
        tokenizer.encode_fast(text, false)?
    };
    for (&id, &(start, end)) in encoding.get_ids().iter().zip(encoding.get_offsets()) {
        visit(id, start..end);
    }
    Ok(())
}
