//! Arrays of plain numbers, as NumPy and HDF5 store them.

use half::f16;
use half::slice::HalfFloatSliceExt;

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
        let mut numbers = Vec::new();
        self.append(bytes, &mut numbers, |float| float, |integer| integer as f64);
        numbers
    }

    /// Appends the numbers in `bytes`, each rounded to the nearest `f32`.
    pub fn append_f32(self, bytes: &[u8], numbers: &mut Vec<f32>) {
        // The processor converts halves many at a time.
        if (self.kind, self.bytes) == (NumberKind::Float, 2) {
            let mut halves = Vec::new();
            self.each(bytes, &mut halves, f16::from_le_bytes);
            let before = numbers.len();
            numbers.resize(before + halves.len(), 0.0);
            return halves.convert_to_f32_slice(&mut numbers[before..]);
        }
        self.append(bytes, numbers, |float| float as f32, |integer| integer as f64 as f32);
    }

    /// Appends the numbers in `bytes`, with `u32::MAX` for each that is no `u32`.
    pub fn append_u32(self, bytes: &[u8], numbers: &mut Vec<u32>) {
        let from_float =
            |float: f64| if f64::from(float as u32) == float { float as u32 } else { u32::MAX };
        self.append(bytes, numbers, from_float, |integer| integer.try_into().unwrap_or(u32::MAX));
    }

    fn append<T>(
        self,
        bytes: &[u8],
        all: &mut Vec<T>,
        float: impl Fn(f64) -> T,
        integer: impl Fn(i128) -> T,
    ) {
        use NumberKind::{Float, Signed, Unsigned};
        match (self.kind, self.bytes) {
            (Float, 2) => {
                self.each(bytes, all, |x| float(f16::from_le_bytes(x).to_f32_const().into()))
            }
            (Float, 4) => self.each(bytes, all, |x| float(f32::from_le_bytes(x).into())),
            (Float, _) => self.each(bytes, all, |x| float(f64::from_le_bytes(x))),
            (Signed, 1) => self.each(bytes, all, |x| integer(i8::from_le_bytes(x).into())),
            (Signed, 2) => self.each(bytes, all, |x| integer(i16::from_le_bytes(x).into())),
            (Signed, 4) => self.each(bytes, all, |x| integer(i32::from_le_bytes(x).into())),
            (Signed, _) => self.each(bytes, all, |x| integer(i64::from_le_bytes(x).into())),
            (Unsigned, 1) => self.each(bytes, all, |x| integer(u8::from_le_bytes(x).into())),
            (Unsigned, 2) => self.each(bytes, all, |x| integer(u16::from_le_bytes(x).into())),
            (Unsigned, 4) => self.each(bytes, all, |x| integer(u32::from_le_bytes(x).into())),
            (Unsigned, _) => self.each(bytes, all, |x| integer(u64::from_le_bytes(x).into())),
        }
    }

    fn each<const N: usize, T>(
        self,
        bytes: &[u8],
        all: &mut Vec<T>,
        from_little: impl Fn([u8; N]) -> T,
    ) {
        let numbers = bytes.as_chunks::<N>().0.iter().copied();
        if self.is_big_endian {
            all.extend(numbers.map(|big| from_little(std::array::from_fn(|at| big[N - 1 - at]))));
        } else {
            all.extend(numbers.map(from_little));
        }
    }
}
