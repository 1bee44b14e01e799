//! Runs an operation on the right back end, and records it for the backward pass.

use candle_core::{DType, Device, Result, Shape, Tensor, bail};

use crate::cpu::{self, Cpu};
use crate::cuda::{Cuda, Tried};
use crate::graph::{self, Forward, Gradients, Pass};
use crate::path::Path;
use crate::plain_path::{is_on_plain_path, on_path};
use crate::tensors::{check_alike, share_storage};

/// candle's kernels for GPUs index with 32 bits, some of them with a sign.
pub(crate) const MOST_PLAIN_NUMBERS: usize = i32::MAX as usize;

/// An operation's kernels on one back end: [`Cpu`], [`Cuda`] or [`Plain`].
///
/// The inputs are detached, not empty, and of shapes that have been checked. Outputs and gradients
/// may be of any float type and shape, if they have the right numbers.
pub(crate) trait Backend<On>: Send + Sync + 'static {
    fn forward(&self, on: &On, inputs: &[Tensor]) -> Result<Forward>;

    /// The first output always has a gradient here.
    fn backward(&self, on: &On, pass: &Pass<'_>) -> Result<Gradients>;
}

/// The back end that is made of candle's operations. It runs anywhere, and the others are tested
/// against it.
pub(crate) struct Plain;

pub(crate) trait Operation: Backend<Plain> + Backend<Cpu> + Backend<Cuda> + Tried {
    fn name(&self) -> &'static str;

    fn output_type(&self, input: DType) -> DType {
        input
    }
}

/// For an operation with one output, of this shape.
pub(crate) fn apply(operation: impl Operation, inputs: &[&Tensor], shape: Shape) -> Result<Tensor> {
    let [result] = apply_with_outputs(operation, inputs, [shape])?;
    Ok(result)
}

pub(crate) fn apply_with_outputs<const OUTPUTS: usize>(
    operation: impl Operation,
    inputs: &[&Tensor],
    shapes: [Shape; OUTPUTS],
) -> Result<[Tensor; OUTPUTS]> {
    let name = operation.name();
    check_alike(name, inputs)?;
    let dtype = inputs[0].dtype();
    let output_type = operation.output_type(dtype);
    let call = Call {
        name,
        device: inputs[0].device().clone(),
        inputs: inputs.iter().map(|input| Form::of(input)).collect(),
        outputs: shapes.map(|shape| Form { shape, dtype: output_type }).into(),
        has_wide_gradients: false,
    };
    let results = match Path::of(&call.device, dtype)? {
        _ if call.sizes().any(|size| size == 0) => call.give_zeros(inputs)?,
        Path::Cpu => Call { has_wide_gradients: true, ..call }.run(Cpu, operation, inputs)?,
        Path::Cuda(cuda) if cuda.takes(&operation, dtype)? => call.run(cuda, operation, inputs)?,
        _ => {
            check_fits_candle(name, call.sizes().max().unwrap_or_default(), &call.device)?;
            call.run(Plain, operation, inputs)?
        }
    };
    Ok(std::array::from_fn(|output| results[output].clone()))
}

/// Fails if a plain twin's largest tensor, of this many `numbers`, is too large for candle on a
/// GPU.
pub(crate) fn check_fits_candle(name: &str, numbers: usize, device: &Device) -> Result<()> {
    if numbers > MOST_PLAIN_NUMBERS && !device.is_cpu() {
        bail!(
            "{name}: on a GPU the plain path takes tensors of under 2³¹ numbers, and one has \
             {numbers}; use a smaller batch"
        );
    }
    Ok(())
}

/// A tensor's shape and type, which do not keep its numbers alive.
struct Form {
    shape: Shape,
    dtype: DType,
}

impl Form {
    fn of(tensor: &Tensor) -> Self {
        Self { shape: tensor.shape().clone(), dtype: tensor.dtype() }
    }

    fn zeros(&self, device: &Device) -> Result<Tensor> {
        Tensor::zeros(&self.shape, self.dtype, device)
    }

    fn impose_on(&self, tensor: &Tensor) -> Result<Tensor> {
        let tensor = tensor.reshape(&self.shape)?;
        if tensor.device().is_cpu() {
            cpu::converted(&tensor, self.dtype)
        } else {
            tensor.to_dtype(self.dtype)
        }
    }
}

struct Call {
    name: &'static str,
    device: Device,
    inputs: Vec<Form>,
    outputs: Vec<Form>,
    /// The CPU's kernels take and give gradients in `f32`, so a gradient that passes from one such
    /// kernel to another is not rounded to half precision.
    has_wide_gradients: bool,
}

impl Call {
    fn sizes(&self) -> impl Iterator<Item = usize> {
        self.inputs.iter().chain(&self.outputs).map(|form| form.shape.elem_count())
    }

    /// An empty batch has no sums to take, and a GPU refuses an empty launch.
    fn give_zeros(self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let outputs = self.outputs.iter().map(|form| form.zeros(&self.device));
        let outputs = outputs.collect::<Result<_>>()?;
        let forward = Forward { outputs, saved: Vec::new(), saved_output: None };
        graph::record(self.name, inputs, forward, move |_| {
            self.inputs.iter().map(|form| form.zeros(&self.device).map(Some)).collect()
        })
    }

    fn run<On: Send + Sync + 'static>(
        self,
        on: On,
        operation: impl Backend<On>,
        inputs: &[&Tensor],
    ) -> Result<Vec<Tensor>> {
        let detached: Vec<_> = inputs.iter().map(|input| input.detach()).collect();
        let mut forward = operation.forward(&on, &detached)?;
        for (output, form) in forward.outputs.iter_mut().zip(&self.outputs) {
            *output = form.impose_on(output)?;
            // One of candle's operations may give a view of its input.
            let is_view = output.layout().start_offset() > 0
                || detached.iter().chain(&forward.saved).any(|other| share_storage(output, other));
            if is_view {
                *output = output.force_contiguous()?;
            }
        }
        let is_plain = is_on_plain_path();
        graph::record(self.name, inputs, forward, move |pass| {
            let gradients = self.output_gradients(pass)?;
            let pass = Pass { gradients: &gradients, ..*pass };
            self.input_gradients(on_path(is_plain, || operation.backward(&on, &pass))?, &pass)
        })
    }

    /// The outputs' gradients, in the types that the back end takes.
    fn output_gradients(&self, pass: &Pass<'_>) -> Result<Gradients> {
        let mut gradients = Vec::new();
        for (gradient, form) in pass.gradients.iter().zip(&self.outputs) {
            gradients.push(match gradient {
                Some(gradient) if self.has_wide_gradients => Some(gradient.clone()),
                Some(gradient) => Some(gradient.to_dtype(form.dtype)?),
                // A back end relies on a gradient for the first output, even if that went unused.
                None if gradients.is_empty() => Some(form.zeros(&self.device)?),
                None => None,
            });
        }
        Ok(gradients)
    }

    /// Gives the back end's gradients the shapes and types that the graph takes.
    fn input_gradients(&self, given: Gradients, pass: &Pass<'_>) -> Result<Gradients> {
        let mut gradients = Vec::new();
        for (input, (gradient, form)) in given.into_iter().zip(&self.inputs).enumerate() {
            let stays_wide = self.has_wide_gradients && pass.is_recorded[input];
            gradients.push(match gradient {
                _ if !pass.wants(input) => None,
                Some(gradient) if stays_wide => Some(gradient.reshape(&form.shape)?),
                Some(gradient) => Some(form.impose_on(&gradient)?),
                None => None,
            });
        }
        Ok(gradients)
    }
}
