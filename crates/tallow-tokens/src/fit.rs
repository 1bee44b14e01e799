//! Best-fit packing (Ding et al., 2024): longest first, each piece goes to the fullest row that has
//! room. A piece is a document, or a row's length of a longer one. Of a long chat only the first
//! piece is kept, so that no answer is parted from its question.
//!
//! Pieces are packed in groups of neighbours, which bounds the memory. In the table, each group has
//! its rows' pieces as a first token and a length, then where each row's pieces begin, and where
//! the last row's end. After the groups come, for each, its first row and where that list of
//! beginnings is; and last the numbers of groups, rows and tokens. The table of files that have a
//! loss mask ends in three more numbers, which are [`Chats`].

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use tallow_loader::Fingerprint;

use crate::blob::MapBudget;
use crate::chats::ChatCutter;
use crate::corpus::Corpus;
use crate::table::{Push, Table};
use crate::{Error, TokenConfig, TokenFile};

/// It decides the rows, so it is part of the format.
const GROUP_PIECES: usize = 1 << 18;
const SCAN_TOKENS: u64 = 1 << 16;

#[derive(Debug)]
pub(crate) struct Packing {
    table: Table,
    groups: Vec<[u64; 2]>,
    pub(crate) rows: u64,
    /// Those that are in rows.
    pub(crate) tokens: u64,
    pub(crate) chats: Chats,
    pub(crate) fingerprint: u64,
}

/// How loss masks have changed the packing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Chats {
    /// The chats that are longer than a row.
    pub(crate) cut: u64,
    pub(crate) lost_tokens: u64,
    /// Whether `eos` or `bos` stands within a document.
    has_turns: bool,
}

impl Packing {
    /// Packs the documents that begin among `tokens`.
    pub(crate) fn open(
        corpus: &Corpus,
        tokens: Range<u64>,
        config: &TokenConfig,
        budget: &MapBudget,
    ) -> Result<Self, Error> {
        if let Some(file) = corpus.files.iter().find(|file| !corpus.knows_documents(file)) {
            return Err(Error::NoDocuments { path: file.path().into() });
        }
        let row_tokens = config.stream_seq_len() as u64 + 1;
        let of_ids = corpus.fingerprint_of_documents().text("fit");
        let of_ids = of_ids.numbers([row_tokens, tokens.start, tokens.end]).finish();
        let key = if corpus.has_loss_mask { with_masks(of_ids, corpus)? } else { of_ids };
        let table = Table::find_or_build(corpus.files[0].path(), config, key, budget, |push| {
            let outcome = pack(corpus, tokens.clone(), row_tokens, push);
            corpus.files.iter().try_for_each(TokenFile::check_unchanged)?;
            outcome
        })?;

        let mut end = table.len();
        let mut chats = Chats::default();
        if corpus.has_loss_mask {
            let [cut, lost_tokens, has_turns] = three_before(&table, end)?;
            chats = Chats { cut, lost_tokens, has_turns: has_turns != 0 };
            end -= 3;
        }
        let [groups, rows, tokens] = three_before(&table, end)?;
        let footer = end - 3;
        // One number more is read, since a table gives no empty range.
        let listed = table.range(footer.saturating_sub(groups.saturating_mul(2))..footer + 1)?;
        // Masks that change no row do not tie a cursor to them.
        let fingerprint = if chats == Chats::default() { of_ids } else { key };
        Ok(Self { groups: listed.as_chunks().0.into(), table, rows, tokens, chats, fingerprint })
    }

    /// The tokens of each of a row's pieces.
    pub(crate) fn pieces(&self, row: u64) -> Result<Vec<Range<u64>>, Error> {
        let later = self.groups.partition_point(|&[first_row, _]| first_row <= row);
        let [first_row, beginnings] = *self.groups[..later].last().ok_or_else(|| self.stale())?;
        let at = beginnings.saturating_add(row - first_row);
        let bounds = self.table.range(at..at.saturating_add(2))?;
        let numbers = self.table.range(bounds[0]..bounds[1])?;
        let tokens = |&[start, length]: &[u64; 2]| start..start.saturating_add(length);
        Ok(numbers.as_chunks().0.iter().map(tokens).collect())
    }

    /// For pieces that are not those of the data.
    pub(crate) fn stale(&self) -> Error {
        self.table.damaged()
    }
}

fn with_masks(key: u64, corpus: &Corpus) -> Result<u64, Error> {
    let mut key = Fingerprint::new().text("masked").number(key);
    for file in &corpus.files {
        key = key.numbers(file.mask_fingerprints()?);
    }
    Ok(key.finish())
}

