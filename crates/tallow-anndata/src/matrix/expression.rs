use std::fmt;

/// A cells × genes matrix as sparse rows. It takes 8 bytes for each value that is not zero.
#[derive(Clone, Default, PartialEq)]
pub struct Expression {
    /// Where each row ends in the two arrays below.
    pub(super) ends: Vec<usize>,
    pub(super) indices: Vec<u32>,
    pub(super) values: Vec<f32>,
    /// The sum of what the values lost when they were rounded to `f32`.
    pub(super) rounding: f64,
}

/// One row's entries.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    /// The entries' columns.
    pub indices: &'a [u32],
    /// Their values.
    pub values: &'a [f32],
}

impl Expression {
    /// One cell's genes and their values, each gene once, in no particular order.
    ///
    /// # Panics
    /// If there is no such cell.
    pub fn row(&self, cell: usize) -> impl ExactSizeIterator<Item = (u32, f32)> + '_ {
        self.line(cell).entries()
    }

    /// How many values are not zero.
    pub fn nonzero(&self) -> usize {
        self.values.len()
    }

    /// The sum of all values, before they were rounded to `f32`.
    pub fn sum(&self) -> f64 {
        self.all().sum() + self.rounding
    }

    pub(crate) fn line(&self, row: usize) -> Line<'_> {
        let start = if row == 0 { 0 } else { self.ends[row - 1] };
        let entries = start..self.ends[row];
        Line { indices: &self.indices[entries.clone()], values: &self.values[entries] }
    }

    /// Each row's entries, as slices.
    #[doc(hidden)]
    pub fn lines(&self) -> impl ExactSizeIterator<Item = Line<'_>> {
        (0..self.ends.len()).map(|row| self.line(row))
    }

    /// The entries of all rows.
    pub(crate) fn all(&self) -> Line<'_> {
        Line { indices: &self.indices, values: &self.values }
    }

    pub(super) fn clear(&mut self) {
        self.ends.clear();
        self.indices.clear();
        self.values.clear();
        self.rounding = 0.0;
    }

    /// An empty matrix with room for so many entries, or `None` if the system refuses the memory.
    pub(super) fn with_room(entries: usize) -> Option<Self> {
        let mut empty = Self::default();
        empty.indices.try_reserve_exact(entries).ok()?;
        empty.values.try_reserve_exact(entries).ok()?;
        Some(empty)
    }

    pub(super) fn append(&mut self, rows: &Self) {
        let before = self.values.len();
        self.ends.extend(rows.ends.iter().map(|end| before + end));
        self.indices.extend_from_slice(&rows.indices);
        self.values.extend_from_slice(&rows.values);
        self.rounding += rows.rounding;
    }

    /// Rows from entries in any order, each a row, an index and a value. `None` if the system
    /// refuses the memory.
    pub(super) fn of_entries(
        rows: usize,
        entries: impl Iterator<Item = (usize, u32, f32)> + Clone,
    ) -> Option<Self> {
        // A counting sort. `next` holds each row's count at first, then the position of the row's
        // next entry, and finally the row's end.
        let mut next = vec![0; rows];
        for (row, _, _) in entries.clone() {
            next[row] += 1;
        }
        let mut total = 0;
        for slot in &mut next {
            let count = *slot;
            *slot = total;
            total += count;
        }
        let mut matrix = Self::with_room(total)?;
        matrix.indices.resize(total, 0);
        matrix.values.resize(total, 0.0);
        for (row, index, value) in entries {
            matrix.indices[next[row]] = index;
            matrix.values[next[row]] = value;
            next[row] += 1;
        }
        Some(Self { ends: next, ..matrix })
    }
}

impl<'a> Line<'a> {
    /// Each entry's column and value.
    pub fn entries(self) -> impl ExactSizeIterator<Item = (u32, f32)> + Clone + 'a {
        self.indices.iter().copied().zip(self.values.iter().copied())
    }

    pub(crate) fn sum(self) -> f64 {
        // Eight running sums, since in a single one each addition would wait for the one before.
        let (chunks, rest) = self.values.as_chunks::<8>();
        let mut sums = [0.0; 8];
        for chunk in chunks {
            for (sum, &value) in sums.iter_mut().zip(chunk) {
                *sum += f64::from(value);
            }
        }
        rest.iter().fold(sums.iter().sum(), |sum: f64, &value| sum + f64::from(value))
    }

    /// The sum, rounded so that the order of the entries does not show in it.
    pub fn total(self) -> f32 {
        self.sum() as f32
    }

    /// Whether every value passes. With no early exit, the scan vectorises.
    pub fn is_all(self, test: impl Fn(f32) -> bool) -> bool {
        self.values.iter().fold(true, |all, &value| all & test(value))
    }

    /// The first entry that is not finite, among those whose index `is_used`.
    pub(crate) fn first_not_finite(self, is_used: impl Fn(u32) -> bool) -> Option<(u32, f32)> {
        if self.is_all(f32::is_finite) {
            return None;
        }
        self.entries().find(|&(index, value)| !value.is_finite() && is_used(index))
    }

    /// Whether every value is a whole number, and none is negative.
    pub fn is_counts(self) -> bool {
        // From 2²³ on, every `f32` is whole. Adding 2²³ to a smaller value and subtracting it again
        // rounds that value without a function call.
        const ALL_WHOLE: f32 = 8_388_608.0;
        self.is_all(|value| {
            (value >= 0.0) & ((value >= ALL_WHOLE) | (value + ALL_WHOLE - ALL_WHOLE == value))
        })
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Expression")
            .field("cells", &self.ends.len())
            .field("nonzero", &self.nonzero())
            .finish()
    }
}
