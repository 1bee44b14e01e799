//! cuBLAS's matrix products. Matrices are stored by columns.

use std::ffi::{c_int, c_void};

use super::{Out, call, on_stream};
use crate::counts::{self, Count};
use crate::driver::{self, Handle};
use crate::error::{Result, Status, fail};
use crate::product::{Element, Matrix, Product};

const COMPUTE_32F: c_int = 68;
const COMPUTE_32F_PEDANTIC: c_int = 69;
const COMPUTE_32F_FAST_16BF: c_int = 75;
const COMPUTE_32F_FAST_TF32: c_int = 77;

struct Context {
    stream: Handle,
}

pub(super) fn code(status: Status) -> c_int {
    match status {
        Status::NotInitialized | Status::InvalidContext => 1,
        Status::InvalidValue => 7,
        Status::NotSupported => 15,
        // The execution failed.
        _ => 13,
    }
}

#[unsafe(no_mangle)]
extern "C" fn cublasCreate_v2(context: Out<Box<Context>>) -> c_int {
    call("cublasCreate", code, || {
        driver::lock().current_device()?;
        context.set(Box::new(Context { stream: 0 }))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cublasDestroy_v2(_context: Option<Box<Context>>) -> c_int {
    call("cublasDestroy", code, || Ok(()))
}

#[unsafe(no_mangle)]
extern "C" fn cublasSetStream_v2(context: &mut Context, stream: Handle) -> c_int {
    call("cublasSetStream", code, || {
        context.stream = stream;
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cublasGemmStridedBatchedEx(
    context: &Context,
    transposes_a: c_int,
    transposes_b: c_int,
    m: c_int,
    n: c_int,
    k: c_int,
    alpha: *const c_void,
    a: u64,
    a_type: c_int,
    a_leading: c_int,
    a_stride: i64,
    b: u64,
    b_type: c_int,
    b_leading: c_int,
    b_stride: i64,
    beta: *const c_void,
    c: u64,
    c_type: c_int,
    c_leading: c_int,
    c_stride: i64,
    batch: c_int,
    compute_type: c_int,
    _algorithm: c_int,
) -> c_int {
    call("cublasGemmEx", code, || {
        let input = element(a_type)?;
        let output = element(c_type)?;
        if element(b_type)? != input || (output != input && output != Element::F32) {
            fail!(NotSupported, "the types {a_type}, {b_type} and {c_type} do not go together");
        }
        let input_mask = input_mask(compute_type, input)?;
        // SAFETY: with these types of computation, both are f32 on the host.
        let [alpha, beta] = [alpha, beta].map(|scale| unsafe { scale.cast::<f32>().read() });
        let product = Product {
            left: matrix(a, input, [m, k], transposes_a, a_leading, a_stride)?,
            right: matrix(b, input, [k, n], transposes_b, b_leading, b_stride)?,
            result: matrix(c, output, [m, n], 0, c_leading, c_stride)?,
            batch: size(batch)?,
            alpha: alpha.into(),
            beta: beta.into(),
            input_mask,
        };
        launch(context, &product)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cublasGemmEx(
    context: &Context,
    transposes_a: c_int,
    transposes_b: c_int,
    m: c_int,
    n: c_int,
    k: c_int,
    alpha: *const c_void,
    a: u64,
    a_type: c_int,
    a_leading: c_int,
    b: u64,
    b_type: c_int,
    b_leading: c_int,
    beta: *const c_void,
    c: u64,
    c_type: c_int,
    c_leading: c_int,
    compute_type: c_int,
    algorithm: c_int,
) -> c_int {
    #[rustfmt::skip]
    // SAFETY: it is the same contract, for a batch of one.
    return unsafe {
        cublasGemmStridedBatchedEx(
            context, transposes_a, transposes_b, m, n, k, alpha,
            a, a_type, a_leading, 0,
            b, b_type, b_leading, 0,
            beta, c, c_type, c_leading, 0,
            1, compute_type, algorithm,
        )
    };
}

#[unsafe(no_mangle)]
extern "C" fn cublasDgemmStridedBatched(
    context: &Context,
    transposes_a: c_int,
    transposes_b: c_int,
    m: c_int,
    n: c_int,
    k: c_int,
    alpha: &f64,
    a: u64,
    a_leading: c_int,
    a_stride: i64,
    b: u64,
    b_leading: c_int,
    b_stride: i64,
    beta: &f64,
    c: u64,
    c_leading: c_int,
    c_stride: i64,
    batch: c_int,
) -> c_int {
    call("cublasDgemmStridedBatched", code, || {
        let product = Product {
            left: matrix(a, Element::F64, [m, k], transposes_a, a_leading, a_stride)?,
            right: matrix(b, Element::F64, [k, n], transposes_b, b_leading, b_stride)?,
            result: matrix(c, Element::F64, [m, n], 0, c_leading, c_stride)?,
            batch: size(batch)?,
            alpha: *alpha,
            beta: *beta,
            input_mask: u32::MAX,
        };
        launch(context, &product)
    })
}

fn element(data_type: c_int) -> Result<Element> {
    match data_type {
        0 => Ok(Element::F32),
        2 => Ok(Element::F16),
        14 => Ok(Element::Bf16),
        _ => fail!(NotSupported, "the data type {data_type} is not modelled"),
    }
}

/// The bits of an f32 that a type of computation keeps.
fn input_mask(compute_type: c_int, input: Element) -> Result<u32> {
    match (compute_type, input) {
        (COMPUTE_32F | COMPUTE_32F_PEDANTIC, _) => Ok(u32::MAX),
        (COMPUTE_32F_FAST_TF32, Element::F32) => Ok(u32::MAX << 13),
        (COMPUTE_32F_FAST_16BF, Element::F32 | Element::Bf16) => Ok(u32::MAX << 16),
        _ => fail!(NotSupported, "the compute type {compute_type} is not modelled for {input:?}"),
    }
}

fn size<T: TryInto<usize> + Copy + std::fmt::Display>(value: T) -> Result<usize> {
    match value.try_into() {
        Ok(size) => Ok(size),
        Err(_) => fail!(InvalidValue, "the size or stride {value} is negative"),
    }
}

/// The shape is the one that the product sees, after any transposition.
fn matrix(
    address: u64,
    element: Element,
    [rows, columns]: [c_int; 2],
    transposes: c_int,
    leading: c_int,
    stride: i64,
) -> Result<Matrix> {
    let is_transposed = transposes != 0;
    let (length, lines) = if is_transposed { (columns, rows) } else { (rows, columns) };
    if leading < length.max(1) {
        fail!(InvalidValue, "the leading dimension {leading} is too small for {length} elements");
    }
    Ok(Matrix {
        address,
        element,
        length: size(length)?,
        lines: size(lines)?,
        leading: size(leading)?,
        stride: size(stride)?,
        is_transposed,
    })
}

/// cuBLAS checks no bounds, so a matrix that is out of them is a fault and not a failed call.
fn launch(context: &Context, product: &Product) -> Result<()> {
    on_stream("a matrix product", context.stream, |work| {
        if product.is_empty() {
            return Ok(());
        }
        counts::add(Count::Launches, 1);
        product.run(work).or_else(|mut error| {
            if error.status == Status::InvalidValue {
                error.status = Status::IllegalAddress;
            }
            work.fault(error)
        })
    })
}
