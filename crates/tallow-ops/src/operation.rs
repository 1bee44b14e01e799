//! What every operation has: a fused path for the CPU, and a plain twin for all other devices.

use std::cell::Cell;

use candle_core::{DType, Device, Result, Shape, Tensor, bail};

use crate::cpu::with_floats;
use crate::graph::{self, Output};

thread_local! {
    static IS_PLAIN: Cell<bool> = const { Cell::new(false) };
}

/// Makes the operations that `work` calls on this thread take the path that they take on a GPU:
/// candle's kernels forward, and its plain operations backward. That is how it is tested on a CPU.
pub fn on_plain_path<T>(work: impl FnOnce() -> T) -> T {
    on_path(true, work)
}

pub(crate) fn on_path<T>(is_plain: bool, work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_PLAIN.set(self.0);
        }
    }
    let _restore = Restore(IS_PLAIN.replace(is_plain));
    work()
}

pub(crate) fn is_on_plain_path() -> bool {
    IS_PLAIN.get()
}

pub(crate) fn is_fused(tensor: &Tensor) -> bool {
    tensor.device().is_cpu() && tensor.dtype() != DType::F64 && !is_on_plain_path()
}

/// The type that sums and statistics are kept in.
pub(crate) fn wide_type(dtype: DType) -> DType {
    if dtype == DType::F64 { DType::F64 } else { DType::F32 }
}

pub(crate) fn widen(tensor: &Tensor) -> Result<Tensor> {
    tensor.to_dtype(wide_type(tensor.dtype()))
}

/// The size of the last axis, which an operation works along.
pub(crate) fn width_of(name: &str, tensor: &Tensor) -> Result<usize> {
    match tensor.dims().last() {
        Some(&width) if width > 0 => Ok(width),
        _ => bail!("{name}: the last axis of shape {:?} has nothing in it", tensor.shape()),
    }
}

/// `tensor` as a matrix with the same last axis.
pub(crate) fn as_rows(tensor: &Tensor) -> Result<Tensor> {
    let width = width_of("a matrix", tensor)?;
    tensor.reshape((tensor.elem_count() / width, width))
}

/// What a backward pass starts from.
pub(crate) struct Pass<'a, T> {
    pub(crate) inputs: &'a [T],
    pub(crate) output: T,
    /// Of the output.
    pub(crate) gradient: T,
    /// For each input, whether it needs a gradient.
    pub(crate) wanted: &'a [bool],
}

impl<T> Pass<'_, T> {
    /// `compute` for an input that there is, and that needs its gradient.
    pub(crate) fn gradient_of<G>(&self, input: usize, compute: impl FnOnce() -> G) -> Option<G> {
        self.wanted.get(input).is_some_and(|&wanted| wanted).then(compute)
    }
}

