//! Flow matching: the velocity of a cell on a straight path from a control to a perturbed cell.

use candle_core::{DType, Result, Tensor};
use candle_nn::loss::mse;
use candle_nn::{Init, VarBuilder};
use tallow_cells::{AnnotationTensors, CellTensors, GrnDataset, GrnTensors};
use tallow_ops::{Embedding, Linear, Noise, gelu};

const WIDTH: usize = 128;
/// Euler steps from a control to its prediction.
const FLOW_STEPS: usize = 8;
const PATH_NOISE: f64 = 0.1;
const ATTENTION_WEIGHT: f64 = 0.1;
/// A condition's effect is faint beside the cells' noise. This lets its vectors outgrow the weight decay.
const CONDITION_GAIN: f64 = 4.0;

pub struct Flow {
    parts: Embedding,
    /// For each matched column, such as the cell line, its name and its labels' vectors.
    labels: Vec<(String, Embedding)>,
    state: Linear,
    hidden: Linear,
    velocity: Linear,
    attention: Linear,
}

impl Flow {
    pub fn new(screen: &GrnDataset, builder: VarBuilder<'_>) -> Result<Self> {
        let genes = screen.selected_genes().len();
        let mut labels = Vec::new();
        for column in screen.matched_columns() {
            // One more label stands for none.
            let count = screen.carried_labels(column).map_or(0, <[_]>::len) + 1;
            let table = small_embedding(count, builder.pp("labels").pp(column))?;
            labels.push((column.clone(), table));
        }
        Ok(Self {
            parts: small_embedding(screen.conditions().parts().len(), builder.pp("parts"))?,
            labels,
            state: linear(genes + 1, WIDTH, builder.pp("state"))?,
            hidden: linear(WIDTH, WIDTH, builder.pp("hidden"))?,
            velocity: linear(WIDTH, genes, builder.pp("velocity"))?,
            attention: linear(WIDTH, 4 * genes, builder.pp("attention"))?,
        })
    }

    pub fn loss(&self, batch: &GrnTensors, noise: &Noise) -> Result<Tensor> {
        let source = &batch.src_cell_data;
        let device = source.device();
        let change = (&batch.tgt_cell_data - source)?;
        let times = noise.named("times").uniform((source.dim(0)?, 1), DType::F32, device)?;
        let jitter =
            (noise.named("path").normal(source.shape(), DType::F32, device)? * PATH_NOISE)?;
        let between = ((source + change.broadcast_mul(&times)?)? + jitter)?;
        let context = self.context(&batch.condition_id, &batch.src_annotations)?;
        let features = self.features(&between, &times, &context)?;
        let flow_loss = mse(&features.apply(&self.velocity)?, &change)?;
        // `z_stats` are computed from the target, so they may be a target but never an input.
        let Some(z_stats) = &batch.z_stats else { return Ok(flow_loss) };
        let attention_loss = mse(&features.apply(&self.attention)?, &z_stats.flatten_from(1)?)?;
        flow_loss + attention_loss * ATTENTION_WEIGHT
    }

    /// What the controls become under the condition with these ids: (cells, genes).
    pub fn predict(&self, controls: &CellTensors, condition: &[u32]) -> Result<Tensor> {
        let mut cells = controls.cell_data.clone();
        let rows = cells.dim(0)?;
        let device = controls.cell_data.device();
        let ids = Tensor::from_vec(condition.repeat(rows), (rows, condition.len()), device)?;
        let context = self.context(&ids, &controls.annotations)?;
        for step in 0..FLOW_STEPS {
            let times = Tensor::full(step as f32 / FLOW_STEPS as f32, (rows, 1), device)?;
            let velocity = self.features(&cells, &times, &context)?.apply(&self.velocity)?;
            cells = (cells + velocity / FLOW_STEPS as f64)?;
        }
        Ok(cells)
    }

    /// A condition is the sum of its parts, so a pair that was never seen can be predicted.
    fn context(&self, condition_id: &Tensor, annotations: &AnnotationTensors) -> Result<Tensor> {
        let mut context = (condition_id.apply(&self.parts)?.sum(1)? * CONDITION_GAIN)?;
        for (column, table) in &self.labels {
            context = (context + annotations.codes[column].apply(table)?)?;
        }
        Ok(context)
    }

    fn features(&self, cells: &Tensor, times: &Tensor, context: &Tensor) -> Result<Tensor> {
        let x = (Tensor::cat(&[cells, times], 1)?.apply(&self.state)? + context)?;
        gelu(&x)?.apply(&self.hidden)? + x
    }
}

/// The usual first values, of size 1, would drown the cell's own features.
fn small_embedding(count: usize, builder: VarBuilder<'_>) -> Result<Embedding> {
    let init = Init::Randn { mean: 0.0, stdev: 0.02 };
    Ok(Embedding::from_weight(builder.get_with_hints((count, WIDTH), "weight", init)?))
}

/// With PyTorch's first weights. candle's are 2.4 times as large, which slows a short training.
fn linear(inputs: usize, outputs: usize, builder: VarBuilder<'_>) -> Result<Linear> {
    let bound = (inputs as f64).sqrt().recip();
    let init = Init::Uniform { lo: -bound, up: bound };
    let weight = builder.get_with_hints((outputs, inputs), "weight", init)?;
    Ok(Linear::from_weights(weight, Some(builder.get_with_hints(outputs, "bias", init)?)))
}
