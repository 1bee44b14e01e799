//! A stand-in for a model such as scGPT: one layer of attention over genes, with seeded weights.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use candle_core::{DType, Module, Tensor};
use ndarray::ArrayView2;
use tallow_cells::Selection;
use tallow_delta::{DeltaWriter, WriterConfig};
use tallow_ops::softmax;
use tallow_train::Parameters;

use super::screen::{MOST_GENES, Screen};
use crate::layers::{embedding, linear, normalise};
use crate::session::Session;
use crate::training::numbers;

const MOST_CELLS: usize = 256;
const WIDTH: usize = 32;
const TOP_K: usize = 16;

/// Selects some cells and genes, and fills a cache with their attention. Gives that selection.
pub(super) fn fill_cache(session: &mut Session<'_>, job: &Screen) -> Result<Screen> {
    let (cells, genes) = select(session, job)?;
    let data = job.dataset.data();
    let device = session.device.clone();
    let builder = Parameters::new(job.config.seed).builder(DType::F32, &device);
    let gene_embedding = embedding(genes.len(), WIDTH, builder.pp("genes"))?;
    let level_embedding = linear(1, WIDTH, builder.pp("level"))?;
    let query = linear(WIDTH, WIDTH, builder.pp("block.query"))?;
    let key = linear(WIDTH, WIDTH, builder.pp("block.key"))?;

    let path = session.scratch.join("attention.delta");
    let mut config = WriterConfig::default();
    config.top_k = Some(TOP_K);
    config.gene_names = Some(genes.iter().map(|&gene| data.gene_names()[gene].clone()).collect());
    let mut writer = DeltaWriter::create(&path, genes.len(), config)?;
    let rows = job.dataset.rows(&cells)?;
    for (row, &cell) in cells.iter().enumerate() {
        let stored: HashMap<_, _> = rows.row(row).collect();
        let levels =
            genes.iter().map(|&gene| stored.get(&(gene as u32)).map_or(0.0, |level| level.asinh()));
        let levels = Tensor::from_iter(levels, &device)?.reshape((1, genes.len(), 1))?;
        let tokens =
            normalise(&level_embedding.forward(&levels)?.broadcast_add(gene_embedding.weight())?)?;
        let queries = (tokens.apply(&query)? / (WIDTH as f64).sqrt())?;
        let attention = numbers(&softmax(&queries.matmul(&tokens.apply(&key)?.t()?)?)?)?;
        writer.add_dense(
            data.cell_name(cell),
            ArrayView2::from_shape((genes.len(), genes.len()), &attention)?,
        )?;
        session.progress(row as u64 + 1, cells.len() as u64);
    }
    writer.finish()?;

    let is_synthetic = session.config.cells_file.is_none();
    job.changed(|config| {
        config.delta = Some(path);
        config.select_genes = Some(Selection::Places(genes));
        config.highly_variable = None;
        config.evaluation_genes = None;
        if !is_synthetic {
            config.select_cells = Some(Selection::Places(cells));
            config.hold_out = None;
            config.test = None;
            config.hold_out_within.clear();
        }
    })
}

/// The cells and the genes to fill a cache for: all of the synthetic screen's, or those in the
/// first batches of a user's screen. No name is taken twice, since a cache looks them up by name.
fn select(session: &Session<'_>, job: &Screen) -> Result<(Vec<usize>, Vec<usize>)> {
    let data = job.dataset.data();
    if session.config.cells_file.is_none() {
        return Ok(((0..data.cells()).collect(), (0..data.gene_names().len()).collect()));
    }
    let drawn = job.changed(|config| {
        config.batch_size = 8;
        config.genes = MOST_GENES.into();
    })?;
    let mut cells = Vec::new();
    let mut genes = Vec::new();
    let mut cell_by_name = HashMap::new();
    for batch in drawn.dataset.train()?.epochs(..).take(MOST_CELLS) {
        let batch = batch?;
        if genes.is_empty() {
            genes.extend(batch.input_gene_ids.iter().map(|&gene| gene as usize));
        }
        for pair in batch.cells {
            let has_one_name = data.cell_name(pair[0]) == data.cell_name(pair[1]);
            let has_taken_name = pair.iter().any(|&cell| {
                cell_by_name.get(data.cell_name(cell)).is_some_and(|&owner| owner != cell)
            });
            if has_one_name || has_taken_name || cells.len() + 2 > MOST_CELLS {
                continue;
            }
            for cell in pair {
                if cell_by_name.insert(data.cell_name(cell), cell).is_none() {
                    cells.push(cell);
                }
            }
        }
    }
    ensure!(
        !cells.is_empty(),
        "every pair is of two cells with one name, which a cache cannot tell apart"
    );
    let mut names = HashSet::new();
    genes.retain(|&gene| names.insert(&data.gene_names()[gene]));
    Ok((cells, genes))
}
