//! Puts a row's entries in order of column, which is most of the work of an import.

/// With fewer entries than one in this many columns, a sort is faster than a pass over a bitmap.
const SPARSEST: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Sorter {
    /// A bit for each column that the row has. All are zero between rows.
    is_there: Vec<u64>,
    values: Vec<f32>,
    keys: Vec<u64>,
}

impl Sorter {
    /// The columns are below `genes`. An `Err` holds a column that is there twice.
    pub(crate) fn sort(&mut self, entries: &mut Vec<(u32, f32)>, genes: usize) -> Result<(), u32> {
        if entries.len() < genes / SPARSEST {
            self.sort_few(entries);
            return match entries.windows(2).find(|pair| pair[0].0 == pair[1].0) {
                Some(pair) => Err(pair[0].0),
                None => Ok(()),
            };
        }
        self.is_there.resize(genes.div_ceil(64), 0);
        self.values.resize(genes, 0.0);
        let mut outcome = Ok(());
        for (column, value) in entries.drain(..) {
            let word = &mut self.is_there[column as usize / 64];
            let bit = 1 << (column % 64);
            if *word & bit != 0 {
                outcome = Err(column);
            }
            *word |= bit;
            self.values[column as usize] = value;
        }
        for (first, word) in (0..).step_by(64).zip(&mut self.is_there) {
            while *word != 0 {
                let column: u32 = first + word.trailing_zeros();
                entries.push((column, self.values[column as usize]));
                *word &= *word - 1;
            }
        }
        outcome
    }

    /// Packs each entry into one `u64`, since integers sort without branches.
    fn sort_few(&mut self, entries: &mut [(u32, f32)]) {
        self.keys.clear();
        self.keys.extend(
            entries
                .iter()
                .map(|&(column, value)| u64::from(column) << 32 | u64::from(value.to_bits())),
        );
        self.keys.sort_unstable();
        for (entry, &key) in entries.iter_mut().zip(&self.keys) {
            *entry = ((key >> 32) as u32, f32::from_bits(key as u32));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sparse_and_dense_rows_are_sorted_and_repeats_found() {
        for genes in [200, 100_000] {
            let mut sorter = Sorter::default();
            let mut row = vec![(199, 1.0), (0, 2.0), (64, 3.0)];
            assert_eq!(sorter.sort(&mut vec![(7, 1.0), (3, 1.0), (7, 2.0)], genes), Err(7));
            assert_eq!(
                (sorter.sort(&mut row, genes), row),
                (Ok(()), vec![(0, 2.0), (64, 3.0), (199, 1.0)])
            );
        }
    }
}
