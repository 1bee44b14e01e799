//! What the fused kernels are made of. Nothing here knows of gradients.

pub(crate) mod cache;
pub(crate) mod math;
mod matrix;
mod product;
mod slices;
pub(crate) mod threads;
mod tile;

pub(crate) use self::matrix::{Matrix, Packed};
pub(crate) use self::product::multiply;
pub(crate) use self::slices::{with_floats, with_floats_mut};
pub(crate) use self::tile::{Write, multiply_packed};

/// Compiles an expression once for each set of vector instructions, and runs the processor's best.
/// That reaches only the functions that are inlined, so kernels are `#[inline(always)]`.
macro_rules! vectorised {
    ($work:expr) => {
        $crate::cpu::dispatch(
            #[inline(always)]
            || $work,
        )
    };
}
pub(crate) use vectorised;

/// The bound makes the closure one that runs once. Any other is called through a shim, which is not
/// inlined and so gets no vectors.
#[inline(always)]
pub(crate) fn dispatch<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}
