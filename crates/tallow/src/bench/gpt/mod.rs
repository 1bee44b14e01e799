//! A small GPT's training step, from `tallow-ops` and from candle alone.

mod fused;
mod plain;
mod settings;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device, Tensor};
use clap::{Args, ValueEnum};
use tallow_loader::Rng;
use tallow_train::Parameters;

use self::settings::{Sizes, from_one};
use super::{Figures, memory_bytes};

const WARM_UP_STEPS: usize = 2;

/// Time a small GPT's training steps on random ids: forward, backward, clipping and AdamW
#[derive(Args)]
#[command(after_help = "Example:\n  tallow bench gpt --layers 6 --seq-len 1024")]
pub struct Arguments {
    #[command(flatten)]
    sizes: Sizes,
    /// Rows in a batch
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = from_one())]
    batch_size: usize,
    /// Steps to time, after two that are not
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = from_one())]
    steps: usize,
    /// Use candle's own layers and optimizer
    #[arg(long, conflicts_with = "recompute")]
    plain: bool,
    /// Keep no block's activations, and run it again in the backward pass
    #[arg(long)]
    recompute: bool,
    /// Run on the first GPU, in a build with CUDA
    #[arg(long)]
    cuda: bool,
    /// The type of the weights and activations; the optimizer's state is always f32
    #[arg(long, value_enum, default_value = "f32", conflicts_with = "plain")]
    dtype: Precision,
    /// The first weights and the batches, as the peer's script writes them; also gives each loss
    #[arg(long, value_name = "FILE", hide = true)]
    start: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Precision {
    F32,
    Bf16,
}

impl Arguments {
    pub fn measure(self) -> Result<Figures> {
        let Sizes { width, heads, seq_len, .. } = self.sizes;
        ensure!(width.is_multiple_of(2 * heads), "--width must be a multiple of twice --heads");
        let device = if self.cuda { super::first_gpu()? } else { Device::Cpu };
        let parameters = Parameters::new(0);
        let dtype = match self.dtype {
            Precision::F32 => DType::F32,
            Precision::Bf16 => DType::BF16,
        };
        let builder = parameters.builder(dtype, &device);
        let mut step = if self.plain {
            plain::step(self.sizes, &parameters, builder)?
        } else {
            fused::step(self.sizes, self.recompute, &parameters, builder)?
        };
        let batches = self.start_and_batches(&parameters)?.to_device(&device)?;

        let memory_before = memory_bytes("VmHWM:");
        let mut start = Instant::now();
        let mut losses = Vec::new();
        for number in 0..WARM_UP_STEPS + self.steps {
            if number == WARM_UP_STEPS {
                device.synchronize()?;
                start = Instant::now();
            }
            let ids = batches.get(number)?;
            losses.push(step(&ids.narrow(1, 0, seq_len)?, &ids.narrow(1, 1, seq_len)?)?);
        }
        tallow_ops::synchronize(&device)?;
        let tokens = self.steps * self.batch_size * seq_len;
        let tokens_per_s = tokens as f64 / start.elapsed().as_secs_f64();
        let added = memory_bytes("VmHWM:").zip(memory_before).map(|(now, before)| now - before);
        let mut figures =
            vec![("tokens_per_s", tokens_per_s.into()), ("step_rss_bytes", added.into())];
        if let Some(gpu) = tallow_cuda::gpu(&device)? {
            figures.push(("peak_device_bytes", gpu.peak_bytes()?.into()));
        }
        if self.start.is_some() {
            figures.push(("losses", Tensor::stack(&losses, 0)?.to_vec1::<f32>()?.into()));
        }
        Ok(figures)
    }

    /// Sets the first weights if they are given. Gives (steps, batch size, length + 1) ids.
    fn start_and_batches(&self, parameters: &Parameters) -> Result<Tensor> {
        let shape = [WARM_UP_STEPS + self.steps, self.batch_size, self.sizes.seq_len + 1];
        let Some(path) = &self.start else {
            let mut rng = Rng::new(&[0]);
            let ids =
                (0..shape.iter().product()).map(|_: usize| rng.below(self.sizes.vocab) as u32);
            return Ok(Tensor::from_iter(ids, &Device::Cpu)?.reshape(&shape)?);
        };
        parameters.load_pretrained(path, |name| Some(name.into()))?;
        let ids = candle_core::safetensors::load(path, &Device::Cpu)?.remove("ids");
        ids.filter(|ids| ids.dims() == shape)
            .with_context(|| format!("{}: holds no `ids` of shape {shape:?}", path.display()))
    }
}
