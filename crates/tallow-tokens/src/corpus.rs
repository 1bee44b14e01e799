//! Files one after another, as one stream of tokens and documents.

use std::ops::Range;

use tallow_files::{Hold, Upcoming};
use tallow_loader::Fingerprint;

use crate::batch::RowTokens;
use crate::dtype::first_outside;
use crate::file::FilesRead;
use crate::{Error, TokenConfig, TokenFile};

#[derive(Debug)]
pub(crate) struct Corpus {
    pub(crate) files: Vec<TokenFile>,
    /// Each file's first token, and last the total.
    starts: Vec<u64>,
    /// The same in bytes.
    first_bytes: Vec<u64>,
    eos: Option<u32>,
    bos: Option<u32>,
    vocab_size: Option<u32>,
    /// Whether any file has a mask.
    pub(crate) is_masked: bool,
    /// Whether any file has a mask that hides more than padding.
    pub(crate) has_loss_mask: bool,
}

impl Corpus {
    pub(crate) fn new(files: Vec<TokenFile>, config: &TokenConfig) -> Self {
        let mut starts = vec![0];
        let mut first_bytes = vec![0];
        for (before, file) in files.iter().enumerate() {
            starts.push(starts[before] + file.tokens());
            first_bytes.push(first_bytes[before] + file.tokens() * file.dtype().bytes());
        }
        let &TokenConfig { eos, bos, vocab_size, .. } = config;
        let has_loss_mask = files.iter().any(TokenFile::has_loss_mask);
        let is_masked = files.iter().any(TokenFile::is_masked);
        Self { files, starts, first_bytes, eos, bos, vocab_size, is_masked, has_loss_mask }
    }

    /// Fails if `eos` or `bos` is too large for a file's type.
    pub(crate) fn check_marks(&self) -> Result<(), Error> {
        for file in &self.files {
            let is_too_wide = |id: &u32| u128::from(*id) >> (8 * file.dtype().bytes()) > 0;
            if let Some(id) = self.eos.into_iter().chain(self.bos).find(is_too_wide) {
                let dtype = file.dtype();
                let cause =
                    format!("its {dtype} ids cannot be {id}; are `eos`, `bos` and `dtype` right?");
                return Err(Error::invalid(file.path(), cause));
            }
        }
        Ok(())
    }

    pub(crate) fn tokens(&self) -> u64 {
        self.starts[self.files.len()]
    }

    pub(crate) fn fingerprint(&self) -> Fingerprint {
        Fingerprint::new().numbers(self.files.iter().map(TokenFile::fingerprint))
    }

    /// Also of what decides where documents end.
    pub(crate) fn fingerprint_of_documents(&self) -> Fingerprint {
        self.fingerprint().numbers([self.eos, self.bos].map(|id| id.map_or(u64::MAX, u64::from)))
    }

    pub(crate) fn knows_documents(&self, file: &TokenFile) -> bool {
        self.eos.or(self.bos).is_some() || file.documents().is_some()
    }

    pub(crate) fn bytes_before(&self, token: u64) -> u64 {
        let file = self.file_of(token);
        self.first_bytes[file] + (token - self.starts[file]) * self.files[file].dtype().bytes()
    }

    /// The number of the file that holds a token. Past the end, the last.
    pub(crate) fn file_of(&self, token: u64) -> usize {
        self.starts[1..self.files.len()].partition_point(|&start| start <= token)
    }

    /// The files that hold some tokens, each with its own numbers for them.
    pub(crate) fn locate(
        &self,
        tokens: Range<u64>,
    ) -> impl Iterator<Item = (&TokenFile, Range<u64>)> {
        let files = (self.file_of(tokens.start)..self.files.len())
            .take_while(move |&file| self.starts[file] < tokens.end);
        let with_tokens = files.map(move |file| {
            let start = self.starts[file];
            let end = self.starts[file + 1];
            (&self.files[file], tokens.start.max(start) - start..tokens.end.min(end) - start)
        });
        with_tokens.filter(|(_, tokens)| !tokens.is_empty())
    }

