//! An array that is cut into equal chunks along every axis, those at its edges being padded.

use std::ops::Range;

/// The most bytes in one chunk once it is decoded, and in the rows of one read.
pub(super) const MAX_CHUNK_BYTES: usize = 1 << 30;

#[derive(Clone, Debug)]
pub(super) struct Grid {
    pub(super) shape: Vec<usize>,
    pub(super) chunk: Vec<usize>,
}

impl Grid {
    /// The grid of an array's shape and its chunks' shape. A scalar counts as a list of one element.
    pub(super) fn new(shape: &[usize], chunk: &[usize]) -> Result<Self, String> {
        if shape.len() != chunk.len() || chunk.contains(&0) {
            return Err(format!("chunks of {chunk:?} do not fit the shape {shape:?}"));
        }
        let or_one = |sides: &[usize]| if sides.is_empty() { vec![1] } else { sides.into() };
        Ok(Self { shape: or_one(shape), chunk: or_one(chunk) })
    }

    /// How many chunks there are along each axis.
    pub(super) fn counts(&self) -> Vec<usize> {
        self.shape.iter().zip(&self.chunk).map(|(side, &chunk)| side.div_ceil(chunk)).collect()
    }

    pub(super) fn chunks(&self) -> usize {
        product(&self.counts())
    }

    /// Every chunk's position, with the last axis counting fastest.
    pub(super) fn positions(&self) -> impl Iterator<Item = Vec<usize>> {
        positions(self.counts().into_iter().map(|count| 0..count).collect())
    }

    /// The elements along one axis that the chunk at a position has, without its padding.
    pub(super) fn extent(&self, position: &[usize], axis: usize) -> Range<usize> {
        let first = position[axis] * self.chunk[axis];
        first..first.saturating_add(self.chunk[axis]).min(self.shape[axis])
    }

    pub(super) fn chunk_elements(&self) -> usize {
        product(&self.chunk)
    }

    /// Whether each chunk is whole rows.
    pub(super) fn is_in_bands(&self) -> bool {
        self.shape[1..] == self.chunk[1..]
    }

    /// A chunk's number, with the last axis counting fastest.
    pub(super) fn number_of(&self, position: &[usize]) -> usize {
        flat(position.iter().copied(), &self.counts())
    }

    /// Some rows, from the chunks that `load` gives by their position. `fill` is one element, and
    /// stands wherever there is no chunk.
    pub(super) fn gather<T: Clone>(
        &self,
        rows: Range<usize>,
        fill: &[T],
        mut load: impl FnMut(&[usize]) -> Result<Option<Vec<T>>, String>,
    ) -> Result<Vec<T>, String> {
        let mut wanted: Vec<_> = self.shape.iter().map(|&side| 0..side).collect();
        wanted[0] = rows;
        let sides: Vec<_> = wanted.iter().map(Range::len).collect();
        for shape in [&sides, &self.chunk] {
            if product(shape).saturating_mul(size_of_val(fill)) > MAX_CHUNK_BYTES {
                return Err(format!("a shape of {shape:?} is past the limit of 1 GiB for a chunk"));
            }
        }
        // The result is allocated only once a chunk has proved as large as the file claims.
        let mut gathered = None;
        let filled = || repeated(fill, product(&sides));
        for position in positions(self.chunks_covering(&wanted)) {
            let in_chunk = |cause| format!("chunk {position:?}: {cause}");
            let Some(chunk) = load(&position).map_err(in_chunk)? else { continue };
            let expected = self.chunk_elements() * fill.len();
            if chunk.len() != expected {
                return Err(in_chunk(format!("its length is {}, not {expected}", chunk.len())));
            }
            self.copy(&chunk, &position, &wanted, gathered.get_or_insert_with(filled));
        }
        Ok(gathered.unwrap_or_else(filled))
    }