/// The fused path sees contiguous `f32`, and the plain one detached tensors. Results may be of any
/// float type and shape with the right elements. Shapes have been checked.
pub(crate) trait Operation: Send + Sync + 'static {
    fn name(&self) -> &'static str;

    fn output_type(&self, input: DType) -> DType {
        input
    }

    fn fused(&self, inputs: &[&[f32]]) -> Vec<f32>;
    fn fused_backward(&self, pass: &Pass<'_, &[f32]>) -> Vec<Option<Vec<f32>>>;
    fn plain(&self, inputs: &[Tensor]) -> Result<Tensor>;
    fn plain_backward(&self, pass: &Pass<'_, &Tensor>) -> Result<Vec<Option<Tensor>>>;
}

/// Runs an operation whose result has `shape`, and records it for the backward pass.
pub(crate) fn apply(operation: impl Operation, inputs: &[&Tensor], shape: Shape) -> Result<Tensor> {
    let name = operation.name();
    check_alike(name, inputs)?;
    let dtype = operation.output_type(inputs[0].dtype());
    let detached: Vec<_> = inputs.iter().map(|input| input.detach()).collect();
    let wanted: Vec<_> = inputs.iter().map(|input| input.track_op()).collect();
    if is_fused(inputs[0]) {
        let values = with_floats(&detached, |inputs| operation.fused(inputs))?;
        let backward = move |output: &Tensor, gradient: &Tensor| {
            fused_gradients(&operation, &detached, [output, gradient], &wanted)
        };
        return graph::record(name, inputs, Output::from_floats(values, shape, dtype)?, backward);
    }
    let output = operation.plain(&detached)?.reshape(shape)?.to_dtype(dtype)?;
    graph::record_tensor(name, inputs, output, move |output: &Tensor, gradient: &Tensor| {
        let pass = Pass { inputs: &Vec::from_iter(&detached), output, gradient, wanted: &wanted };
        shaped_as(operation.plain_backward(&pass)?, &detached)
    })
}

fn fused_gradients(
    operation: &impl Operation,
    inputs: &[Tensor],
    output_and_gradient: [&Tensor; 2],
    wanted: &[bool],
) -> Result<Vec<Option<Tensor>>> {
    let gradients = with_floats(output_and_gradient.into_iter().chain(inputs), |all| {
        let pass = Pass { output: all[0], gradient: all[1], inputs: &all[2..], wanted };
        operation.fused_backward(&pass)
    })?;
    let flat = |values: Vec<f32>| {
        let length = values.len();
        Tensor::from_vec(values, length, &Device::Cpu)
    };
    let gradients = gradients.into_iter().map(|values| values.map(flat).transpose());
    shaped_as(gradients.collect::<Result<_>>()?, inputs)
}

fn shaped_as(gradients: Vec<Option<Tensor>>, inputs: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
    let shaped = |(gradient, input): (Option<Tensor>, &Tensor)| {
        gradient
            .map(|gradient| gradient.reshape(input.shape())?.to_dtype(input.dtype()))
            .transpose()
    };
    gradients.into_iter().zip(inputs).map(shaped).collect()
}

fn check_alike(name: &str, inputs: &[&Tensor]) -> Result<()> {
    let dtype = inputs[0].dtype();
    if ![DType::F32, DType::BF16, DType::F16, DType::F64].contains(&dtype) {
        bail!("{name}: takes f32, bf16, f16 or f64, not {}", dtype.as_str());
    }
    for other in inputs {
        if other.dtype() != dtype {
            bail!("{name}: its tensors are {} and {}", dtype.as_str(), other.dtype().as_str());
        }
        check_same_device(name, inputs[0], other)?;
    }
    Ok(())
}

pub(crate) fn check_same_device(name: &str, one: &Tensor, other: &Tensor) -> Result<()> {
    if !one.device().same_device(other.device()) {
        bail!("{name}: its tensors are on {:?} and {:?}", one.device(), other.device());
    }
    Ok(())
}

/// Ids, labels or positions, as a flat tensor of a type that candle indexes with.
pub(crate) fn flat_indices(name: &str, what: &str, indices: &Tensor) -> Result<Tensor> {
    match indices.dtype() {
        DType::U32 | DType::I64 => indices.flatten_all()?.contiguous(),
        other if other.is_int() => indices.flatten_all()?.to_dtype(DType::I64),
        other => bail!("{name}: {what} must be integers, not {}", other.as_str()),
    }
}

/// Flat indices as numbers below `count`. None are read from another device, where that would wait
/// for it, and where candle's kernels check them.
pub(crate) fn indices_below(
    name: &str,
    what: &str,
    indices: &Tensor,
    count: usize,
) -> Result<Vec<usize>> {
    if !indices.device().is_cpu() {
        return Ok(Vec::new());
    }
    let checked = |(place, index): (usize, i64)| match usize::try_from(index) {
        Ok(index) if index < count => Ok(index),
        _ => bail!("{name}: {what} must be from 0 to below {count}, but number {place} is {index}"),
    };
    indices.to_dtype(DType::I64)?.to_vec1()?.into_iter().enumerate().map(checked).collect()
}
