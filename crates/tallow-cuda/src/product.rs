use candle_core::Tensor;

/// `output = left × right`, summed in `f32`. Where cuBLAS splits a long sum, it may round the parts to
/// the output's type, as it does for PyTorch.
///
/// Each is a matrix whose rows are contiguous, though they may lie further apart than their length.
/// The factors may also be the transposes of such matrices.
#[derive(Debug)]
pub struct Product<'a> {
    /// In `f32`, `bf16` or `f16`.
    pub left: &'a Tensor,
    /// It has the type of `left`.
    pub right: &'a Tensor,
    /// It has the type of `left`, or is `f32`.
    pub output: &'a Tensor,
    /// Whether the product is added to what the output holds.
    pub is_added: bool,
}
