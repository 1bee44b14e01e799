use ndarray::Array2;
use tallow_loader::Step;
use tallow_tfrecord::Record;

use crate::{Error, GoConfig};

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
}

impl GoBatch {
    /// How many labels count: those that are neither padding nor filler.
    pub fn real_tokens(&self) -> usize {
        let in_mask = |mask: &Array2<u8>| mask.iter().filter(|&&counts| counts == 1).count();
        self.mask.as_ref().map_or(self.labels.len(), in_mask)
    }
}

/// Decodes records straight into a batch's arrays.
pub(crate) struct BatchBuilder<'a> {
    config: &'a GoConfig,
    seq_len: usize,
    real_rows: usize,
    inputs: Vec<u32>,
    labels: Vec<u32>,
    mask: Option<Vec<u8>>,
    records: Vec<u64>,
    /// One record's ids, which stay in the first-level cache until they are copied out.
    ids: Vec<u32>,
}

impl<'a> BatchBuilder<'a> {
    pub(crate) fn new(config: &'a GoConfig, seq_len: usize, step: &Step) -> Self {
        let tokens = step.batch_size() * seq_len;
        let masked = config.pad || config.cut || config.pad_id.is_some() || step.keeps_remainder();
        Self {
            config,
            seq_len,
            real_rows: step.real_rows(),
            inputs: Vec::with_capacity(tokens),
            labels: Vec::with_capacity(tokens),
            mask: masked.then(|| Vec::with_capacity(tokens)),
            records: Vec::with_capacity(step.batch_size()),
            ids: Vec::new(),
        }
    }

    pub(crate) fn push(&mut self, record: Record<'_>, number: u64) -> Result<(), Error> {
        let config = self.config;
        let expected = self.seq_len + 1;
        let ids = &mut self.ids;
        ids.clear();
        record.append_ids(&config.feature, ids)?;
        let found = ids.len();
        if (found < expected && !config.pad) || (found > expected && !config.cut) {
            return Err(Error::Length { at: record.location(), found, expected });
        }
        ids.resize(expected, config.pad_id.unwrap_or(0));
        // The scan without an early exit is the one that vectorises.
        if let Some(vocab_size) = config.vocab_size
            && ids.iter().fold(false, |any, &id| any | (id >= vocab_size))
            && let Some(position) = ids.iter().position(|&id| id >= vocab_size)
        {
            return Err(Error::IdOutOfVocabulary {
                at: record.location(),
                position,
                id: ids[position],
                vocab_size,
            });
        }

        self.inputs.extend_from_slice(&ids[..self.seq_len]);
        self.labels.extend_from_slice(&ids[1..]);
        if let Some(mask) = &mut self.mask {
            let is_real = self.records.len() < self.real_rows;
            let labels = if is_real { &ids[1..found.clamp(1, expected)] } else { &[] };
            match config.pad_id {
                Some(pad_id) => mask.extend(labels.iter().map(|&id| u8::from(id != pad_id))),
                None => mask.resize(mask.len() + labels.len(), 1),
            }
            mask.resize(self.labels.len(), 0);
        }
        self.records.push(number);
        Ok(())
    }

    pub(crate) fn finish(self) -> GoBatch {
        fn rows<T>(shape: (usize, usize), values: Vec<T>) -> Array2<T> {
            Array2::from_shape_vec(shape, values).expect("every push adds one whole row")
        }
        let shape = (self.records.len(), self.seq_len);
        GoBatch {
            inputs: rows(shape, self.inputs),
            labels: rows(shape, self.labels),
            mask: self.mask.map(|mask| rows(shape, mask)),
            records: self.records,
            real_rows: self.real_rows,
        }
    }
}
