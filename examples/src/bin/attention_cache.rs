//! Fills a delta cache from a model's attention, and asks how it differs between two cells.
//!
//! `attention_cache CACHE`

use anyhow::{Context, Result};
use candle_core::{DType, Device, Module, Tensor};
use candle_nn::ops::softmax_last_dim;
use ndarray::{ArrayView2, s};
use tallow_delta::{DeltaCache, DeltaWriter, WriterConfig};
use tallow_train::Parameters;

const GENES: usize = 200;
const WIDTH: usize = 16;

fn main() -> Result<()> {
    let path = std::env::args().nth(1).context("usage: attention_cache CACHE")?;

    // In place of your trained encoder: one head of attention over genes, with seeded weights.
    let builder = Parameters::new(0).builder(DType::F32, &Device::Cpu);
    let genes = candle_nn::embedding(GENES, WIDTH, builder.pp("genes"))?;
    let query = candle_nn::linear_no_bias(WIDTH, WIDTH, builder.pp("query"))?;
    let attention = |levels: &[f32]| {
        let tokens = genes.embeddings().broadcast_mul(&Tensor::from_slice(
            levels,
            (GENES, 1),
            &Device::Cpu,
        )?)?;
        softmax_last_dim(&(query.forward(&tokens)?.matmul(&tokens.t()?)? / (WIDTH as f64).sqrt())?)
    };

    let control = [1.0; GENES];
    let mut knocked_out = [1.0; GENES];
    knocked_out[7] = 0.0;
    let mut config = WriterConfig::default();
    config.top_k = Some(30); // the strongest entries of each row
    let mut writer = DeltaWriter::create(&path, GENES, config)?;
    for (cell, levels) in [("control", control), ("knock-out", knocked_out)] {
        let matrix = attention(&levels)?.flatten_all()?.to_vec1::<f32>()?;
        writer.add_dense(cell, ArrayView2::from_shape((GENES, GENES), &matrix)?)?;
    }
    writer.finish()?;

    let subset: Vec<u32> = (0..GENES as u32).collect();
    let stats = DeltaCache::open(&path)?.row_stats(&["control"], &["knock-out"], &subset)?;
    let spreads = stats.slice(s![0, .., 1]); // of (pairs, genes, [mean, std, max, min])
    let (gene, spread) =
        spreads.indexed_iter().max_by(|a, b| a.1.total_cmp(b.1)).context("no gene")?;
    println!("gene {gene} changed most: its row's standard deviation is {spread:.4}");
    Ok(())
}
