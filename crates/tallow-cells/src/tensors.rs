use candle_core::{Device, Result, Tensor};
use tallow_loader::to_tensor;

use crate::GrnBatch;

/// A [`GrnBatch`] on a device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GrnTensors {
    /// `f32`: (B, G).
    pub src_cell_data: Tensor,
    /// `f32`: (B, G).
    pub tgt_cell_data: Tensor,
    /// `u32`: (B, P).
    pub condition_id: Tensor,
    /// `f32`: (B, G, 4).
    pub z_stats: Option<Tensor>,
    /// `u32`: (G).
    pub input_gene_ids: Tensor,
    /// `u32`: (G).
    pub gene_ids_sub: Tensor,
    /// How many of the first rows are real. Any others are filler.
    pub real_rows: usize,
}

impl GrnBatch {
    /// Copies each array once, to the device.
    pub fn to_device(&self, device: &Device) -> Result<GrnTensors> {
        Ok(GrnTensors {
            src_cell_data: to_tensor(&self.src_cell_data, device)?,
            tgt_cell_data: to_tensor(&self.tgt_cell_data, device)?,
            condition_id: to_tensor(&self.condition_id, device)?,
            z_stats: self.z_stats.as_ref().map(|stats| to_tensor(stats, device)).transpose()?,
            input_gene_ids: to_tensor(&self.input_gene_ids, device)?,
            gene_ids_sub: to_tensor(&self.gene_ids_sub, device)?,
            real_rows: self.real_rows,
        })
    }
}
