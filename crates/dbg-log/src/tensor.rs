//! Scalar tensors, reduced where they are.

use candle_core::{DType, Device, Result, Tensor};

use crate::value::Sample;
use crate::{Reduce, Value};

impl Value for &Tensor {
    fn into_sample(self) -> Sample {
        if self.elem_count() != 1 {
            return Sample::Failed(format!(
                "expected a scalar, found a tensor of shape {:?}",
                self.dims()
            ));
        }
        let needs_f64 =
            self.dtype() == DType::F64 || (self.dtype().is_int() && !self.device().is_metal());
        // CUDA has no kernel to widen these two, so they are the one kind that waits for the device.
        let is_host_only =
            matches!(self.dtype(), DType::I16 | DType::I32) && self.device().is_cuda();
        let widened = self
            .detach()
            .to_device(if is_host_only { &Device::Cpu } else { self.device() })
            .and_then(|x| x.reshape(()))
            .and_then(|x| x.to_dtype(if needs_f64 { DType::F64 } else { DType::F32 }));
        // A detached tensor shares its storage, which an optimizer may overwrite: this is a copy.
        let copy = widened.and_then(|x| x.affine(1.0, 0.0));
        copy.map_or_else(|error| Sample::Failed(error.to_string()), Sample::Tensor)
    }
}

impl Value for Tensor {
    fn into_sample(self) -> Sample {
        (&self).into_sample()
    }
}

/// Folds `new` into the one of `parts` that is on its device and of its type.
pub(crate) fn fold(parts: &mut Vec<Tensor>, new: Tensor, reduce: Reduce) -> Result<()> {
    let alike =
        |part: &&mut Tensor| part.device().same_device(new.device()) && part.dtype() == new.dtype();
    let Some(part) = parts.iter_mut().find(alike) else {
        parts.push(new);
        return Ok(());
    };
    // `minimum` and `maximum` would drop a NaN, on one side or both depending on the device.
    let replace_if = |better: Tensor| better.maximum(&new.ne(&new)?)?.where_cond(&new, part);
    *part = match reduce {
        Reduce::Mean | Reduce::Sum => (&*part + &new)?,
        Reduce::Min => replace_if(new.lt(&*part)?)?,
        Reduce::Max => replace_if(new.gt(&*part)?)?,
        Reduce::Last => new.clone(),
    };
    Ok(())
}

/// Hands `each` the tag and the value of every scalar, with one copy from each device.
pub(crate) fn fetch<T>(
    mut scalars: Vec<(T, Tensor)>,
    mut each: impl FnMut(T, std::result::Result<f64, String>),
) {
    while let Some(device) = scalars.first().map(|(_, scalar)| scalar.device().clone()) {
        let (tags, here): (Vec<_>, Vec<_>) =
            scalars.extract_if(.., |(_, x)| x.device().same_device(&device)).unzip();
        let values = copy_to_host(&here).map_err(|error| error.to_string());
        for (index, tag) in tags.into_iter().enumerate() {
            match &values {
                Ok(values) => each(tag, Ok(values[index])),
                Err(cause) => each(tag, Err(cause.clone())),
            }
        }
    }
}

fn copy_to_host(scalars: &[Tensor]) -> Result<Vec<f64>> {
    let any_f64 = scalars.iter().any(|scalar| scalar.dtype() == DType::F64);
    let dtype = if any_f64 { DType::F64 } else { DType::F32 };
    let alike = scalars.iter().map(|scalar| scalar.to_dtype(dtype));
    let stacked = Tensor::stack(&alike.collect::<Result<Vec<_>>>()?, 0)?;
    stacked.to_device(&Device::Cpu)?.to_dtype(DType::F64)?.to_vec1()
}
