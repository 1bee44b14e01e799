//! Matrix products by cuBLAS. Unlike candle's, they can add to their output and give it in `f32`.

use candle_core::cuda::cudarc::cublas::result::gemm_ex;
use candle_core::cuda::cudarc::cublas::sys::{
    cublasComputeType_t, cublasGemmAlgo_t, cublasOperation_t, cudaDataType_t,
};
use candle_core::cuda::{WrapErr, gemm_reduced_precision_f32};
use candle_core::{CudaDevice, DType, Result, Tensor, bail};

use super::addresses::Uses;
use crate::Product;

/// A tensor as cuBLAS takes it. cuBLAS is column-major, so it sees the transpose of our matrix.
struct Matrix {
    operation: cublasOperation_t,
    leading_stride: i32,
    data_type: cudaDataType_t,
}

impl Matrix {
    fn of(tensor: &Tensor) -> Result<Self> {
        let (rows, columns) = tensor.dims2()?;
        // The stride of an axis of one number means nothing.
        let row_stride = if rows == 1 { columns } else { tensor.stride()[0] };
        let column_stride = if columns == 1 { 1 } else { tensor.stride()[1] };
        let (operation, leading_stride) = if column_stride == 1 && row_stride >= columns {
            (cublasOperation_t::CUBLAS_OP_N, row_stride)
        } else if (rows == 1 || row_stride == 1) && column_stride >= rows {
            (cublasOperation_t::CUBLAS_OP_T, column_stride)
        } else {
            bail!("a product cannot take a matrix with strides {:?}", tensor.stride());
        };
        let data_type = match tensor.dtype() {
            DType::F32 => cudaDataType_t::CUDA_R_32F,
            DType::BF16 => cudaDataType_t::CUDA_R_16BF,
            DType::F16 => cudaDataType_t::CUDA_R_16F,
            other => bail!("a product cannot take {}", other.as_str()),
        };
        Ok(Self { operation, leading_stride: size(leading_stride)?, data_type })
    }
}

fn size(number: usize) -> Result<i32> {
    match i32::try_from(number) {
        Ok(number) => Ok(number),
        Err(_) => bail!("cuBLAS takes no matrix with an axis of {number}"),
    }
}

pub(super) fn multiply(device: &CudaDevice, product: &Product<'_>) -> Result<()> {
    let (rows, depth) = product.left.dims2()?;
    let (right_rows, columns) = product.right.dims2()?;
    if right_rows != depth || product.output.dims() != [rows, columns] {
        bail!("the shapes of a product do not fit: {product:?}");
    }
    if rows == 0 || columns == 0 || (depth == 0 && product.is_added) {
        return Ok(());
    }
    if depth == 0 {
        return product.output.zero_set();
    }
    let left = Matrix::of(product.left)?;
    let right = Matrix::of(product.right)?;
    let output = Matrix::of(product.output)?;
    if output.operation != cublasOperation_t::CUBLAS_OP_N {
        bail!("the output of a product cannot be transposed");
    }
    let compute_type = if product.left.dtype() == DType::F32 && gemm_reduced_precision_f32() {
        cublasComputeType_t::CUBLAS_COMPUTE_32F_FAST_TF32
    } else {
        cublasComputeType_t::CUBLAS_COMPUTE_32F
    };
    let product_factor = 1f32;
    let output_factor = f32::from(product.is_added);

    let mut uses = Uses::new(device);
    let left_address = uses.read(product.left)?;
    let right_address = uses.read(product.right)?;
    let output_address = uses.write(product.output)?;
    uses.queue(|stream| {
        stream.context().bind_to_thread().w()?;
        // SAFETY: the sizes and strides are the tensors' own, and the two factors are `f32`, as both
        // compute types need. The sides are swapped because outputᵀ = rightᵀ × leftᵀ.
        let queued = unsafe {
            gemm_ex(
                *device.cublas_handle().handle(),
                right.operation,
                left.operation,
                size(columns)?,
                size(rows)?,
                size(depth)?,
                (&raw const product_factor).cast(),
                right_address as _,
                right.data_type,
                right.leading_stride,
                left_address as _,
                left.data_type,
                left.leading_stride,
                (&raw const output_factor).cast(),
                output_address as _,
                output.data_type,
                output.leading_stride,
                compute_type,
                cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )
        };
        queued.w()
    })
}
