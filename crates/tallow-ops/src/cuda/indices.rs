use candle_core::{DType, Result, Tensor, bail};
use tallow_cuda::Argument::{self, Struct, Write};
use tallow_cuda::{Kernel, Source};

use super::faults::Faults;
use super::trial::{Inputs, Trial};
use super::{Cuda, Grid, PRELUDE, arguments};
use crate::index_role::Role;
use crate::indices::{Indices, count_up, segment_ids};

static SOURCE: Source =
    Source { name: "indices.cu", parts: &[PRELUDE, include_str!("indices.cu")] };

const MOST_AXES: usize = 4;
const TRIAL: Trial = Trial { name: "indices", variant: 0, run: try_kernels };

pub(super) fn kernel(name: &'static str) -> Kernel {
    super::kernel(&SOURCE, name, DType::F32, &[("MOST_AXES", MOST_AXES)])
}

impl Cuda {
    /// The values of [`Indices`]. One that is out of range is reported to the device's [`Faults`].
    pub(crate) fn check_indices(
        &self,
        role: Role,
        indices: &Tensor,
        mask: Option<&Tensor>,
        count: usize,
    ) -> Result<Tensor> {
        self.require(&TRIAL, DType::F32)?;
        let indices = with_few_axes(indices)?;
        let mask = mask.map(with_few_axes).transpose()?;
        let length = indices.elem_count();
        let checked = self.unwritten(length, DType::U32)?;
        let faults = &self.0.faults;
        self.launch(
            kernel("check_indices"),
            Grid::threads(length),
            arguments![
                strided(Some(&indices))?,
                strided(mask.as_ref())?,
                Write(&checked),
                length,
                count,
                Faults::code_of(role),
                Write(&faults.has_fault),
                faults.report_address()
            ],
        )?;
        Ok(checked)
    }

    /// Flat, in `i64`.
    pub(crate) fn widen_integers(&self, integers: &Tensor) -> Result<Tensor> {
        self.require(&TRIAL, DType::F32)?;
        let integers = with_few_axes(integers)?;
        let length = integers.elem_count();
        let wide = self.unwritten(length, DType::I64)?;
        let arguments = arguments![strided(Some(&integers))?, Write(&wide), length];
        self.launch(kernel("widen_integers"), Grid::threads(length), arguments)?;
        Ok(wide)
    }

    pub(crate) fn count_up(&self, length: usize) -> Result<Tensor> {
        self.require(&TRIAL, DType::F32)?;
        let numbers = self.unwritten(length, DType::U32)?;
        self.launch(
            kernel("count_up"),
            Grid::threads(length),
            arguments![Write(&numbers), length],
        )?;
        Ok(numbers)
    }
}

fn with_few_axes(tensor: &Tensor) -> Result<Tensor> {
    let tensor = tensor.detach();
    if tensor.is_contiguous() || tensor.rank() > MOST_AXES {
        tensor.flatten_all()
    } else {
        Ok(tensor)
    }
}

/// The struct `Strided` of indices.cu.
fn strided(tensor: Option<&Tensor>) -> Result<Argument<'_>> {
    let type_code: usize = match tensor.map_or(DType::U8, Tensor::dtype) {
        DType::U8 => 0,
        DType::I16 => 1,
        DType::I32 => 2,
        DType::U32 => 3,
        DType::I64 => 4,
        DType::BF16 | DType::F16 => 5,
        DType::F32 => 6,
        DType::F64 => 7,
        other => bail!("a mask cannot be {}", other.as_str()),
    };
    let mut axes: Vec<(usize, usize)> = match tensor {
        Some(tensor) => {
            tensor.dims().iter().copied().zip(tensor.stride().iter().copied()).collect()
        }
        None => Vec::new(),
    };
    axes.reverse();
    axes.resize(MOST_AXES, (1, 0));
    let mut fields = arguments![tensor, type_code];
    fields.extend(axes.into_iter().map(|(size, stride)| Struct(arguments![size, stride])));
    Ok(Struct(fields))
}

fn try_kernels(inputs: &Inputs) -> Result<Vec<Tensor>> {
    let floats = inputs.floats(&[1], 0, DType::F32)?;
    let indices = inputs.integers(&[3, 5], |position| position * 7 % 11)?.t()?;
    let mask = inputs.integers(&[5, 3], |position| position % 4)?;
    let checked = |mask| Indices::new(Role::Labels, &indices, mask, 11, &floats);
    Ok(vec![
        checked(None)?.values,
        checked(Some(&mask))?.values,
        segment_ids(&indices, &floats)?,
        count_up(15, &floats)?,
    ])
}
