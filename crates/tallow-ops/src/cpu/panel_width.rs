//! How many columns of the right side a tile of the product takes, on this processor.

use pulp::{Arch, Simd, WithSimd};

/// A tile's width in vectors: as many as fit the registers, beside a row of the panel and a number
/// of the left side.
pub(super) const fn tile_vectors<S: Simd>() -> usize {
    if S::REGISTER_COUNT >= 32 { 4 } else { 2 }
}

pub(super) fn panel_width() -> usize {
    struct Width;
    impl WithSimd for Width {
        type Output = usize;

        #[inline(always)]
        fn with_simd<S: Simd>(self, _: S) -> usize {
            tile_vectors::<S>() * S::F32_LANES
        }
    }
    Arch::new().dispatch(Width)
}
