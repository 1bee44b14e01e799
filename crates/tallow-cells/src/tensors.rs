use std::collections::BTreeMap;

use candle_core::{Device, Result, Tensor, WithDType};
use ndarray::{Array, Dimension};
use tallow_loader::to_tensor;

use crate::{Annotations, CellBatch, GrnBatch};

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
    /// Of the control cells.
    pub src_annotations: AnnotationTensors,
    /// Of the perturbed cells.
    pub tgt_annotations: AnnotationTensors,
    /// How many of the first rows are real. Any others are filler.
    pub real_rows: usize,
}

/// A [`CellBatch`] on a device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CellTensors {
    /// `f32`: (B, G).
    pub cell_data: Tensor,
    /// `u32`: (B, P).
    pub condition_id: Tensor,
    /// `u32`: (G).
    pub input_gene_ids: Tensor,
    /// `u32`: (G).
    pub gene_ids_sub: Tensor,
    /// What the config carries.
    pub annotations: AnnotationTensors,
    /// How many of the first rows are real. Any others are filler.
    pub real_rows: usize,
}

/// [`Annotations`] on a device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AnnotationTensors {
    /// `u32`: (B).
    pub codes: BTreeMap<String, Tensor>,
    /// `f32`: (B).
    pub numbers: BTreeMap<String, Tensor>,
    /// `f32`: (B, D).
    pub obsm: BTreeMap<String, Tensor>,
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
            src_annotations: self.src_annotations.to_device(device)?,
            tgt_annotations: self.tgt_annotations.to_device(device)?,
            real_rows: self.real_rows,
        })
    }
}

impl CellBatch {
    /// Copies each array once, to the device.
    pub fn to_device(&self, device: &Device) -> Result<CellTensors> {
        Ok(CellTensors {
            cell_data: to_tensor(&self.cell_data, device)?,
            condition_id: to_tensor(&self.condition_id, device)?,
            input_gene_ids: to_tensor(&self.input_gene_ids, device)?,
            gene_ids_sub: to_tensor(&self.gene_ids_sub, device)?,
            annotations: self.annotations.to_device(device)?,
            real_rows: self.real_rows,
        })
    }
}

impl Annotations {
    fn to_device(&self, device: &Device) -> Result<AnnotationTensors> {
        Ok(AnnotationTensors {
            codes: each_to_device(&self.codes, device)?,
            numbers: each_to_device(&self.numbers, device)?,
            obsm: each_to_device(&self.obsm, device)?,
        })
    }
}

fn each_to_device<T: WithDType, D: Dimension>(
    arrays: &BTreeMap<String, Array<T, D>>,
    device: &Device,
) -> Result<BTreeMap<String, Tensor>> {
    arrays.iter().map(|(name, array)| Ok((name.clone(), to_tensor(array, device)?))).collect()
}
