//! The arithmetic of cuBLAS's products. Sums are in f32, or for f64 in f64.

use std::ops::{Add, Mul};

use crate::driver::Work;
use crate::error::{Result, fail};
use crate::rounding::{from_bf16, from_f16, to_bf16, to_f16};
use crate::settings::SETTINGS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Element {
    F16,
    Bf16,
    F32,
    F64,
}

impl Element {
    fn bytes(self) -> usize {
        match self {
            Element::F16 | Element::Bf16 => 2,
            Element::F32 => 4,
            Element::F64 => 8,
        }
    }
}

/// A batch of matrices in device memory. A line is a column, or if they are transposed a row.
pub(crate) struct Matrix {
    pub address: u64,
    pub element: Element,
    pub length: usize,
    pub lines: usize,
    /// The elements from one line's start to the next's.
    pub leading: usize,
    /// The elements from one matrix's start to the next's.
    pub stride: usize,
    pub is_transposed: bool,
}

/// `result = alpha × left × right + beta × result`
pub(crate) struct Product {
    pub left: Matrix,
    pub right: Matrix,
    pub result: Matrix,
    pub batch: usize,
    pub alpha: f64,
    pub beta: f64,
    /// The bits of each f32 factor that are kept.
    pub input_mask: u32,
}

impl Product {
    pub fn is_empty(&self) -> bool {
        self.batch == 0 || self.result.is_empty()
    }

    pub fn run(&self, work: &mut Work) -> Result<()> {
        if self.result.element == Element::F64 {
            self.run_in::<f64>(work)
        } else {
            self.run_in::<f32>(work)
        }
    }

    fn run_in<T: Sum>(&self, work: &mut Work) -> Result<()> {
        let alpha = T::from_f64(self.alpha);
        let beta = T::from_f64(self.beta);
        for index in 0..self.batch {
            let left = self.left.read::<T>(work, index, self.input_mask)?;
            let right = self.right.read::<T>(work, index, self.input_mask)?;
            if SETTINGS.only_counts() {
                self.result.write::<T>(work, index, &[])?;
                continue;
            }
            let mut sums = self.multiply(&left, &right, alpha);
            // With a beta of 0, what the result held is not read, even if it is NaN.
            if self.beta != 0.0 {
                for (sum, old) in
                    sums.iter_mut().zip(self.result.read::<T>(work, index, u32::MAX)?)
                {
                    *sum = *sum + beta * old;
                }
            }
            self.result.write(work, index, &sums)?;
        }
        Ok(())
    }

    fn multiply<T: Sum>(&self, left: &[T], right: &[T], alpha: T) -> Vec<T> {
        let rows = self.result.length;
        let columns = self.result.lines;
        let depth = left.len() / rows;
        assert!(left.len() == rows * depth && right.len() == depth * columns);
        let mut sums = vec![T::default(); rows * columns];
        let [left_column_step, left_row_step] = self.left.dense_steps();
        let [right_column_step, right_row_step] = self.right.dense_steps();
        #[rustfmt::skip]
        // SAFETY: the three are dense, and have the sizes that have just been checked.
        unsafe {
            gemm::gemm(
                rows, columns, depth,
                sums.as_mut_ptr(), rows as isize, 1, false,
                left.as_ptr(), left_column_step, left_row_step,
                right.as_ptr(), right_column_step, right_row_step,
                T::default(), alpha,
                false, false, false, gemm::Parallelism::None,
            )
        };
        sums
    }
}

impl Matrix {
    fn is_empty(&self) -> bool {
        self.length == 0 || self.lines == 0
    }

    /// From one column to the next and from one row to the next, in what [`Self::read`] gives.
    fn dense_steps(&self) -> [isize; 2] {
        if self.is_transposed { [1, self.length as isize] } else { [self.length as isize, 1] }
    }

    /// The address and the bytes of one matrix of the batch.
    fn span(&self, index: usize) -> Result<(u64, usize)> {
        let element_bytes = self.element.bytes();
        if !self.address.is_multiple_of(element_bytes as u64) {
            fail!(MisalignedAddress, "misaligned: a matrix at {:#x}", self.address);
        }
        let start = self.address + (index * self.stride * element_bytes) as u64;
        Ok((start, ((self.lines - 1) * self.leading + self.length) * element_bytes))
    }

    /// Its lines, with no gaps between them.
    fn read<T: Sum>(&self, work: &mut Work, index: usize, mask: u32) -> Result<Vec<T>> {
        let mut values = Vec::new();
        if self.is_empty() {
            return Ok(values);
        }
        let (address, bytes) = self.span(index)?;
        let memory = work.read(address, bytes)?;
        values.reserve(memory.len().min(self.length * self.lines));
        for line in memory.chunks(self.leading * self.element.bytes()) {
            T::decode(&line[..self.length * self.element.bytes()], self.element, mask, &mut values);
        }
        Ok(values)
    }

    fn write<T: Sum>(&self, work: &mut Work, index: usize, values: &[T]) -> Result<()> {
        let (address, bytes) = self.span(index)?;
        let lines = work.write(address, bytes)?.chunks_mut(self.leading * self.element.bytes());
        for (line, values) in lines.zip(values.chunks(self.length)) {
            T::encode(values, self.element, line);
        }
        Ok(())
    }
}

/// A type to sum in.
trait Sum: Copy + Default + Add<Output = Self> + Mul<Output = Self> + 'static {
    fn from_f64(value: f64) -> Self;
    fn decode(bytes: &[u8], element: Element, mask: u32, values: &mut Vec<Self>);
    fn encode(values: &[Self], element: Element, bytes: &mut [u8]);
}

impl Sum for f32 {
    fn from_f64(value: f64) -> Self {
        value as f32
    }

    fn decode(bytes: &[u8], element: Element, mask: u32, values: &mut Vec<f32>) {
        let halves = bytes.as_chunks().0.iter().map(|&half| u32::from(u16::from_le_bytes(half)));
        let words = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
        match element {
            Element::F16 => values.extend(halves.map(from_f16)),
            Element::Bf16 => values.extend(halves.map(from_bf16)),
            _ => values.extend(words.map(|word| f32::from_bits(word & mask))),
        }
    }

    fn encode(values: &[f32], element: Element, bytes: &mut [u8]) {
        match element {
            Element::F16 => {
                encode_each(values, bytes, |value| (to_f16(value) as u16).to_le_bytes())
            }
            Element::Bf16 => {
                encode_each(values, bytes, |value| (to_bf16(value) as u16).to_le_bytes())
            }
            _ => encode_each(values, bytes, f32::to_le_bytes),
        }
    }
}

impl Sum for f64 {
    fn from_f64(value: f64) -> Self {
        value
    }

    fn decode(bytes: &[u8], _: Element, _: u32, values: &mut Vec<f64>) {
        values.extend(bytes.as_chunks().0.iter().map(|&value| f64::from_le_bytes(value)));
    }

    fn encode(values: &[f64], _: Element, bytes: &mut [u8]) {
        encode_each(values, bytes, f64::to_le_bytes);
    }
}

fn encode_each<T: Copy, const BYTES: usize>(
    values: &[T],
    bytes: &mut [u8],
    encode: impl Fn(T) -> [u8; BYTES],
) {
    for (place, &value) in bytes.as_chunks_mut().0.iter_mut().zip(values) {
        *place = encode(value);
    }
}
