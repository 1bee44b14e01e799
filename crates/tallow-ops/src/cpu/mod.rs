//! The CPU's kernels: a file for each operation, and what they are made of.
//!
//! They compute in `f32`, on contiguous copies of whatever is of another type or strided.

mod activation;
mod adamw;
mod attention;
mod attention_mask;
mod cache;
mod contention;
mod cross_entropy;
mod dots;
mod embedding;
mod few_queries;
mod few_rows;
mod half_precision;
mod linear;
mod math;
mod matrix;
mod noise;
mod norm;
mod output_loss;
mod panel_width;
mod product;
mod rotary;
mod short_product;
mod slices;
mod softmax;
mod threads;
mod tile;
mod transpose;

pub(crate) use self::adamw::{adamw, joint_norm};
pub(crate) use self::half_precision::converted;
pub(crate) use self::noise::draw;

/// The back end.
pub(crate) struct Cpu;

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
use vectorised;

/// The bound makes the compiler infer `FnOnce` for the closure. Any other kind of closure is called
/// through a shim, which is not inlined and so is not vectorised.
#[inline(always)]
fn dispatch<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}
