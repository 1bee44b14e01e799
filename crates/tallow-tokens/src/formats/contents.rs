//! What every format gives once it is open: ids, and perhaps documents and masks.

use std::fmt;
use std::ops::Range;
use std::path::Path;

use serde::Serialize;
use tallow_files::{Hold, Upcoming};

use crate::{Dtype, Error};

/// How a file lays out its ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Format {
    /// Ids alone, as nanoGPT and OLMo write them.
    Bare,
    /// llm.c's header, then ids.
    #[serde(rename = "llm.c")]
    LlmC,
    /// A `.bin`, whole or in numbered pieces, with its `.idx`.
    Megatron,
    /// A `.ds`, with any of its side files.
    Datatrove,
    /// A NumPy array.
    Npy,
    /// TFRecord. Each record is a document.
    TfRecord,
    /// A `.bin` with fairseq's `.idx`. Each sentence is a document.
    Fairseq,
    /// The header of LitGPT's packed datasets, then ids.
    LitGpt,
    /// A chunk that litData's `index.json` lists. Each item is a document.
    LitData,
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Bare => "bare",
            Self::LlmC => "llm.c",
            Self::Megatron => "megatron",
            Self::Datatrove => "datatrove",
            Self::Npy => "npy",
            Self::TfRecord => "tfrecord",
            Self::Fairseq => "fairseq",
            Self::LitGpt => "litgpt",
            Self::LitData => "litdata",
        })
    }
}

/// A file's ids, in order.
pub(crate) trait Ids: fmt::Debug + Send + Sync {
    fn path(&self) -> &Path;
    fn dtype(&self) -> Dtype;
    fn tokens(&self) -> u64;
    fn fingerprint(&self) -> u64;
    /// The range is within the file. What `hold` has of it need not be read again.
    fn append(
        &self,
        tokens: Range<u64>,
        hold: &Hold,
        upcoming: &mut Upcoming<'_>,
        ids: &mut Vec<u32>,
    ) -> Result<(), Error>;
    /// Fails if what has been read of it may not be what it held when it was opened.
    fn check_unchanged(&self) -> Result<(), Error>;
    /// The stored bytes of some tokens, or none where that would take a read.
    fn in_memory<'a>(&'a self, _tokens: Range<u64>, _hold: &'a Hold) -> &'a [u8] {
        &[]
    }
    /// Asks for tokens that will be read soon, without waiting.
    fn will_read(&self, _tokens: Range<u64>, _hold: &mut Hold) {}
}

/// Where a file's documents end. The last ends with the file.
pub(crate) trait Documents: fmt::Debug + Send + Sync {
    fn path(&self) -> &Path;
    fn count(&self) -> u64;
    fn fingerprint(&self) -> u64;
    /// The tokens up to the end of a document.
    fn end(&self, document: u64) -> Result<u64, Error>;
    /// Fails if what has been read of it may not be what it held when it was opened.
    fn check_unchanged(&self) -> Result<(), Error>;
    /// Reads whatever part of the index [`end`](Self::end) does not.
    fn verify(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// Says which of a file's tokens count as labels.
pub(crate) trait Mask: fmt::Debug + Send + Sync {
    /// Whether it hides padding alone, and so says nothing of prompts.
    fn is_of_padding(&self) -> bool;
    fn fingerprint(&self) -> Result<u64, Error>;
    /// `counts` has a byte for each of the tokens. This sets it to 0 for those that are hidden.
    fn hide(&self, tokens: Range<u64>, counts: &mut [u8]) -> Result<(), Error>;
    /// Fails if what has been read of it may not be what it held when it was opened.
    fn check_unchanged(&self) -> Result<(), Error>;
    /// Asks for what `hide` will soon read, without waiting.
    fn will_read(&self, _tokens: Range<u64>, _hold: &mut Hold) {}
}

#[derive(Debug)]
pub(crate) struct Contents {
    pub(crate) format: Format,
    pub(crate) ids: Box<dyn Ids>,
    pub(crate) documents: Option<Box<dyn Documents>>,
    pub(crate) masks: Vec<Box<dyn Mask>>,
}

impl Contents {
    pub(super) fn of(format: Format, ids: impl Ids + 'static) -> Self {
        Self { format, ids: Box::new(ids), documents: None, masks: Vec::new() }
    }

    pub(super) fn with_documents(self, documents: impl Documents + 'static) -> Self {
        Self { documents: Some(Box::new(documents)), ..self }
    }
}

/// The document that holds a token.
pub(crate) fn first_ending_after(documents: &dyn Documents, token: u64) -> Result<u64, Error> {
    let mut range = 0..documents.count();
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        if documents.end(middle)? <= token {
            range.start = middle + 1;
        } else {
            range.end = middle;
        }
    }
    Ok(range.start)
}
