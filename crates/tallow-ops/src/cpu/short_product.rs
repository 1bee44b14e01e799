//! A matrix product whose left side has few rows, such as a small batch times a weight.
//!
//! Here each number of the right side is used too few times to pay for a second trip from memory. So
//! tasks are cut by columns, and each packs its own blocks of the right side, uses them while they
//! are in its cache, and meanwhile fetches the next.

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::cache::{LINE, aligned, fetch_all};
use super::matrix::{Matrix, Packed, pieces};
use super::panel_width::panel_width;
use super::tile::{BLOCK_DEPTH, TILE_ROWS, Write, multiply_and};
use super::{math, threads, vectorised};

const MOST_ROWS: usize = 512;
/// A smaller right side, such as a low-rank adapter's, is packed in no time and stays in the cache.
const LEAST_RIGHT_NUMBERS: usize = 1 << 16;
/// A task's sums, its block and the next one stay in the second-level cache.
const MOST_TASK_COLUMNS: usize = 128;
/// Rows whose sums are copied out together, while they are in the first-level cache.
const STRIP_ROWS: usize = 2 * TILE_ROWS;

thread_local! {
    /// A block of the right side, and a task's sums.
    static BUFFERS: RefCell<(Packed, Vec<f32>)> = RefCell::default();
}

/// The left side is read where it lies, so its columns must lie close together.
pub(super) fn suits(left: Matrix<'_>, right: Matrix<'_>) -> bool {
    let is_large = right.rows * right.columns >= LEAST_RIGHT_NUMBERS;
    is_large && left.rows <= MOST_ROWS && left.column_stride <= LINE
}

/// `left` × `right`, added to `bias` in each row. Neither side is empty.
#[allow(unsafe_code, reason = "zeroing the result first would be a pass over it")]
pub(super) fn multiply(left: Matrix<'_>, right: Matrix<'_>, bias: Option<&[f32]>) -> Vec<f32> {
    assert!(right.rows > 0);
    let length = left.rows * right.columns;
    let tasks = tasks(left.rows, right);
    let mut result = Vec::with_capacity(length);
    let destinations = deal_out(&mut result.spare_capacity_mut()[..length], right.columns, &tasks);
    threads::map(destinations.into_iter().enumerate(), |(number, mut destination)| {
        let task = &tasks[number];
        // Tasks take about equally long, so the threads take turns.
        let next = tasks.get(number + threads::count()).unwrap_or(task);
        let part = Part {
            left: left.part(task.rows.clone(), 0..left.columns),
            right: right.part(0..right.rows, task.columns.clone()),
            next_right: right.part(0..right.rows, next.columns.clone()),
            bias: bias.map(|bias| &bias[task.columns.clone()]),
        };
        BUFFERS.with_borrow_mut(|(packed, sums)| part.compute(packed, sums, &mut destination));
    });
    // SAFETY: `deal_out` has checked that the destinations cover the result. The right side has a
    // block, and with its last one `compute` writes every row of a destination.
    unsafe { result.set_len(length) };
    result
}

/// A part of the result.
struct Task {
    rows: Range<usize>,
    columns: Range<usize>,
}

/// The tasks go from left to right, in rounds of one task for each thread. Columns that are too few
/// for a whole round are also cut by rows, so that the threads end together.
fn tasks(rows: usize, right: Matrix<'_>) -> Vec<Task> {
    let threads = threads::count();
    let even_width = right.columns.div_ceil(2 * threads).next_multiple_of(panel_width());
    let width = even_width.min(MOST_TASK_COLUMNS);
    let whole_rounds = right.columns / (threads * width) * threads;
    let left_over = right.columns.div_ceil(width) - whole_rounds;
    let cuts = if left_over == 0 { 1 } else { threads.min((2 * threads).div_ceil(left_over)) };
    let cut_rows = rows.div_ceil(cuts).next_multiple_of(TILE_ROWS);

    let mut tasks = Vec::new();
    for (number, columns) in pieces(right.columns, width).enumerate() {
        let height = if number < whole_rounds { rows } else { cut_rows };
        tasks.extend(pieces(rows, height).map(|rows| Task { rows, columns: columns.clone() }));
    }
    tasks
}

/// A task's part of each of its rows of the result.
type Destination<'a> = Vec<&'a mut [MaybeUninit<f32>]>;

fn deal_out<'a>(
    result: &'a mut [MaybeUninit<f32>],
    width: usize,
    tasks: &[Task],
) -> Vec<Destination<'a>> {
    let mut undealt = Vec::from_iter(result.chunks_mut(width));
    let mut destinations = Vec::new();
    for task in tasks {
        let rows = undealt[task.rows.clone()].iter_mut();
        let parts = rows.map(|row| {
            let (part, rest) = std::mem::take(row).split_at_mut(task.columns.len());
            *row = rest;
            part
        });
        destinations.push(parts.collect());
    }
    assert!(undealt.iter().all(|row| row.is_empty()));
    destinations
}

/// What one task multiplies.
struct Part<'a> {
    left: Matrix<'a>,
    right: Matrix<'a>,
    /// The right side of the task that this thread will probably take next.
    next_right: Matrix<'a>,
    bias: Option<&'a [f32]>,
}

impl Part<'_> {
    fn compute(
        &self,
        packed: &mut Packed,
        buffer: &mut Vec<f32>,
        destination: &mut Destination<'_>,
    ) {
        let width = self.right.columns;
        let sums = aligned(buffer, self.left.rows * width);
        for depth in pieces(self.right.rows, BLOCK_DEPTH) {
            let is_first = depth.start == 0;
            let is_last = depth.end == self.right.rows;
            packed.pack(block_from(depth.start, self.right));
            let right = packed.part(0..depth.len(), 0..width);
            let mut upcoming = if is_last {
                block_from(0, self.next_right).lines()
            } else {
                block_from(depth.end, self.right).lines()
            };
            let write = if is_first { Write::Replace } else { Write::Add };
            for rows in pieces(self.left.rows, STRIP_ROWS) {
                let left = self.left.part(rows.clone(), depth.clone());
                let sums = &mut sums[rows.start * width..rows.end * width];
                if is_last {
                    destination[rows.clone()].iter().for_each(|row| fetch_all(row));
                }
                multiply_and(left, right, sums, width, write, || upcoming.fetch_next());
                if is_first && let Some(bias) = self.bias {
                    vectorised!(for row in sums.chunks_mut(width) {
                        math::add_to(row, bias);
                    });
                }
                if is_last {
                    for (row, sums) in rows.zip(sums.chunks(width)) {
                        destination[row].write_copy_of_slice(sums);
                    }
                }
            }
        }
    }
}

fn block_from(first_row: usize, right: Matrix<'_>) -> Matrix<'_> {
    right.part(first_row..right.rows.min(first_row + BLOCK_DEPTH), 0..right.columns)
}