fn three_before(table: &Table, end: u64) -> Result<[u64; 3], Error> {
    table.range(end.saturating_sub(3)..end)?.try_into().map_err(|_| table.damaged())
}

/// Writes the table for the documents that begin among `tokens`.
fn pack(corpus: &Corpus, tokens: Range<u64>, row_tokens: u64, push: Push<'_>) -> Result<(), Error> {
    let mut packer = Packer::new(row_tokens, push);
    let mut chats = ChatCutter::new(corpus, row_tokens)?;
    for_each_document(corpus, tokens.clone(), |document| packer.add(chats.kept(document)?))?;
    packer.finish()?;
    if corpus.has_loss_mask {
        packer.write(&[chats.cut, chats.lost_tokens, has_turns(corpus, tokens)?.into()])?;
    }
    Ok(())
}

fn has_turns(corpus: &Corpus, tokens: Range<u64>) -> Result<bool, Error> {
    for first in tokens.step_by(SCAN_TOKENS as usize) {
        if corpus.has_ignored_marks(first..corpus.tokens().min(first + SCAN_TOKENS + 1))? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Visits each document that begins among `wanted`, whole.
fn for_each_document(
    corpus: &Corpus,
    wanted: Range<u64>,
    mut visit: impl FnMut(Range<u64>) -> Result<(), Error>,
) -> Result<(), Error> {
    if wanted.is_empty() {
        return Ok(());
    }
    // Where the current document began, once one has begun among the wanted tokens.
    let mut begun = (wanted.start == 0).then_some(0);
    for first in (wanted.start.saturating_sub(1)..corpus.tokens()).step_by(SCAN_TOKENS as usize) {
        let scanned = first..corpus.tokens().min(first + SCAN_TOKENS + 1);
        for start in corpus.read_document_starts(scanned)? {
            let start = first + start as u64;
            if let Some(begun) = begun {
                visit(begun..start)?;
            }
            begun = Some(start);
            if start >= wanted.end {
                return Ok(());
            }
        }
    }
    begun.map_or(Ok(()), |begun| visit(begun..corpus.tokens()))
}

struct Packer<'a> {
    row_tokens: u64,
    push: Push<'a>,
    pushed: u64,
    /// Of the current group: each one's first token and length.
    pieces: Vec<[u64; 2]>,
    groups: Vec<[u64; 2]>,
    rows: u64,
    tokens: u64,
}

impl<'a> Packer<'a> {
    fn new(row_tokens: u64, push: Push<'a>) -> Self {
        Self {
            row_tokens,
            push,
            pushed: 0,
            pieces: Vec::new(),
            groups: Vec::new(),
            rows: 0,
            tokens: 0,
        }
    }

    fn add(&mut self, document: Range<u64>) -> Result<(), Error> {
        self.tokens += document.end - document.start;
        for start in document.clone().step_by(self.row_tokens as usize) {
            self.pieces.push([start, self.row_tokens.min(document.end - start)]);
            if self.pieces.len() == GROUP_PIECES {
                self.write_group()?;
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<(), Error> {
        self.write_group()?;
        let groups = std::mem::take(&mut self.groups);
        self.write(groups.as_flattened())?;
        self.write(&[groups.len() as u64, self.rows, self.tokens])
    }

    fn write_group(&mut self) -> Result<(), Error> {
        let rows = best_fit(std::mem::take(&mut self.pieces), self.row_tokens);
        let mut beginnings = vec![self.pushed];
        for row in &rows {
            self.write(row.as_flattened())?;
            beginnings.push(self.pushed);
        }
        self.groups.push([self.rows, self.pushed]);
        self.rows += rows.len() as u64;
        self.write(&beginnings)
    }

    fn write(&mut self, numbers: &[u64]) -> Result<(), Error> {
        self.pushed += numbers.len() as u64;
        numbers.iter().try_for_each(|&number| (self.push)(number))
    }
}

/// Of equal pieces the earlier goes first, and of equally full rows the earlier takes it.
fn best_fit(mut pieces: Vec<[u64; 2]>, row_tokens: u64) -> Vec<Vec<[u64; 2]>> {
    pieces.sort_by_key(|&[_, length]| Reverse(length));
    let mut rows = Vec::new();
    let mut by_room = BTreeSet::<(u64, usize)>::new();
    for piece @ [_, length] in pieces {
        let (room, row) = match by_room.range((length, 0)..).next().copied() {
            Some(fullest) => {
                by_room.remove(&fullest);
                fullest
            }
            None => {
                rows.push(Vec::new());
                (row_tokens, rows.len() - 1)
            }
        };
        rows[row].push(piece);
        if room > length {
            by_room.insert((room - length, row));
        }
    }
    rows
}
