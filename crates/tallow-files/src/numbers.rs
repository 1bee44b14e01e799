//! Arrays of plain numbers, as NumPy and HDF5 store them.

use half::f16;

/// What the bits of a number mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumberKind {
    /// An integer in two's complement.
    Signed,
    /// An integer from 0.
    Unsigned,
    /// An IEEE 754 float.
    Float,
}

/// The type of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NumberType {
    kind: NumberKind,
    bytes: usize,
    is_big_endian: bool,
}

impl NumberType {
    /// `None` unless it is an integer of 1, 2, 4 or 8 bytes, or a float of 2, 4 or 8.
    pub fn new(kind: NumberKind, bytes: usize, is_big_endian: bool) -> Option<Self> {
        let is_known = matches!(bytes, 2 | 4 | 8) || (bytes == 1 && kind != NumberKind::Float);
        is_known.then_some(Self { kind, bytes, is_big_endian })
    }

    /// The size of one number.
    pub fn bytes(self) -> usize {
        self.bytes
    }

    /// What its bits mean.
    pub fn kind(self) -> NumberKind {
        self.kind
    }

    /// Whether its most significant byte comes first.
    pub fn is_big_endian(self) -> bool {
        self.is_big_endian
    }

    /// The numbers in `bytes`. All are exact but integers past 2⁵³.
    pub fn decode(self, bytes: &[u8]) -> Vec<f64> {
        match (self.kind, self.bytes) {
            (NumberKind::Float, 2) => {
                self.each(bytes, |bytes| f16::from_le_bytes(bytes).to_f32_const().into())
            }
            (NumberKind::Float, 4) => self.each(bytes, |bytes| f32::from_le_bytes(bytes).into()),
            (NumberKind::Float, _) => self.each(bytes, f64::from_le_bytes),
            (NumberKind::Signed, 1) => self.each(bytes, |bytes| i8::from_le_bytes(bytes).into()),
            (NumberKind::Signed, 2) => self.each(bytes, |bytes| i16::from_le_bytes(bytes).into()),
            (NumberKind::Signed, 4) => self.each(bytes, |bytes| i32::from_le_bytes(bytes).into()),
            (NumberKind::Signed, _) => self.each(bytes, |bytes| i64::from_le_bytes(bytes) as f64),
            (NumberKind::Unsigned, 1) => self.each(bytes, |[byte]| byte.into()),
            (NumberKind::Unsigned, 2) => self.each(bytes, |bytes| u16::from_le_bytes(bytes).into()),
            (NumberKind::Unsigned, 4) => self.each(bytes, |bytes| u32::from_le_bytes(bytes).into()),
            (NumberKind::Unsigned, _) => self.each(bytes, |bytes| u64::from_le_bytes(bytes) as f64),
        }
    }

    fn each<const N: usize>(self, bytes: &[u8], from_little: impl Fn([u8; N]) -> f64) -> Vec<f64> {
        let numbers = bytes.as_chunks::<N>().0.iter().copied();
        if self.is_big_endian {
            numbers.map(|big| from_little(std::array::from_fn(|at| big[N - 1 - at]))).collect()
        } else {
            numbers.map(from_little).collect()
        }
    }
}
