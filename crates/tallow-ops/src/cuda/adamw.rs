use candle_core::{DType, Result, Tensor, Var};
use candle_nn::ParamsAdamW;
use tallow_cuda::Argument::{self, Null, Struct, Write};
use tallow_cuda::{Kernel, Source};

use super::trial::{Inputs, Trial};
use super::{Cuda, Grid, PRELUDE, arguments};
use crate::adamw::adamw_step;
use crate::adamw_update::{AdamWParameter, CLIPPING_EPS, Update};

static SOURCE: Source = Source { name: "adamw.cu", parts: &[PRELUDE, include_str!("adamw.cu")] };

/// As many as fit the 4 KiB that a kernel's parameters may have.
const TABLE_TENSORS: usize = 52;
const BLOCK_NUMBERS: usize = 8192;
const THREADS: usize = 256;
const TRIAL: Trial = Trial { name: "AdamW", variant: 0, run: try_kernels };

pub(super) fn kernel(name: &'static str, dtype: DType) -> Kernel {
    let macros = [("TABLE_TENSORS", TABLE_TENSORS), ("BLOCK_NUMBERS", BLOCK_NUMBERS)];
    super::kernel(&SOURCE, name, dtype, &macros)
}

impl Cuda {
    /// The joint norm and, with `max_norm`, the factor that clips to it.
    pub(crate) fn norm_and_clipping(
        &self,
        tensors: &[&Tensor],
        max_norm: Option<f64>,
    ) -> Result<(Tensor, Option<Tensor>)> {
        self.0.faults.check()?;
        let mut tensors: Vec<_> =
            tensors.iter().map(|tensor| tensor.detach().contiguous()).collect::<Result<_>>()?;
        tensors.retain(|tensor| tensor.elem_count() > 0);
        tensors.sort_by_key(|tensor| tensor.dtype().as_str());
        let parts = self.unwritten(blocks_for(&tensors), DType::F32)?;
        let mut first_block = 0;
        for alike in tensors.chunk_by(|one, other| one.dtype() == other.dtype()) {
            let dtype = alike[0].dtype();
            self.require(&TRIAL, dtype)?;
            for table in alike.chunks(TABLE_TENSORS) {
                let blocks = blocks_for(table);
                let own_parts = parts.narrow(0, first_block, blocks)?;
                self.launch(
                    kernel("joint_norm_parts", dtype),
                    Grid::blocks(blocks, THREADS),
                    arguments![gradient_table(table), Write(&own_parts)],
                )?;
                first_block += blocks;
            }
        }

        let norm = self.unwritten((), DType::F32)?;
        let scale = max_norm.map(|_| self.unwritten((), DType::F32)).transpose()?;
        self.launch(
            kernel("joint_norm_total", tensors.first().map_or(DType::F32, Tensor::dtype)),
            Grid::rows(1, first_block.max(1)),
            arguments![
                &parts,
                first_block,
                Write(&norm),
                Argument::write_if_given(scale.as_ref()),
                max_norm.unwrap_or_default(),
                CLIPPING_EPS
            ],
        )?;
        Ok((norm, scale))
    }

    /// For weights of one type, none of them empty. `scale` is in `f32`.
    pub(crate) fn adamw(
        &self,
        update: &Update,
        parameters: &[AdamWParameter<'_>],
        scale: Option<&Tensor>,
    ) -> Result<()> {
        let dtype = parameters[0].weight.dtype();
        self.require(&TRIAL, dtype)?;
        let _faults = self.0.faults.check_and_hold()?;
        let [beta1, beta2] = update.betas;
        for table in parameters.chunks(TABLE_TENSORS) {
            let gradients = table.iter().map(gradient_for_kernel).collect::<Result<Vec<_>>>()?;
            self.launch(
                kernel("adamw_step", dtype),
                Grid::blocks(blocks_for(&gradients), THREADS),
                arguments![
                    gradient_table(&gradients),
                    parameter_table(table),
                    scale,
                    &self.0.faults.has_fault,
                    beta1,
                    1.0 - beta1,
                    beta2,
                    1.0 - beta2,
                    update.kept,
                    update.rate,
                    update.root_correction,
                    update.eps
                ],
            )?;
        }
        Ok(())
    }
}

fn blocks_for(tensors: &[Tensor]) -> usize {
    tensors.iter().map(|tensor| tensor.elem_count().div_ceil(BLOCK_NUMBERS)).sum()
}

/// The kernel reads the weight's type, and `f32`.
fn gradient_for_kernel(parameter: &AdamWParameter<'_>) -> Result<Tensor> {
    let gradient = parameter.gradient.detach();
    if gradient.dtype() == parameter.weight.dtype() {
        return gradient.contiguous();
    }
    gradient.to_dtype(DType::F32)?.contiguous()
}

/// The struct `Gradients` of adamw.cu.
fn gradient_table(gradients: &[Tensor]) -> Argument<'_> {
    let mut entries = Vec::new();
    let mut end_block = 0;
    for gradient in gradients {
        let count = gradient.elem_count();
        end_block += count.div_ceil(BLOCK_NUMBERS);
        entries.push(Struct(arguments![
            gradient,
            gradient.dtype() == DType::F32,
            count,
            end_block
        ]));
    }
    entries.resize(TABLE_TENSORS, Struct(vec![Null; 4]));
    Struct(entries)
}

/// The struct `Parameters` of adamw.cu.
fn parameter_table<'a>(parameters: &'a [AdamWParameter<'_>]) -> Argument<'a> {
    let mut entries = Vec::new();
    for parameter in parameters {
        let narrow = parameter.master.map(|_| parameter.weight.as_tensor());
        entries.push(Struct(arguments![
            Write(parameter.wide_weight()),
            Argument::write_if_given(narrow),
            Write(parameter.moments[0]),
            Write(parameter.moments[1]),
            parameter.is_decayed
        ]));
    }
    entries.resize(TABLE_TENSORS, Struct(vec![Null; 5]));
    Struct(entries)
}

/// One clipped step on a tensor of two blocks, and on one that ends within a pack.
fn try_kernels(inputs: &Inputs) -> Result<Vec<Tensor>> {
    struct Owned {
        weight: Var,
        master: Var,
        moments: [Var; 2],
        gradient: Tensor,
    }

    let mut owned = Vec::new();
    for (seed, count) in [BLOCK_NUMBERS + 16, 21].into_iter().enumerate() {
        let zeros = || Var::zeros(count, DType::F32, &inputs.device);
        owned.push(Owned {
            weight: Var::from_tensor(&inputs.floats(&[count], seed, inputs.dtype)?)?,
            master: zeros()?,
            moments: [zeros()?, zeros()?],
            gradient: inputs.floats(&[count], seed + 2, inputs.dtype)?,
        });
    }
    let parameters = owned.iter().map(|one| AdamWParameter {
        weight: &one.weight,
        master: (inputs.dtype != DType::F32).then_some(&one.master),
        moments: one.moments.each_ref(),
        gradient: &one.gradient,
        is_decayed: true,
    });
    let params = ParamsAdamW { lr: 0.5, weight_decay: 0.5, ..ParamsAdamW::default() };
    let mut tensors = vec![adamw_step(&Vec::from_iter(parameters), Some(1.0), &params, 1)?];
    for Owned { weight, master, moments: [first, second], .. } in owned {
        tensors.extend([weight, master, first, second].map(Var::into_inner));
    }
    Ok(tensors)
}
