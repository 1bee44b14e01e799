//! In place of a trained model such as scGPT: one head of attention over a cell's genes, with seeded
//! weights.

use std::path::Path;

use anyhow::Result;
use candle_core::{DType, Device, Tensor};
use ndarray::ArrayView2;
use tallow_cells::GrnDataset;
use tallow_delta::{DeltaWriter, WriterConfig};
use tallow_ops::{Embedding, Linear, softmax};
use tallow_train::Parameters;

const WIDTH: usize = 16;
/// The strongest entries of each gene's row are kept.
const TOP_K: usize = 16;

/// Writes the attention of every cell that the screen may draw.
pub fn fill_cache(screen: &GrnDataset, path: &Path, device: &Device) -> Result<()> {
    let names = screen.data().gene_names();
    let names: Vec<_> = screen.selected_genes().map(|gene| names[gene as usize].clone()).collect();
    let genes = names.len();
    let encoder = Encoder::new(genes, device)?;
    let mut config = WriterConfig::default();
    config.top_k = Some(TOP_K);
    config.gene_names = Some(names);
    let mut cache = DeltaWriter::create(path, genes, config)?;
    for batch in screen.all()?.epoch(0).on_device(device)? {
        let batch = batch?;
        for (row, name) in batch.host.cell_id[..batch.real_rows].iter().enumerate() {
            let attention = encoder.attention(&batch.cell_data.get(row)?)?;
            let attention = attention.flatten_all()?.to_vec1()?;
            cache.add_dense(name, ArrayView2::from_shape((genes, genes), &attention)?)?;
        }
    }
    Ok(cache.finish()?)
}

struct Encoder {
    genes: Tensor,
    level: Linear,
    query: Linear,
}

impl Encoder {
    fn new(genes: usize, device: &Device) -> Result<Self> {
        let builder = Parameters::new(0).builder(DType::F32, device);
        Ok(Self {
            genes: Embedding::new(genes, WIDTH, builder.pp("genes"))?.weight().clone(),
            level: Linear::new(1, WIDTH, builder.pp("level"))?,
            query: Linear::new(WIDTH, WIDTH, builder.pp("query"))?,
        })
    }

    /// From a cell's (genes) to (genes, genes).
    fn attention(&self, cell: &Tensor) -> Result<Tensor> {
        let levels = (cell.relu()? + 1.0)?.log()?.unsqueeze(1)?;
        let tokens = (levels.apply(&self.level)? + &self.genes)?;
        let queries = (tokens.apply(&self.query)? / (WIDTH as f64).sqrt())?;
        Ok(softmax(&queries.matmul(&tokens.t()?)?)?)
    }
}
