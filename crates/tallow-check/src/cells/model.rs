//! A small model that sums up a pair's source, statistics and condition, and gives each gene's target.

use anyhow::{Context, Result};
use candle_core::{Device, Module, Tensor};
use candle_nn::VarBuilder;
use tallow_cells::{GrnBatch, GrnDataset, GrnSplit};
use tallow_ops::{Embedding, Linear};

use crate::layers::{embedding, linear, normalise};
use crate::training::{Data, Loss, Task};

const WIDTH: usize = 64;
/// A gene's level in the source, and its four statistics.
const FEATURES: usize = 5;
/// Genes and parts beyond this many share their embeddings.
const MOST_IDS: usize = 1024;

pub(super) struct NextCell {
    data: Data<GrnSplit>,
    genes: usize,
    parts: usize,
    shape: (usize, usize),
}

impl NextCell {
    pub(super) fn new(data: Data<GrnSplit>, screen: &GrnDataset, example: &GrnBatch) -> Self {
        let [genes, parts] = [screen.data().gene_names().len(), screen.conditions().parts().len()]
            .map(|ids| ids.min(MOST_IDS));
        Self { data, genes, parts, shape: example.src_cell_data.dim() }
    }
}

pub(super) struct Model {
    genes_in: Embedding,
    features: Linear,
    parts: Embedding,
    hidden: Linear,
    genes_out: Embedding,
}

impl Task for NextCell {
    type Data = GrnSplit;
    type Model = Model;

    const UNIT: &str = "pairs";
    const LEARNING_RATE: f64 = 5e-3;

    fn data(&self) -> &Data<GrnSplit> {
        &self.data
    }

    fn steps(&self) -> u64 {
        200
    }

    fn describe(&self) -> String {
        format!(
            "a model of the target cell, on batches of {} pairs × {} genes",
            self.shape.0, self.shape.1
        )
    }

    fn model(&self, builder: VarBuilder<'_>) -> candle_core::Result<Model> {
        Ok(Model {
            genes_in: embedding(self.genes, WIDTH, builder.pp("genes_in"))?,
            features: linear(FEATURES * WIDTH, WIDTH, builder.pp("features"))?,
            parts: embedding(self.parts, WIDTH, builder.pp("parts"))?,
            hidden: linear(WIDTH, WIDTH, builder.pp("hidden"))?,
            genes_out: embedding(self.genes, WIDTH, builder.pp("genes_out"))?,
        })
    }

    fn loss(&self, model: &Model, batch: &GrnBatch, device: &Device) -> Result<Loss> {
        // Raw counts and scaled values alike come into a range that one learning rate suits.
        let mut batch = batch.clone();
        batch.src_cell_data.mapv_inplace(f32::asinh);
        batch.tgt_cell_data.mapv_inplace(f32::asinh);
        batch.input_gene_ids %= self.genes as u32;
        batch.condition_id %= self.parts as u32;
        let batch = batch.to_device(device)?;

        let stats = (batch.z_stats.context("the batch has no z_stats")?.transpose(1, 2)? * 1e3)?;
        let features = normalise(&Tensor::cat(&[&batch.src_cell_data.unsqueeze(1)?, &stats], 1)?)?;
        let (pairs, _, genes) = features.dims3()?;
        let pooled = features
            .flatten_to(1)?
            .contiguous()?
            .matmul(&model.genes_in.forward(&batch.input_gene_ids)?)?;
        let pooled = (pooled.reshape((pairs, ()))? / (genes as f64).sqrt())?;
        let pair = normalise(
            &(pooled.apply(&model.features)?
                + model.parts.forward(&batch.condition_id)?.sum(1)?)?,
        )?;
        let pair = (&pair + pair.apply(&model.hidden)?.silu()?)?;
        // It starts out close to zero, so that what the loss loses has been learned.
        let predicted =
            (pair.matmul(&model.genes_out.forward(&batch.input_gene_ids)?.t()?)? * 0.2)?;
        Loss::over_real_rows(&(predicted - batch.tgt_cell_data)?.sqr()?, batch.real_rows, 1)
    }
}
