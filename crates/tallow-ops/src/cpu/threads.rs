//! Spreads tasks over candle's own threads.
//!
//! candle's threads spin for a while after each of candle's operations, so a second pool would have to fight
//! them for the cores. A task must not start further tasks.
//!
//! Results never depend on the number of threads: where numbers are summed across tasks, the tasks
//! are cut by the shape alone, and their sums are added in order.

use std::mem::MaybeUninit;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Instant;

use candle_core::utils::barrier_pool;

use super::contention;

/// Numbers in a task of simple arithmetic: enough to outweigh handing it out, and within the cache.
pub(crate) const TASK: usize = 1 << 14;

pub(crate) fn count() -> usize {
    barrier_pool().n_workers() + 1
}

/// Whole rows, of about [`TASK`] numbers.
pub(crate) fn rows_task(width: usize) -> usize {
    TASK.div_ceil(width) * width
}

/// The results are in the order of the tasks.
pub(crate) fn map<T, R: Send>(
    tasks: impl ExactSizeIterator<Item = T> + Send,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    if tasks.len() < 2 || count() == 1 || contention::is_high() {
        return tasks.map(work).collect();
    }
    let mut results = Vec::from_iter((0..tasks.len()).map(|_| None));
    let queue = Mutex::new(tasks.zip(&mut results));
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let start = Instant::now();
    let worked = OnceLock::new();
    barrier_pool().execute(|thread| {
        while let Some((task, result)) = next() {
            *result = Some(work(task));
        }
        // The calling thread has the pool's last thread number.
        if thread == count() - 1 {
            worked.get_or_init(|| start.elapsed());
        }
    });
    let worked = worked.into_inner().unwrap_or_default();
    contention::note(worked, start.elapsed() - worked);
    drop(queue);
    results.into_iter().flatten().collect()
}

/// A new array. `work` is given the start of each chunk, and the chunk, which holds zeros.
pub(crate) fn fill<N: Copy + Default + Send>(
    length: usize,
    chunk: usize,
    work: impl Fn(usize, &mut [N]) + Sync,
) -> Vec<N> {
    fill_and_collect(length, chunk, work).0
}

pub(crate) fn zeros(length: usize) -> Vec<f32> {
    fill(length, 4 * TASK, |_, _| {})
}

/// As [`fill`], with what each chunk's work gave.
#[allow(unsafe_code, reason = "zeroing the array first would be a pass over it on one thread")]
pub(crate) fn fill_and_collect<N: Copy + Default + Send, R: Send>(
    length: usize,
    chunk: usize,
    work: impl Fn(usize, &mut [N]) -> R + Sync,
) -> (Vec<N>, Vec<R>) {
    let mut values = Vec::with_capacity(length);
    let chunks = values.spare_capacity_mut()[..length].chunks_mut(chunk.max(1)).enumerate();
    let results = map(chunks, |(number, numbers)| {
        numbers.fill(MaybeUninit::new(N::default()));
        // SAFETY: every number of the chunk has just been written.
        work(number * chunk, unsafe { numbers.assume_init_mut() })
    });
    // SAFETY: the chunks cover `length` numbers, and `map` returns only once each has been written.
    unsafe { values.set_len(length) };
    (values, results)
}

/// A new array, of `convert` of each number.
#[allow(unsafe_code, reason = "zeroing the array first would take as long as the conversion")]
pub(crate) fn map_numbers<From: Copy + Sync, To: Send>(
    numbers: &[From],
    convert: impl Fn(From) -> To + Sync,
) -> Vec<To> {
    let mut converted = Vec::with_capacity(numbers.len());
    let room = &mut converted.spare_capacity_mut()[..numbers.len()];
    map(room.chunks_mut(TASK).zip(numbers.chunks(TASK)), |(room, numbers)| {
        super::vectorised!(for (slot, &number) in room.iter_mut().zip(numbers) {
            slot.write(convert(number));
        });
    });
    // SAFETY: both sides were cut alike, and `map` returns only once each chunk has been written.
    unsafe { converted.set_len(numbers.len()) };
    converted
}

/// The sum of the tasks' arrays, each of `length` numbers.
pub(crate) fn sum_in_order<'a>(length: usize, parts: impl Iterator<Item = &'a [f32]>) -> Vec<f32> {
    let mut total = vec![0.0; length];
    parts.for_each(|part| super::math::add_to(&mut total, part));
    total
}
