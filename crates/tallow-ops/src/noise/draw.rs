//! A stream's words as numbers of some distribution. Number *i* of a tensor comes from word *i*, or
//! for a normal one from the pair that holds it.

use candle_core::{Device, Result, Tensor};

use super::box_muller::normal_pair;
use super::philox::{BLOCK_WORDS, Block, Stream};

#[derive(Clone, Copy)]
pub(crate) enum Distribution {
    Normal,
    /// From 0 to below 1, with so many random bits.
    Uniform {
        bits: u32,
    },
    /// Dropout's mask: 0 where the word is below `threshold`, and elsewhere `factor`.
    Mask {
        threshold: u32,
        factor: f32,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct Draw {
    pub(crate) stream: Stream,
    pub(crate) distribution: Distribution,
}

impl Draw {
    /// Writes the numbers from `start` on, which is the start of a block.
    #[inline(always)]
    pub(crate) fn fill(self, start: usize, numbers: &mut [f32]) {
        match self.distribution {
            Distribution::Normal => self.fill_with(start, numbers, normals),
            Distribution::Uniform { bits } => {
                let unit = 1.0 / (1 << bits) as f32;
                let uniform = |word: u32| (word >> (u32::BITS - bits)) as f32 * unit;
                self.fill_with(start, numbers, |block| block.map(uniform));
            }
            Distribution::Mask { threshold, factor } => {
                let mask = |word: u32| if word < threshold { 0.0 } else { factor };
                self.fill_with(start, numbers, |block| block.map(mask));
            }
        }
    }

    #[inline(always)]
    fn fill_with(
        self,
        start: usize,
        numbers: &mut [f32],
        convert: impl Fn(Block) -> [f32; BLOCK_WORDS],
    ) {
        /// Blocks whose words are drawn side by side, in the lanes of vectors.
        const RUN: usize = 64;
        let mut blocks = [[0; BLOCK_WORDS]; RUN];
        let mut converted = [[0.0; BLOCK_WORDS]; RUN];
        for (run, numbers) in numbers.chunks_mut(RUN * BLOCK_WORDS).enumerate() {
            let first_block = start / BLOCK_WORDS + run * RUN;
            for (number, block) in blocks.iter_mut().enumerate() {
                *block = self.stream.block((first_block + number) as u64);
            }
            for (converted, &block) in converted.iter_mut().zip(&blocks) {
                *converted = convert(block);
            }
            numbers.copy_from_slice(&converted.as_flattened()[..numbers.len()]);
        }
    }

    /// The plain twin. candle has no operations on bits, so the host draws and uploads the numbers.
    pub(crate) fn plainly(self, count: usize, device: &Device) -> Result<Tensor> {
        let mut numbers = vec![0.0; count];
        self.fill(0, &mut numbers);
        Tensor::from_vec(numbers, count, device)
    }
}

#[inline(always)]
fn normals(block: Block) -> [f32; BLOCK_WORDS] {
    let [first, second] = normal_pair(block[0], block[1]);
    let [third, fourth] = normal_pair(block[2], block[3]);
    [first, second, third, fourth]
}
