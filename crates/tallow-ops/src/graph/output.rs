use candle_core::backend::BackendStorage;
use candle_core::op::BackpropOp;
use candle_core::{CpuStorage, DType, Layout, Result, Shape, Storage, Tensor};

/// A result that no tensor owns yet.
pub(crate) struct Output {
    pub(super) storage: Storage,
    pub(super) shape: Shape,
}

impl Output {
    pub(crate) fn from_floats(values: Vec<f32>, shape: Shape, dtype: DType) -> Result<Self> {
        let mut storage = CpuStorage::F32(values);
        if dtype != DType::F32 {
            storage = storage.to_dtype(&Layout::contiguous(&shape), dtype)?;
        }
        Ok(Self { storage: Storage::Cpu(storage), shape })
    }

    /// candle does not give a tensor's storage away, so this is a copy.
    pub(super) fn copy_of(tensor: &Tensor) -> Result<Self> {
        let is_whole = tensor.is_contiguous() && tensor.layout().start_offset() == 0;
        let tensor = if is_whole { tensor.clone() } else { tensor.force_contiguous()? };
        let (storage, layout) = tensor.storage_and_layout();
        Ok(Self { storage: storage.try_clone(layout)?, shape: tensor.shape().clone() })
    }

    pub(super) fn into_constant(self) -> Tensor {
        Tensor::from_storage(self.storage, self.shape, BackpropOp::none(), false)
    }
}
