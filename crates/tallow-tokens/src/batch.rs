use ndarray::Array2;
use tallow_files::{Room, Upcoming};
use tallow_loader::Step;

use crate::Error;
use crate::padding::Padding;

const MAX_BATCH_TOKENS: usize = 1 << 30;
/// About what the lists of a step's rows take for each, while the batch is made.
const BYTES_PER_ROW: usize = 256;
/// glibc copies more with `rep movsb`, which crawls on AMD between arrays that lie as these two do.
const COPIED_AT_ONCE: usize = 256;

/// One rank's rows for one step. Every array is (batch, seq_len).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TokenBatch {
    /// Each row without its last token.
    pub inputs: Array2<u32>,
    /// Each row without its first token.
    pub labels: Array2<u32>,
    /// 1 where a label counts, and 0 for padding, filler rows and what a file's mask hides.
    /// It is in every batch or in none: wherever the settings or the files allow any of those.
    pub mask: Option<Array2<u8>>,
    /// Each input's place in its document, or in the part of it that the row has. 0 for padding.
    /// It is there where documents are known.
    pub positions: Option<Array2<u32>>,
    /// Each input's document, from 1 in each row. 0 for padding. It is there with `positions`.
    pub segments: Option<Array2<u32>>,
    /// Each row's source, numbered as they were given.
    pub sources: Vec<usize>,
    /// Each row's number, counted through all the sources.
    pub rows: Vec<u64>,
    /// How many of the first rows are real. Any others are filler.
    pub real_rows: usize,
}

impl TokenBatch {
    /// How many labels count: those that the mask does not hide.
    pub fn real_tokens(&self) -> usize {
        let in_mask = |mask: &Array2<u8>| mask.iter().filter(|&&counts| counts == 1).count();
        self.mask.as_ref().map_or(self.labels.len(), in_mask)
    }
}

/// The row that is being read. It is decoded straight into the batch's inputs, so that waiting for
/// its bytes and writing the batch overlap.
#[derive(Default)]
pub(crate) struct RowTokens {
    inputs: Vec<u32>,
    /// Where the row begins among them.
    first: usize,
    /// For each id, whether it counts as a label. Empty if all do.
    pub(crate) counts: Vec<u8>,
    /// Where documents begin after the first, rising.
    pub(crate) starts: Vec<usize>,
}

impl RowTokens {
    pub(crate) fn ids(&self) -> &[u32] {
        &self.inputs[self.first..]
    }

    pub(crate) fn len(&self) -> usize {
        self.ids().len()
    }

    /// The ids, and the mask to append to.
    pub(crate) fn ids_and_counts(&mut self) -> (&[u32], &mut Vec<u8>) {
        (&self.inputs[self.first..], &mut self.counts)
    }

    /// To append ids to.
    pub(crate) fn end(&mut self) -> &mut Vec<u32> {
        &mut self.inputs
    }

    pub(crate) fn truncate(&mut self, length: usize) {
        self.inputs.truncate(self.first + length);
        self.counts.truncate(length);
    }

    /// The row's last token is a label alone.
    fn begin_next(&mut self) {
        self.inputs.pop();
        self.first = self.inputs.len();
        self.counts.clear();
        self.starts.clear();
    }
}

/// What all the batches of a dataset have in common.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BatchShape {
    pub(crate) seq_len: usize,
    pub(crate) padding: Option<Padding>,
    /// Whether a real row may hide labels for another reason than `pad_id`.
    pub(crate) is_masked: bool,
    pub(crate) has_segments: bool,
}

pub(crate) struct BatchBuilder {
    shape: BatchShape,
    real_rows: usize,
    pub(crate) row: RowTokens,
    labels: Vec<u32>,
    mask: Option<Vec<u8>>,
    positions: Vec<u32>,
    segments: Vec<u32>,
    sources: Vec<usize>,
    rows: Vec<u64>,
    _room_for_lists: Room,
}

