//! A small model that sums up a pair's source, statistics and condition, and gives each gene's target.

use anyhow::{Context, Result};
use candle_core::{Module, Tensor};
use candle_nn::VarBuilder;
use tallow_cells::{GrnBatch, GrnDataset, GrnSplit};
use tallow_loader::Mapped;
use tallow_ops::{Embedding, Linear, RmsNorm, silu};

use crate::layers::{embedding, linear, norm, normalise};
use crate::training::{Batch, Data, Loss, Task};

const WIDTH: usize = 64;
/// A gene's level in the source, and its four statistics.
const FEATURES: usize = 5;
/// Genes and parts beyond this many share their embeddings.
const MOST_IDS: usize = 1024;

type Pairs = Mapped<GrnSplit, GrnBatch>;

pub(super) struct NextCell {
    data: Data<Pairs>,
    genes: usize,
    parts: usize,
    shape: (usize, usize),
}

impl NextCell {
    pub(super) fn new(data: Data<GrnSplit>, screen: &GrnDataset, example: &GrnBatch) -> Self {
        let genes = screen.data().gene_names().len().min(MOST_IDS);
        let parts = screen.conditions().parts().len().min(MOST_IDS);
        let data = data.map(move |batch| fitted(batch, genes as u32, parts as u32));
        Self { data, genes, parts, shape: example.src_cell_data.dim() }
    }
}

/// Squashes raw counts and scaled values alike into a range that one learning rate suits, and wraps
/// the ids so that they fit the model's embedding tables.
fn fitted(mut batch: GrnBatch, genes: u32, parts: u32) -> GrnBatch {
    batch.src_cell_data.mapv_inplace(f32::asinh);
    batch.tgt_cell_data.mapv_inplace(f32::asinh);
    batch.input_gene_ids %= genes;
    batch.condition_id %= parts;
    batch
}

pub(super) struct Model {
    genes_in: Embedding,
    features: Linear,
    parts: Embedding,
    norm: RmsNorm,
    hidden: Linear,
    genes_out: Embedding,
}

impl Task for NextCell {
    type Data = Pairs;
    type Model = Model;

    const UNIT: &str = "pairs";
    const LEARNING_RATE: f64 = 5e-3;

    fn data(&self) -> &Data<Pairs> {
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
            norm: norm(WIDTH, builder.pp("norm"))?,
            hidden: linear(WIDTH, WIDTH, builder.pp("hidden"))?,
            genes_out: embedding(self.genes, WIDTH, builder.pp("genes_out"))?,
        })
    }

    fn loss(&self, model: &Model, batch: &Batch<Self>) -> Result<Loss> {
        let stats = batch.z_stats.as_ref().context("the batch has no z_stats")?;
        let stats = (stats.transpose(1, 2)? * 1e3)?;
        let features = normalise(&Tensor::cat(&[&batch.src_cell_data.unsqueeze(1)?, &stats], 1)?)?;
        let (pairs, _, genes) = features.dims3()?;
        let genes_in = model.genes_in.forward(&batch.input_gene_ids)?;
        let features = features.flatten_to(1)?.to_dtype(genes_in.dtype())?.contiguous()?;
        let pooled = (features.matmul(&genes_in)?.reshape((pairs, ()))? / (genes as f64).sqrt())?;

        let condition = model.parts.forward(&batch.condition_id)?.sum(1)?;
        let (_, pair) = model.norm.forward_sum(&pooled.apply(&model.features)?, &condition)?;
        let pair = (&pair + silu(&pair.apply(&model.hidden)?)?)?;
        let head = Linear::from_weights(model.genes_out.forward(&batch.input_gene_ids)?, None);
        // The prediction starts out close to zero, so any fall in the loss comes from learning.
        let predicted = (pair.apply(&head)? * 0.2)?;
        Loss::squared_error(&predicted, &batch.tgt_cell_data, batch.real_rows, 1)
    }
}
