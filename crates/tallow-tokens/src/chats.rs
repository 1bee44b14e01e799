//! Which files and documents are chats, and what `fit` keeps of those that are longer than a row.

use std::ops::Range;

use tallow_files::has_extension;

use crate::corpus::Corpus;
use crate::formats::Found;
use crate::names::{is_there, with_suffix};
use crate::{Error, Format, Pack, TokenFile};

/// So many tokens of a datatrove file show whether it holds chats.
const SAMPLED_TOKENS: u64 = 1 << 20;

/// `fit` is the default wherever `convert` has written a loss mask, since `concat` parts answers
/// from their questions.
pub(crate) fn choose_pack<'a>(
    files: impl Iterator<Item = &'a Found>,
    asked: Option<Pack>,
) -> Result<Option<Pack>, Error> {
    if asked == Some(Pack::Fit) {
        return Ok(asked);
    }
    for Found { path, masks, .. } in files {
        let has_loss_file = masks.iter().any(|(mask, _)| *mask == with_suffix(path, ".loss"));
        if !has_loss_file
            || !has_extension(path, &["bin"])
            || !is_there(&path.with_extension("idx"))?
        {
            continue;
        }
        let path = path.display();
        if asked.is_none() {
            log::info!("{path} has a loss mask, so `pack` is `fit`, which keeps chats whole");
            return Ok(Some(Pack::Fit));
        }
        log::warn!(
            "{path} has a loss mask, and `concat` cuts rows anywhere, so some answers lose their \
             question; `fit` keeps chats whole"
        );
        break;
    }
    Ok(asked)
}

pub(crate) struct ChatCutter<'a> {
    corpus: &'a Corpus,
    row_tokens: u64,
    /// For each file, whether it may hold chats.
    has_chats: Vec<bool>,
    pub(crate) cut: u64,
    pub(crate) lost_tokens: u64,
}

impl<'a> ChatCutter<'a> {
    pub(crate) fn new(corpus: &'a Corpus, row_tokens: u64) -> Result<Self, Error> {
        let has_chats = corpus.files.iter().map(may_hold_chats).collect::<Result<_, _>>()?;
        Ok(Self { corpus, row_tokens, has_chats, cut: 0, lost_tokens: 0 })
    }

    /// The tokens of a document that go into rows: all, unless it is a long chat.
    pub(crate) fn kept(&mut self, document: Range<u64>) -> Result<Range<u64>, Error> {
        let length = document.end - document.start;
        if length <= self.row_tokens || !self.has_chats[self.corpus.file_of(document.start)] {
            return Ok(document);
        }
        let counts = self.corpus.counts(document.start..document.start + self.row_tokens)?;
        if !begins_with_prompt(&counts) {
            return Ok(document);
        }
        // If the prompt fills the row, there is nothing left to learn from.
        let kept = if counts.contains(&1) { self.row_tokens } else { 0 };
        self.cut += 1;
        self.lost_tokens += length - kept;
        Ok(document.start..document.start + kept)
    }
}

/// Plain text may mask its first token alone, which is no label anyway.
fn begins_with_prompt(counts: &[u8]) -> bool {
    matches!(counts, [0, rest @ ..] if rest.contains(&0))
}

/// datatrove is for pretraining, where a mask may hide a heading. So its files hold chats only if at
/// least half of their documents begin as a chat does.
fn may_hold_chats(file: &TokenFile) -> Result<bool, Error> {
    if file.format() != Format::Datatrove || !file.has_loss_mask() {
        return Ok(file.has_loss_mask());
    }
    let sample = 0..file.tokens().min(SAMPLED_TOKENS);
    let mut counts = Vec::new();
    file.append_counts(sample.clone(), &mut counts)?;
    let mut documents = 0;
    let mut prompts = 0;
    let mut start = 0;
    file.for_each_end(sample, |end| {
        documents += 1;
        prompts += u64::from(begins_with_prompt(&counts[start..end as usize]));
        start = end as usize;
    })?;
    Ok(prompts > 0 && 2 * prompts >= documents)
}
