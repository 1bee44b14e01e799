use ndarray::Array2;
use tallow_tokens::TokenBatch;

/// One rank's records for one step.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GoBatch {
    /// Each record without its last token: (batch, seq_len).
    pub inputs: Array2<u32>,
    /// Each record without its first token: (batch, seq_len).
    pub labels: Array2<u32>,
    /// 1 where a label counts, 0 for padding and filler rows: (batch, seq_len). It is there in
    /// every batch or in none: for packed games, with `pad`, `cut` or `pad_id`, and where the
    /// remainder is kept.
    pub mask: Option<Array2<u8>>,
    /// Each row's record, numbered through the split's shards in order of name.
    pub records: Vec<u64>,
    /// How many of the first rows are real. Any others are filler.
    pub real_rows: usize,
    /// Each input's place in its game, or in the part of it that the record has, and 0 for
    /// padding: (batch, seq_len). It is there for packed games, and with `eos`.
    pub positions: Option<Array2<u32>>,
    /// Each input's game, from 1 in each record, and 0 for padding: (batch, seq_len). It is there
    /// with `positions`.
    pub segments: Option<Array2<u32>>,
}

impl GoBatch {
    pub(crate) fn new(batch: TokenBatch) -> Self {
        let TokenBatch { inputs, labels, mask, positions, segments, rows, real_rows, .. } = batch;
        Self { inputs, labels, mask, records: rows, real_rows, positions, segments }
    }

    /// How many labels count: those that are neither padding nor filler.
    pub fn real_tokens(&self) -> usize {
        let in_mask = |mask: &Array2<u8>| mask.iter().filter(|&&counts| counts == 1).count();
        self.mask.as_ref().map_or(self.labels.len(), in_mask)
    }
}

impl From<GoBatch> for TokenBatch {
    fn from(games: GoBatch) -> Self {
        let mut batch = Self::default();
        batch.inputs = games.inputs;
        batch.labels = games.labels;
        batch.mask = games.mask;
        batch.positions = games.positions;
        batch.segments = games.segments;
        batch.sources = vec![0; games.records.len()];
        batch.rows = games.records;
        batch.real_rows = games.real_rows;
        batch
    }
}
