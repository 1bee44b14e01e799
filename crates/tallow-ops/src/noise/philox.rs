//! Philox4x32-10, the generator of Salmon, Moraes, Dror and Shaw's "Parallel random numbers: as easy
//! as 1, 2, 3". Its words are a function of a key and a counter, so any thread can draw any of them.
//!
//! Saved runs resume on these bits, so nothing here may change. cuda/noise.cu has the same.

const MULTIPLIERS: [u64; 2] = [0xd251_1f53, 0xcd9e_8d57];
const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];
const ROUNDS: usize = 10;

/// The words that one value of the counter gives.
pub(crate) const BLOCK_WORDS: usize = 4;
pub(crate) type Block = [u32; BLOCK_WORDS];

/// A sequence of blocks. The counter's lower half numbers them, and its upper half is the step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stream {
    pub(crate) key: u64,
    pub(crate) step: u64,
}

impl Stream {
    #[inline(always)]
    pub(crate) fn block(self, number: u64) -> Block {
        let [number_low, number_high] = halves(number);
        let [step_low, step_high] = halves(self.step);
        let mut words = [number_low, number_high, step_low, step_high];
        let mut key = halves(self.key);
        for _ in 0..ROUNDS {
            let [first_low, first_high] = halves(MULTIPLIERS[0] * u64::from(words[0]));
            let [third_low, third_high] = halves(MULTIPLIERS[1] * u64::from(words[2]));
            words = [
                third_high ^ words[1] ^ key[0],
                third_low,
                first_high ^ words[3] ^ key[1],
                first_low,
            ];
            key = [key[0].wrapping_add(KEY_STEPS[0]), key[1].wrapping_add(KEY_STEPS[1])];
        }
        words
    }
}

#[inline(always)]
fn halves(number: u64) -> [u32; 2] {
    [number as u32, (number >> 32) as u32]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From `kat_vectors` of the authors' library, Random123.
    #[test]
    fn gives_the_published_test_vectors() {
        let zeros = Stream { key: 0, step: 0 }.block(0);
        assert_eq!(zeros, [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
        let ones = Stream { key: u64::MAX, step: u64::MAX }.block(u64::MAX);
        assert_eq!(ones, [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]);
        let digits_of_pi = Stream { key: 0x299f_31d0_a409_3822, step: 0x0370_7344_1319_8a2e }
            .block(0x85a3_08d3_243f_6a88);
        assert_eq!(digits_of_pi, [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1]);
    }
}