    /// Appends tokens to a row, with their mask if any file has one.
    pub(crate) fn append<'a>(
        &'a self,
        tokens: Range<u64>,
        hold: &Hold,
        upcoming: &mut Upcoming<'_>,
        row: &mut RowTokens,
        files: &mut FilesRead<'a>,
    ) -> Result<(), Error> {
        for (file, tokens) in self.locate(tokens) {
            files.add(file);
            let before = row.len();
            file.ids().append(tokens.clone(), hold, upcoming, row.end())?;
            if let Some(vocab_size) = self.vocab_size
                && let Some(position) = first_outside(&row.ids()[before..], vocab_size)
            {
                let token = tokens.start + position as u64;
                let id = row.ids()[before + position];
                return Err(Error::UnknownId { path: file.path().into(), token, id, vocab_size });
            }
            if self.is_masked {
                file.append_counts(tokens, &mut row.counts)?;
            }
        }
        Ok(())
    }

    /// For each token, whether it counts as a label.
    pub(crate) fn counts(&self, tokens: Range<u64>) -> Result<Vec<u8>, Error> {
        let mut counts = Vec::new();
        for (file, own) in self.locate(tokens) {
            file.append_counts(own, &mut counts)?;
        }
        Ok(counts)
    }

    /// Where documents begin among `ids`, which are the tokens from `first` on. Their own start is
    /// not listed, since that depends on the token before.
    pub(crate) fn document_starts(&self, first: u64, ids: &[u32]) -> Result<Vec<usize>, Error> {
        let mut starts = marked_starts(ids, self.eos, self.bos);
        if self.has_loss_mask {
            starts.retain(|&start| !self.files[self.file_of(first + start as u64)].ignores_eos());
        }
        self.listed_starts(first..first + ids.len() as u64, |start| starts.push(start))?;
        starts.retain(|start| (1..ids.len()).contains(start));
        starts.sort_unstable();
        starts.dedup();
        Ok(starts)
    }

    /// As [`document_starts`](Self::document_starts), reading the ids only if they can tell.
    pub(crate) fn read_document_starts(&self, tokens: Range<u64>) -> Result<Vec<usize>, Error> {
        if self.eos.or(self.bos).is_some() {
            return self.document_starts(tokens.start, &self.ids(tokens)?);
        }
        let mut starts = Vec::new();
        self.listed_starts(tokens.clone(), |start| starts.push(start))?;
        starts.retain(|&start| start > 0 && (start as u64) < tokens.end - tokens.start);
        starts.dedup();
        Ok(starts)
    }

    /// Whether `eos` or `bos` would begin a document among these tokens that the index does not.
    pub(crate) fn has_ignored_marks(&self, tokens: Range<u64>) -> Result<bool, Error> {
        if self.eos.or(self.bos).is_none() {
            return Ok(false);
        }
        let ids = self.ids(tokens.clone())?;
        let starts = self.document_starts(tokens.start, &ids)?;
        let is_ignored = |mark: &usize| *mark < ids.len() && starts.binary_search(mark).is_err();
        Ok(marked_starts(&ids, self.eos, self.bos).iter().any(is_ignored))
    }

    fn ids(&self, tokens: Range<u64>) -> Result<Vec<u32>, Error> {
        let mut ids = Vec::new();
        for (file, own) in self.locate(tokens) {
            file.will_read(own.clone(), &mut Hold::default());
            file.ids().append(own, &Hold::default(), &mut Upcoming::default(), &mut ids)?;
        }
        Ok(ids)
    }

    /// In order, counted from the first of the tokens. A file with an index begins a document.
    fn listed_starts(&self, tokens: Range<u64>, mut visit: impl FnMut(usize)) -> Result<(), Error> {
        let mut before = 0;
        for (file, own) in self.locate(tokens) {
            if own.start == 0 && file.documents().is_some() {
                visit(before);
            }
            file.for_each_end(own.clone(), |end| visit(before + (end - own.start) as usize))?;
            before += (own.end - own.start) as usize;
        }
        Ok(())
    }
}

/// Where `eos` and `bos` say that documents begin among `ids`, rising. 0 is not listed.
pub(crate) fn marked_starts(ids: &[u32], eos: Option<u32>, bos: Option<u32>) -> Vec<usize> {
    let mut starts = Vec::new();
    if let Some(eos) = eos {
        starts.extend(positions_of(eos, ids).map(|position| position + 1));
    }
    if let Some(bos) = bos {
        starts.extend(positions_of(bos, ids).filter(|&position| position > 0));
        starts.sort_unstable();
        starts.dedup();
    }
    starts
}

/// Skips whole chunks that lack the id, which the compiler tests with vector instructions.
fn positions_of(id: u32, ids: &[u32]) -> impl Iterator<Item = usize> {
    const CHUNK: usize = 32;
    let has_id = move |chunk: &[u32]| chunk.iter().fold(false, |any, &other| any | (other == id));
    let chunks = ids.chunks(CHUNK).enumerate().filter(move |(_, chunk)| has_id(chunk));
    chunks.flat_map(move |(number, chunk)| {
        (0..chunk.len()).filter(move |&at| chunk[at] == id).map(move |at| number * CHUNK + at)
    })
}
