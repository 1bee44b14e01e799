use crate::Rng;
use crate::rng::mix;

const ROUNDS: usize = 8;

/// A Feistel network over fewer bits has too few round functions to reach all orders evenly.
const MIN_BITS: u32 = 6;

/// A seeded order of `0..len`, computed place by place, so that its size costs no memory.
///
/// It is a Feistel network over the next power of two, applied again until the result falls
/// inside the range.
#[derive(Clone, Copy, Debug)]
pub struct Permutation {
    len: u64,
    low_bits: u32,
    high_bits: u32,
    keys: [u64; ROUNDS],
}

impl Permutation {
    /// The order of `0..len` that `rng` stands for.
    pub fn new(len: u64, mut rng: Rng) -> Self {
        let bits = (u64::BITS - len.saturating_sub(1).leading_zeros()).max(MIN_BITS);
        let keys = std::array::from_fn(|_| rng.next_u64());
        Self { len, low_bits: bits / 2, high_bits: bits - bits / 2, keys }
    }

    /// The number at `place`.
    ///
    /// # Panics
    /// If `place` is not below the length.
    pub fn at(&self, place: u64) -> u64 {
        assert!(place < self.len, "place {place} is outside a permutation of {}", self.len);
        let mut value = self.scramble(place);
        while value >= self.len {
            value = self.scramble(value);
        }
        value
    }

    /// Adds rather than XORs, since a network of XORs only gives even permutations.
    fn scramble(&self, value: u64) -> u64 {
        let low_mask = (1 << self.low_bits) - 1;
        let high_mask = (1 << self.high_bits) - 1;
        let mut low = value & low_mask;
        let mut high = value >> self.low_bits;
        for keys in self.keys.chunks_exact(2) {
            high = high.wrapping_add(mix(low ^ keys[0])) & high_mask;
            low = low.wrapping_add(mix(high ^ keys[1])) & low_mask;
        }
        high << self.low_bits | low
    }
}
