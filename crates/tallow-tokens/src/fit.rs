//! Best-fit packing (Ding et al., 2024): longest first, each piece goes to the fullest row that has
//! room. A piece is a document, or a row's length of a longer one.
//!
//! Pieces are packed in groups of neighbours, which bounds the memory. In the table, each group has
//! its rows' pieces as a first token and a length, then where each row's pieces begin, and where
//! the last row's end. After the groups come, for each, its first row and where that list of
//! beginnings is; and last the numbers of groups, rows and tokens.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use crate::blob::MapBudget;
use crate::corpus::Corpus;
use crate::table::{Push, Table};
use crate::{Error, TokenConfig};

/// It decides the rows, so it is part of the format.
const GROUP_PIECES: usize = 1 << 18;
const SCAN_TOKENS: u64 = 1 << 16;

#[derive(Debug)]
pub(crate) struct Packing {
    table: Table,
    groups: Vec<[u64; 2]>,
    pub(crate) rows: u64,
    pub(crate) tokens: u64,
    pub(crate) fingerprint: u64,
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
        let key = corpus.fingerprint_of_documents().text("fit");
        let key = key.numbers([row_tokens, tokens.start, tokens.end]).finish();
        let table = Table::find_or_build(corpus.files[0].path(), config, key, budget, |push| {
            let mut packer = Packer::new(row_tokens, push);
            for_each_document(corpus, tokens, |document| packer.add(document))?;
            packer.finish()
        })?;

        let footer = table.len().saturating_sub(3);
        let &[groups, rows, tokens] = &table.range(footer..table.len())?[..] else {
            return Err(table.damaged());
        };
        let listed = table.range(footer.saturating_sub(groups.saturating_mul(2))..footer + 1)?;
        Ok(Self { groups: listed.as_chunks().0.into(), table, rows, tokens, fingerprint: key })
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

/// Visits each document that begins among `wanted`, whole.
fn for_each_document(
    corpus: &Corpus,
    wanted: Range<u64>,
    mut visit: impl FnMut(Range<u64>) -> Result<(), Error>,
) -> Result<(), Error> {
    if wanted.is_empty() {
        return Ok(());
    }
    let mut open = (wanted.start == 0).then_some(0);
    for first in (wanted.start.saturating_sub(1)..corpus.tokens()).step_by(SCAN_TOKENS as usize) {
        let scanned = first..corpus.tokens().min(first + SCAN_TOKENS + 1);
        for start in corpus.read_document_starts(scanned)? {
            let start = first + start as u64;
            open.replace(start).map_or(Ok(()), |begun| visit(begun..start))?;
            if start >= wanted.end {
                return Ok(());
            }
        }
    }
    open.map_or(Ok(()), |begun| visit(begun..corpus.tokens()))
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

    fn finish(mut self) -> Result<(), Error> {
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
        let fullest = by_room.range((length, 0)..).next().copied();
        let (room, row) = fullest.unwrap_or((row_tokens, rows.len()));
        if !by_room.remove(&(room, row)) {
            rows.push(Vec::new());
        }
        rows[row].push(piece);
        if room > length {
            by_room.insert((room - length, row));
        }
    }
    rows
}
