//! The sizes that the plain and the vector code share.

/// Tables by column are at least this long, so that a `u16` indexes them without a check.
pub(super) const U16_COLUMNS: usize = 1 << 16;
/// The reduction and AVX2 handle this many entries at once.
pub(super) const LANES: usize = 8;
/// AVX-512 handles this many, and may write that far past what it keeps.
pub(super) const MOST_LANES: usize = 32;

/// The 16-bit words of the bitmap that the vector code looks at together: two AVX-512 registers hold
/// them. A window may reach that far past the last column.
#[cfg(target_arch = "x86_64")]
pub(super) const WINDOW_WORDS: usize = 64;
