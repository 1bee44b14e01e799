/// The one seeded generator: SplitMix64, started from a hash of its keys.
///
/// The algorithm of every method is fixed, so that a saved run keeps its order in every release.
/// It is not for cryptography.
#[derive(Clone, Debug)]
pub struct Rng {
    state: u64,
}

pub(crate) const GOLDEN_GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

/// SplitMix64's finaliser, a bijection in which every input bit moves every output bit.
pub(crate) fn mix(mut x: u64) -> u64 {
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

impl Rng {
    /// The generator that these keys name, such as a seed, an epoch and a place.
    pub fn new(keys: &[u64]) -> Self {
        keys.iter().fold(Self { state: 0 }, |rng, &key| rng.fork(key))
    }

    /// An independent generator for `key`. This one is left as it is.
    pub fn fork(&self, key: u64) -> Self {
        Self { state: mix(self.state.wrapping_add(GOLDEN_GAMMA) ^ key) }
    }

    /// An independent generator for a name.
    pub fn named(&self, name: &str) -> Self {
        name.bytes().fold(self.fork(name.len() as u64), |rng, byte| rng.fork(byte.into()))
    }

    /// 64 random bits.
    pub fn next_u64(&mut self) -> u64 {
        self.state = self.state.wrapping_add(GOLDEN_GAMMA);
        mix(self.state)
    }

    /// A number in `0..bound`, or 0 if that is empty. The bias is below `bound / 2^64`.
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.next_u64()) * bound as u128) >> 64) as usize
    }

    /// A number in `0.0..1.0`.
    pub fn uniform(&mut self) -> f64 {
        (self.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// A draw from the standard normal distribution (Box–Muller).
    pub fn normal(&mut self) -> f64 {
        let radius = (-2.0 * (1.0 - self.uniform()).ln()).sqrt();
        radius * (std::f64::consts::TAU * self.uniform()).cos()
    }

    /// Puts `items` in random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        self.choose(items, items.len());
    }

    /// Moves a random choice of `count` items (all, if there are fewer) to the front, in random
    /// order, and returns them.
    pub fn choose<'a, T>(&mut self, items: &'a mut [T], count: usize) -> &'a mut [T] {
        let count = count.min(items.len());
        for i in 0..count {
            items.swap(i, i + self.below(items.len() - i));
        }
        &mut items[..count]
    }
}

/// The independent streams of an epoch's generator. Their numbers are part of the saved order.
#[derive(Clone, Copy)]
pub(crate) enum Draw {
    Order = 0,
    Row = 1,
    Bucket = 2,
    Dataset = 3,
}

impl Draw {
    pub(crate) fn of(self, epoch_rng: &Rng) -> Rng {
        epoch_rng.fork(self as u64)
    }
}