impl BatchBuilder {
    pub(crate) fn new(shape: BatchShape, step: &Step) -> Result<Self, Error> {
        let tokens = step.batch_size() * shape.seq_len;
        if tokens > MAX_BATCH_TOKENS {
            let problem = format!("× seq_len must be at most {MAX_BATCH_TOKENS}");
            return Err(Error::setting("batch_size", problem));
        }
        let is_masked = shape.is_masked || shape.padding.is_some() || step.keeps_remainder();
        let in_segments = if shape.has_segments { tokens } else { 0 };
        // For the last row: a record's decoder wants room for an id in each byte, up to three an id.
        let spare = 2 * (shape.seq_len + 2);
        let in_mask = if is_masked { tokens } else { 0 };
        let in_arrays =
            (size_of::<u32>() * (2 * tokens + spare + 2 * in_segments) + in_mask) as u64;
        let in_lists = (BYTES_PER_ROW * step.batch_size()) as u64;
        let no_room = || tallow_loader::Error::OutOfMemory { bytes: in_arrays + in_lists };
        let _room_for_arrays = Room::claim(in_arrays).ok_or_else(no_room)?;
        Ok(Self {
            _room_for_lists: Room::claim(in_lists).ok_or_else(no_room)?,
            shape,
            real_rows: step.real_rows(),
            row: RowTokens {
                inputs: reserved(tokens + spare).ok_or_else(no_room)?,
                ..RowTokens::default()
            },
            labels: reserved(tokens).ok_or_else(no_room)?,
            mask: if is_masked { Some(reserved(tokens).ok_or_else(no_room)?) } else { None },
            positions: reserved(in_segments).ok_or_else(no_room)?,
            segments: reserved(in_segments).ok_or_else(no_room)?,
            sources: Vec::with_capacity(step.batch_size()),
            rows: Vec::with_capacity(step.batch_size()),
        })
    }

    /// Pads the row, which has at most `seq_len + 1` tokens, and goes on to the next.
    pub(crate) fn finish_row(&mut self, source: usize, number: u64, mut upcoming: Upcoming<'_>) {
        let stored = self.row.len();
        let end = self.row.first + self.shape.seq_len + 1;
        self.row.inputs.resize(end, self.shape.padding.map_or(0, |padding| padding.id));
        for ids in self.row.ids()[1..].chunks(COPIED_AT_ONCE) {
            upcoming.fetch(4);
            self.labels.extend_from_slice(ids);
        }
        self.push_mask(stored);
        if self.shape.has_segments {
            self.push_segments(stored);
        }
        self.sources.push(source);
        self.rows.push(number);
        self.row.begin_next();
    }

    fn push_mask(&mut self, stored: usize) {
        let Some(mask) = &mut self.mask else { return };
        let before = mask.len();
        let is_filler = self.rows.len() >= self.real_rows;
        if !is_filler && stored > 0 {
            mask.resize(before + stored - 1, 1);
            if let Some(padding) = self.shape.padding {
                padding.hide(&self.row.ids()[..stored], &mut mask[before..]);
            }
        }
        for (shown, counts) in mask[before..].iter_mut().zip(self.row.counts.iter().skip(1)) {
            *shown &= counts;
        }
        mask.resize(self.labels.len(), 0);
    }

    fn push_segments(&mut self, stored: usize) {
        let ids = &self.row.ids()[..stored];
        let unpadded = self.shape.padding.map_or(stored, |padding| padding.length_without(ids));
        let real_inputs = unpadded.min(self.shape.seq_len);
        let starts = self.row.starts.iter().copied().filter(|&start| start < real_inputs);
        let mut start = 0;
        for (segment, end) in (1..).zip(starts.chain([real_inputs])) {
            self.positions.extend(0..(end - start) as u32);
            self.segments.resize(self.positions.len(), segment);
            start = end;
        }
        self.positions.resize(self.labels.len(), 0);
        self.segments.resize(self.labels.len(), 0);
    }

    pub(crate) fn finish(mut self) -> TokenBatch {
        fn rows<T>(shape: (usize, usize), values: Vec<T>) -> Array2<T> {
            Array2::from_shape_vec(shape, values).expect("every row is finished")
        }
        // A long record that was cut has left its room behind.
        self.row.inputs.shrink_to(4 * (self.labels.len() + 1));
        let shape = (self.rows.len(), self.shape.seq_len);
        TokenBatch {
            inputs: rows(shape, self.row.inputs),
            labels: rows(shape, self.labels),
            mask: self.mask.map(|mask| rows(shape, mask)),
            positions: self.shape.has_segments.then(|| rows(shape, self.positions)),
            segments: self.shape.has_segments.then(|| rows(shape, self.segments)),
            sources: self.sources,
            rows: self.rows,
            real_rows: self.real_rows,
        }
    }
}

/// `None` if there is no memory for so many values.
fn reserved<T>(count: usize) -> Option<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(count).ok()?;
    Some(values)
}
