//! A large matrix product, cut to fit the caches and spread over the threads.

use std::cell::RefCell;

use super::matrix::{Matrix, Packed, pieces};
use super::tile::{BLOCK_DEPTH, TILE_ROWS, Write, multiply_packed};
use super::{short_product, threads};

/// A block of the right side stays in the second-level cache.
const BLOCK_COLUMNS: usize = 256;
/// The most numbers and columns of the right side that are packed at once.
const SLAB: usize = 1 << 20;
const SLAB_COLUMNS: usize = 4 * BLOCK_COLUMNS;
const MOST_TASK_ROWS: usize = 16 * TILE_ROWS;
/// Multiply-adds that are worth a task.
const LEAST_TASK_WORK: usize = 1 << 18;

thread_local! {
    static SLAB_BUFFER: RefCell<Packed> = RefCell::default();
    static LEFT_BUFFER: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) };
}

/// `left` × `right`, added to `bias` in each row. Neither side is empty.
pub(crate) fn multiply(left: Matrix<'_>, right: Matrix<'_>, bias: Option<&[f32]>) -> Vec<f32> {
    if short_product::suits(left, right) {
        return short_product::multiply(left, right, bias);
    }
    multiply_by_rows(left, right, bias)
}

/// Each task takes some rows, and all share the packed right side.
fn multiply_by_rows(left: Matrix<'_>, right: Matrix<'_>, bias: Option<&[f32]>) -> Vec<f32> {
    let task = task_rows(left.rows, right) * right.columns;
    let length = left.rows * right.columns;
    let mut result: Option<Vec<f32>> = None;
    for_each_slab(left, right, |add| match &mut result {
        Some(result) => add_in_tasks(result, task, add),
        // The rows are set and get their first slab while they are in the cache.
        None => {
            result = Some(threads::fill(length, task, |first, rows| {
                if let Some(bias) = bias {
                    rows.chunks_mut(bias.len()).for_each(|row| row.copy_from_slice(bias));
                }
                add(first, rows);
            }));
        }
    });
    result.unwrap_or_default()
}

/// Adds `left` × `right` to `sums`.
pub(crate) fn add_product(left: Matrix<'_>, right: Matrix<'_>, sums: &mut [f32]) {
    let task = task_rows(left.rows, right) * right.columns;
    for_each_slab(left, right, |add| add_in_tasks(sums, task, add));
}

/// Adds one slab's part of the product to some rows, given the index of their first number.
type AddSlab<'a> = &'a (dyn Fn(usize, &mut [f32]) + Sync);

/// Packs one slab of the right side after another.
fn for_each_slab(left: Matrix<'_>, right: Matrix<'_>, mut use_slab: impl FnMut(AddSlab<'_>)) {
    let width = right.columns;
    let slab_rows = (SLAB / width.min(SLAB_COLUMNS) / BLOCK_DEPTH) * BLOCK_DEPTH;
    SLAB_BUFFER.with_borrow_mut(|packed| {
        for columns in pieces(width, SLAB_COLUMNS) {
            for depth in pieces(right.rows, slab_rows) {
                packed.pack_on_all_threads(right.part(depth.clone(), columns.clone()));
                use_slab(&|first, rows| {
                    let left =
                        left.part(first / width..(first + rows.len()) / width, depth.clone());
                    add_slab(left, packed, columns.len(), &mut rows[columns.start..], width);
                });
            }
        }
    });
}

fn add_in_tasks(sums: &mut [f32], task: usize, add: AddSlab<'_>) {
    threads::map(sums.chunks_mut(task).enumerate(), |(number, rows)| add(number * task, rows));
}

/// Several tasks for each thread, so that they end together.
fn task_rows(rows: usize, right: Matrix<'_>) -> usize {
    let even = rows.div_ceil(4 * threads::count()).min(MOST_TASK_ROWS);
    let least = LEAST_TASK_WORK.div_ceil((right.rows * right.columns).max(1));
    even.max(least).next_multiple_of(TILE_ROWS)
}

fn add_slab(left: Matrix<'_>, slab: &Packed, columns: usize, result: &mut [f32], stride: usize) {
    LEFT_BUFFER.with_borrow_mut(|buffer| {
        for depth in pieces(left.columns, BLOCK_DEPTH) {
            let left = compact(left.part(0..left.rows, depth.clone()), buffer);
            for columns in pieces(columns, BLOCK_COLUMNS) {
                let result = &mut result[columns.start..];
                multiply_packed(
                    left,
                    slab.part(depth.clone(), columns),
                    result,
                    stride,
                    Write::Add,
                );
            }
        }
    });
}

/// Copies a transposed matrix into `buffer`, since its columns lie so far apart that they would
/// evict each other from the cache.
fn compact<'a>(left: Matrix<'a>, buffer: &'a mut Vec<f32>) -> Matrix<'a> {
    if left.column_stride == 1 {
        return left;
    }
    buffer.resize(left.rows * left.columns, 0.0);
    left.transposed().copy_to(buffer, left.rows);
    Matrix::new(buffer, left.rows).transposed()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equals_the_sum_written_out_across_every_border() {
        // Small integers, whose sums are exact in any order.
        let numbers =
            |count, salt| Vec::from_iter((0..count).map(|at| (at * salt % 11) as f32 - 5.0));
        let small =
            (1..14).flat_map(|rows| (1..70).map(move |columns| (rows, rows * 3 % 19 + 1, columns)));
        for (rows, depth, columns) in
            small.chain([(7, 1030, 1030), (200, 257, 300), (3, 4500, 300)])
        {
            let left = numbers(rows * depth, 7);
            let right = numbers(depth * columns, 5);
            let bias = numbers(columns, 3);
            let lefts = [Matrix::new(&left, depth), Matrix::new(&left, rows).transposed()];
            let rights = [Matrix::new(&right, depth).transposed(), Matrix::new(&right, columns)];
            for (left, right) in lefts.into_iter().zip(rights) {
                let at = |of: Matrix<'_>, row, column| {
                    of.values[row * of.row_stride + column * of.column_stride]
                };
                let expected = (0..rows * columns).map(|place| {
                    let terms = (0..depth)
                        .map(|k| at(left, place / columns, k) * at(right, k, place % columns));
                    bias[place % columns] + terms.sum::<f32>()
                });
                let expected = Vec::from_iter(expected);
                for multiply in [multiply_by_rows, short_product::multiply] {
                    let found = multiply(left, right, Some(&bias));
                    assert!(found == expected, "{rows} × {depth} × {columns}");
                }
            }
        }
    }
}
