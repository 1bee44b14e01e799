//! The rows of one source, for one split.

use std::ops::Range;
use std::sync::Arc;

use tallow_files::{Hold, Upcoming};
use tallow_loader::{Layout, Row, Source, SourceError};

use crate::batch::RowTokens;
use crate::blob::MapBudget;
use crate::corpus::Corpus;
use crate::file::FilesRead;
use crate::fit::Packing;
use crate::{Error, Pack, TokenConfig};

#[derive(Clone, Debug)]
pub(crate) struct Part {
    /// The source's number.
    pub(crate) source: usize,
    pub(crate) corpus: Arc<Corpus>,
    pub(crate) seq_len: u64,
    rows: Rows,
}

#[derive(Clone, Debug)]
enum Rows {
    /// From these tokens of the stream.
    Cut(Range<u64>),
    Packed(Arc<Packing>),
}

impl Part {
    pub(crate) fn open(
        source: usize,
        corpus: Arc<Corpus>,
        tokens: Range<u64>,
        config: &TokenConfig,
        budget: &MapBudget,
    ) -> Result<Self, Error> {
        let rows = match config.pack {
            Some(Pack::Fit) => Rows::Packed(Packing::open(&corpus, tokens, config, budget)?.into()),
            _ => Rows::Cut(tokens),
        };
        Ok(Self { source, corpus, seq_len: config.stream_seq_len() as u64, rows })
    }

    /// Those that are left over included.
    pub(crate) fn tokens(&self) -> u64 {
        match &self.rows {
            Rows::Cut(tokens) => tokens.end - tokens.start,
            Rows::Packed(packing) => packing.tokens + packing.chats.lost_tokens,
        }
    }

    /// The tokens that are in no row: those after the last whole one, or the ends of long chats.
    pub(crate) fn left_over(&self) -> u64 {
        match &self.rows {
            Rows::Cut(_) => self.tokens().saturating_sub(1) % self.seq_len,
            Rows::Packed(packing) => packing.chats.lost_tokens,
        }
    }

    pub(crate) fn cut_chats(&self) -> u64 {
        match &self.rows {
            Rows::Cut(_) => 0,
            Rows::Packed(packing) => packing.chats.cut,
        }
    }

    /// The share of the rows' places that hold no token.
    pub(crate) fn padding(&self) -> f64 {
        match &self.rows {
            Rows::Packed(packing) if packing.rows > 0 => {
                1.0 - packing.tokens as f64 / (packing.rows as f64 * (self.seq_len + 1) as f64)
            }
            _ => 0.0,
        }
    }

    /// The ranges of the stream that make a row.
    pub(crate) fn pieces(&self, row: u64) -> Result<Vec<Range<u64>>, Error> {
        match &self.rows {
            Rows::Cut(tokens) => Ok(Vec::from([self.cut(tokens, row..row + 1)])),
            Rows::Packed(packing) => packing.pieces(row),
        }
    }