    /// For each axis, the positions of the chunks that its range of elements lies in.
    fn chunks_covering(&self, wanted: &[Range<usize>]) -> Vec<Range<usize>> {
        let axes = wanted.iter().zip(&self.chunk);
        axes.map(|(range, &side)| range.start / side..range.end.div_ceil(side)).collect()
    }

    /// Copies the part of a chunk that is within `wanted`, one run along the last axis at a time.
    fn copy<T: Clone>(
        &self,
        chunk: &[T],
        position: &[usize],
        wanted: &[Range<usize>],
        into: &mut [T],
    ) {
        let width = chunk.len() / self.chunk_elements();
        let corner: Vec<_> = position.iter().zip(&self.chunk).map(|(at, side)| at * side).collect();
        let overlap = |axis: usize| {
            let end = wanted[axis].end.min(corner[axis] + self.chunk[axis]);
            wanted[axis].start.max(corner[axis])..end
        };
        let last = self.chunk.len() - 1;
        let mut starts: Vec<_> = (0..=last).map(overlap).collect();
        let length = starts[last].len() * width;
        starts[last].end = starts[last].start + 1;
        let sides: Vec<_> = wanted.iter().map(Range::len).collect();
        for start in positions(starts) {
            let from = flat(start.iter().zip(&corner).map(|(at, first)| at - first), &self.chunk);
            let to = flat(start.iter().zip(wanted).map(|(at, range)| at - range.start), &sides);
            into[to * width..][..length].clone_from_slice(&chunk[from * width..][..length]);
        }
    }
}

/// `count` copies of an element. The list grows by doubling, since one copy at a time is slow for bytes.
fn repeated<T: Clone>(element: &[T], count: usize) -> Vec<T> {
    let length = element.len() * count;
    let mut all = Vec::with_capacity(length);
    all.extend_from_slice(&element[..element.len().min(length)]);
    while all.len() < length {
        all.extend_from_within(..all.len().min(length - all.len()));
    }
    all
}

fn product(sides: &[usize]) -> usize {
    sides.iter().fold(1, |product, &side| product.saturating_mul(side))
}

/// The index of a position in an array of this shape, with the last axis counting fastest.
fn flat(position: impl Iterator<Item = usize>, sides: &[usize]) -> usize {
    position.zip(sides).fold(0, |flat, (at, side)| flat * side + at)
}

/// Every position within some ranges, the last axis counting fastest.
fn positions(ranges: Vec<Range<usize>>) -> impl Iterator<Item = Vec<usize>> {
    let count = product(&ranges.iter().map(Range::len).collect::<Vec<_>>());
    (0..count).map(move |mut number| {
        let mut position = vec![0; ranges.len()];
        for (at, range) in position.iter_mut().zip(&ranges).rev() {
            *at = range.start + number % range.len();
            number /= range.len();
        }
        position
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_rows_come_from_ragged_chunks_and_a_missing_one_is_fill() {
        let grid = Grid::new(&[5, 3, 4], &[2, 2, 3]).unwrap();
        let value = |at: &[usize]| [at[0] * 100 + at[1] * 10 + at[2], 7];
        let load = |position: &[usize]| {
            let within = |axis: usize| {
                position[axis] * grid.chunk[axis]..(position[axis] + 1) * grid.chunk[axis]
            };
            let values = positions((0..3).map(within).collect()).flat_map(|at| value(&at));
            Ok((position != [1, 1, 0]).then(|| values.collect()))
        };
        for rows in [0..5, 1..2, 3..5] {
            let mut expected = Vec::new();
            for (x, y, z) in rows.clone().flat_map(|x| (0..12).map(move |at| (x, at / 4, at % 4))) {
                let is_missing = x / 2 == 1 && y == 2 && z < 3;
                expected.extend(if is_missing { [8, 9] } else { value(&[x, y, z]) });
            }
            assert_eq!(grid.gather(rows, &[8, 9], load).unwrap(), expected);
        }
    }
}
