//! The score of the held-out views, and a picture of one.

use anyhow::Result;
use candle_core::Device;
use ndarray::{Array5, Axis, concatenate, s};
use tallow_loader::Loader;
use tallow_mlflow::{Image, Run};
use tallow_multiview::{SceneBatch, SceneDataset};

use crate::model::Model;

/// Prints and logs the mean PSNR, beside that of copying the nearest input.
pub fn validate(
    model: &Model,
    held_out: &Loader<SceneDataset>,
    device: &Device,
    step: u64,
    log: &Run,
) -> Result<()> {
    let mut scores = Vec::new();
    let mut baselines = Vec::new();
    for (number, batch) in held_out.epoch(0).on_device(device)?.enumerate() {
        let batch = batch?;
        let predicted = model.predict(&batch)?.flatten_all()?.to_vec1()?;
        let predicted = Array5::from_shape_vec(batch.host.targets.images.dim(), predicted)?;
        let copied = batch.host.nearest_inputs();
        scores.extend(batch.host.psnr(predicted.view())?);
        baselines.extend(batch.host.psnr(copied.view())?);
        if number == 0 {
            let picture = side_by_side(&copied, &predicted, &batch.host)?;
            log.image("val/copied_predicted_true", step, picture);
        }
    }
    let psnr = mean(&scores);
    let baseline = mean(&baselines);
    log.write(step, [("val/psnr", psnr), ("val/baseline", baseline)]);
    println!(
        "step {step}: held-out PSNR {psnr:.2} dB; copying the nearest input: {baseline:.2} dB"
    );
    Ok(())
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The first target: as copied, as predicted, and as it is.
fn side_by_side(
    copied: &Array5<f32>,
    predicted: &Array5<f32>,
    batch: &SceneBatch,
) -> Result<Image> {
    let first = s![0, 0, .., .., ..];
    let to_bytes = |images: &Array5<f32>| images.slice(first).mapv(|level| (255.0 * level) as u8);
    let copied = to_bytes(copied);
    let predicted = to_bytes(predicted);
    let all = [copied.view(), predicted.view(), batch.targets.images.slice(first)];
    let picture = concatenate(Axis(2), &all)?.permuted_axes([1, 2, 0]);
    let (height, width, _) = picture.dim();
    Ok(Image::from_rgb(height, width, picture.iter().copied().collect())?)
}