    /// Appends a row. Its caller must check the `files` before it uses the row or reports an error.
    pub(crate) fn read<'a>(
        &'a self,
        number: u64,
        wants_documents: bool,
        hold: &Hold,
        upcoming: &mut Upcoming<'_>,
        row: &mut RowTokens,
        files: &mut FilesRead<'a>,
    ) -> Result<(), Error> {
        match &self.rows {
            Rows::Cut(tokens) => {
                let tokens = self.cut(tokens, number..number + 1);
                self.corpus.append(tokens.clone(), hold, upcoming, row, files)?;
                if wants_documents {
                    row.starts = self.corpus.document_starts(tokens.start, row.ids())?;
                }
                Ok(())
            }
            Rows::Packed(packing) => {
                for piece in packing.pieces(number)? {
                    self.append_piece(packing, piece, hold, row, files)?;
                }
                Ok(())
            }
        }
    }

    /// The memory that a row begins with, if that is known without a read.
    pub(crate) fn in_memory<'a>(&'a self, row: u64, hold: &'a Hold) -> &'a [u8] {
        let Rows::Cut(tokens) = &self.rows else { return &[] };
        let first = self.corpus.locate(self.cut(tokens, row..row + 1)).next();
        first.map_or(&[], |(file, own)| file.ids().in_memory(own, hold))
    }

    /// Asks for rows that will be read soon, without waiting.
    pub(crate) fn will_read(&self, rows: Range<u64>, hold: &mut Hold) {
        let pieces = match &self.rows {
            Rows::Cut(tokens) => Vec::from([self.cut(tokens, rows)]),
            Rows::Packed(packing) => rows.flat_map(|row| packing.pieces(row)).flatten().collect(),
        };
        for tokens in pieces {
            // A damaged table is reported when the row is read.
            if tokens.is_empty() || tokens.end > self.corpus.tokens() {
                continue;
            }
            for (file, own) in self.corpus.locate(tokens) {
                file.will_read(own, hold);
            }
        }
    }

    fn cut(&self, tokens: &Range<u64>, rows: Range<u64>) -> Range<u64> {
        tokens.start + rows.start * self.seq_len..tokens.start + rows.end * self.seq_len + 1
    }

    /// A cached table is matched to its data only by excerpts, so each piece is verified as it is
    /// read: no document begins within it, and it fills a row or ends with its document. The token
    /// after the piece is read too, to see that.
    fn append_piece<'a>(
        &'a self,
        packing: &Packing,
        piece: Range<u64>,
        hold: &Hold,
        row: &mut RowTokens,
        files: &mut FilesRead<'a>,
    ) -> Result<(), Error> {
        let before = row.len();
        let length = (piece.end - piece.start) as usize;
        let room = self.seq_len as usize + 1 - before;
        if length == 0 || length > room || piece.end > self.corpus.tokens() {
            return Err(packing.stale());
        }
        self.corpus.append(
            piece.start..self.corpus.tokens().min(piece.end + 1),
            hold,
            &mut Upcoming::default(),
            row,
            files,
        )?;
        let is_sound = match self.corpus.document_starts(piece.start, &row.ids()[before..])?[..] {
            [] => length as u64 > self.seq_len || piece.end == self.corpus.tokens(),
            [start] => start == length,
            _ => false,
        };
        row.truncate(before + length);
        if before > 0 {
            row.starts.push(before);
        }
        if is_sound { Ok(()) } else { Err(packing.stale()) }
    }
}

/// This is how the loader learns the parts' sizes and layouts, to join or mix them.
impl Source for Part {
    type Sample = Vec<u32>;

    fn samples(&self) -> u64 {
        match &self.rows {
            Rows::Cut(_) => self.tokens().saturating_sub(1) / self.seq_len,
            Rows::Packed(packing) => packing.rows,
        }
    }

    fn fingerprint(&self) -> u64 {
        match &self.rows {
            Rows::Cut(tokens) => {
                self.corpus.fingerprint().numbers([self.seq_len, tokens.start, tokens.end]).finish()
            }
            Rows::Packed(packing) => packing.fingerprint,
        }
    }

    fn get(&self, row: &Row) -> Result<Vec<u32>, SourceError> {
        let mut tokens = RowTokens::default();
        let mut files = FilesRead::default();
        let outcome = self.read(
            row.index,
            false,
            &Hold::default(),
            &mut Upcoming::default(),
            &mut tokens,
            &mut files,
        );
        files.check_unchanged()?;
        outcome?;
        Ok(tokens.ids().into())
    }

    fn layout(&self) -> Layout<'_> {
        let Rows::Cut(tokens) = &self.rows else { return Layout::scattered() };
        let byte_of = |row| self.corpus.bytes_before(self.cut(tokens, row..row).start);
        Layout::new(move |row| byte_of(row) - byte_of(0), [])
    }
}
