use crate::rng::{GOLDEN_GAMMA, mix};

/// A 64-bit hash of data and settings, built up part by part.
///
/// Cursors store it, so its algorithm is fixed. It tells data apart, and is not for cryptography.
///
/// ```
/// use tallow_loader::Fingerprint;
///
/// let of = |name| Fingerprint::new().text(name).numbers([3, 4]).finish();
/// assert_ne!(of("train"), of("val"));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Fingerprint(u64);

impl Fingerprint {
    /// The fingerprint of nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a number.
    pub fn number(self, number: u64) -> Self {
        Self(mix(self.0.wrapping_add(GOLDEN_GAMMA) ^ number))
    }

    /// Adds numbers, in order.
    pub fn numbers(self, numbers: impl IntoIterator<Item = u64>) -> Self {
        numbers.into_iter().fold(self, Self::number)
    }

    /// Adds a name or another short text, with its length.
    pub fn text(self, text: &str) -> Self {
        self.number(text.len() as u64).numbers(text.bytes().map(u64::from))
    }

    /// Adds bytes, with their length, eight at a time.
    pub fn bytes(self, bytes: &[u8]) -> Self {
        let (words, rest) = bytes.as_chunks();
        self.number(bytes.len() as u64)
            .numbers(words.iter().copied().map(u64::from_le_bytes))
            .numbers(rest.iter().copied().map(u64::from))
    }

    /// The hash.
    pub fn finish(self) -> u64 {
        mix(self.0.wrapping_add(GOLDEN_GAMMA))
    }
}
