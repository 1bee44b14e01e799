//! Times each memory-bound operation, beside a plain copy of as many bytes.

use std::time::Instant;

use anyhow::Result;
use candle_core::{DType, Device, Module, Tensor, Var};
use clap::Args;
use serde::Serialize;
use tallow_ops::{AdamWParameter, Embedding, LayerNorm, RmsNorm, Rotary};

use crate::output::Output;
use crate::table::scaled;

/// Time each fused operation's two passes, as a share of the speed of a copy
#[derive(Args)]
#[command(after_help = "Example:\n  tallow bench kernels --cuda")]
pub struct Arguments {
    /// Run on the first GPU, in a build with CUDA
    #[arg(long)]
    cuda: bool,
    /// Use tiny tensors, which shows only that everything runs
    #[arg(long)]
    small: bool,
}

#[derive(Serialize)]
struct Figure {
    kernel: &'static str,
    dtype: &'static str,
    /// The least that the operation must read and write, over its time.
    bytes_per_s: f64,
    share_of_copy: f64,
}

/// A GPT-2's tensors for 32 rows of 1,024 tokens, which no cache holds.
#[derive(Clone, Copy)]
struct Sizes {
    tokens: usize,
    width: usize,
    classes: usize,
    /// The rows of logits in one chunk. A model makes its logits a chunk at a time.
    logit_rows: usize,
    repeats: usize,
}

const LARGE: Sizes =
    Sizes { tokens: 32_768, width: 768, classes: 50_304, logit_rows: 2048, repeats: 20 };
const SMALL: Sizes = Sizes { tokens: 16, width: 64, classes: 96, logit_rows: 4, repeats: 1 };
const HEAD_WIDTH: usize = 64;

type Work = Box<dyn Fn() -> candle_core::Result<()>>;

struct Case {
    name: &'static str,
    bytes: usize,
    work: Work,
}

impl Arguments {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let device = if self.cuda { super::first_gpu()? } else { Device::Cpu };
        let sizes = if self.small { SMALL } else { LARGE };
        for dtype in [DType::BF16, DType::F32] {
            let bench = Bench { device: device.clone(), dtype, sizes };
            let copy_speed = bench.bytes_per_second(&bench.copy()?)?;
            for make_case in CASES {
                let case = make_case(&bench)?;
                let bytes_per_s = bench.bytes_per_second(&case)?;
                let share_of_copy = bytes_per_s / copy_speed;
                let cells = [
                    ("kernel", case.name.into()),
                    ("dtype", dtype.as_str().into()),
                    ("bytes_per_s", scaled(bytes_per_s)),
                    ("share_of_copy", format!("{:.0}%", share_of_copy * 100.0)),
                ];
                let dtype = dtype.as_str();
                output.item(
                    &Figure { kernel: case.name, dtype, bytes_per_s, share_of_copy },
                    cells,
                )?;
            }
        }
        Ok(())
    }
}

const CASES: &[fn(&Bench) -> Result<Case>] = &[
    |bench| bench.on_rows("gelu", 4, 1, |x| tallow_ops::gelu(&x[0])),
    |bench| bench.on_rows("gelu_erf", 4, 1, |x| tallow_ops::gelu_erf(&x[0])),
    |bench| bench.on_rows("swiglu", 4, 2, |x| tallow_ops::swiglu(&x[0], &x[1])),
    |bench| bench.on_rows("softmax", 1, 1, |x| tallow_ops::softmax(&x[0])),
    Bench::rms_norm,
    Bench::layer_norm_of_sum,
    Bench::rotary,
    Bench::embedding,
    Bench::cross_entropy,
    Bench::adamw,
];

struct Bench {
    device: Device,
    dtype: DType,
    sizes: Sizes,
}

impl Bench {
    fn bytes_per_second(&self, case: &Case) -> Result<f64> {
        (case.work)()?;
        tallow_ops::synchronize(&self.device)?;
        let start = Instant::now();
        for _ in 0..self.sizes.repeats {
            (case.work)()?;
        }
        tallow_ops::synchronize(&self.device)?;
        Ok((case.bytes * self.sizes.repeats) as f64 / start.elapsed().as_secs_f64())
    }

    fn variable(&self, shape: &[usize]) -> Result<Tensor> {
        let numbers = Tensor::rand(-1f32, 1.0, shape, &self.device)?.to_dtype(self.dtype)?;
        Ok(Var::from_tensor(&numbers)?.into_inner())
    }

    /// Ids that are scattered over all the classes.
    fn ids(&self, count: usize) -> Result<Tensor> {
        let ids = (0..count).map(|token| (token * 7919 % self.sizes.classes) as u32);
        Ok(Tensor::from_iter(ids, &self.device)?)
    }

    fn bytes(&self, numbers: usize) -> usize {
        numbers * self.dtype.size_in_bytes()
    }

    /// The size of a (tokens, width) tensor.
    fn tensor_bytes(&self) -> usize {
        self.bytes(self.sizes.tokens * self.sizes.width)
    }

    fn copy(&self) -> Result<Case> {
        let x = self.variable(&[self.sizes.tokens, 4 * self.sizes.width])?.detach();
        Ok(Case {
            name: "copy",
            bytes: 8 * self.tensor_bytes(),
            work: Box::new(move || x.copy().map(drop)),
        })
    }

    /// Both passes. The backward one starts from a gradient of ones, whose writing is timed too.
    fn both_passes(
        name: &'static str,
        bytes: usize,
        operation: impl Fn() -> candle_core::Result<Tensor> + 'static,
    ) -> Case {
        Case { name, bytes, work: Box::new(move || tallow_ops::backward(&operation()?).map(drop)) }
    }

    /// An operation on `inputs` tensors of `widths` times the model's width, and with such an output.
    fn on_rows(
        &self,
        name: &'static str,
        widths: usize,
        inputs: usize,
        operation: fn(&[Tensor]) -> candle_core::Result<Tensor>,
    ) -> Result<Case> {
        let shape = [self.sizes.tokens, widths * self.sizes.width];
        let x = (0..inputs).map(|_| self.variable(&shape)).collect::<Result<Vec<_>>>()?;
        // Each input is read twice and its gradient written; the output and its gradient are written,
        // and the gradient read.
        let bytes = (3 * inputs + 3) * widths * self.tensor_bytes();
        Ok(Self::both_passes(name, bytes, move || operation(&x)))
    }

    fn rms_norm(&self) -> Result<Case> {
        let x = self.variable(&[self.sizes.tokens, self.sizes.width])?;
        let norm = RmsNorm::from_weight(self.variable(&[self.sizes.width])?, 1e-5);
        Ok(Self::both_passes("RMS norm", 6 * self.tensor_bytes(), move || norm.forward(&x)))
    }

    fn layer_norm_of_sum(&self) -> Result<Case> {
        let Sizes { tokens, width, .. } = self.sizes;
        let x = self.variable(&[tokens, width])?;
        let branch = self.variable(&[tokens, width])?;
        let bias = Some(self.variable(&[width])?);
        let norm = LayerNorm::from_weights(self.variable(&[width])?, bias, 1e-5);
        let normal = move || Ok(norm.forward_sum(&x, &branch)?.1);
        Ok(Self::both_passes("layer norm of a sum", 8 * self.tensor_bytes(), normal))
    }

    fn rotary(&self) -> Result<Case> {
        let length = self.sizes.tokens.min(1024);
        let x = self.variable(&[self.sizes.tokens / length, length, self.sizes.width])?;
        let rotary = Rotary::new(HEAD_WIDTH, length, 1e4, &self.device)?;
        Ok(Self::both_passes("rotary", 5 * self.tensor_bytes(), move || rotary.forward(&x, None)))
    }

    fn embedding(&self) -> Result<Case> {
        let Sizes { tokens, width, classes, .. } = self.sizes;
        let table = Embedding::from_weight(self.variable(&[classes, width])?);
        let ids = self.ids(tokens)?;
        let bytes = 4 * self.tensor_bytes() + self.bytes(classes * width);
        Ok(Self::both_passes("embedding", bytes, move || table.forward(&ids)))
    }

    fn cross_entropy(&self) -> Result<Case> {
        let logits = self.variable(&[self.sizes.logit_rows, self.sizes.classes])?;
        let labels = self.ids(self.sizes.logit_rows)?;
        let bytes = 3 * self.bytes(logits.elem_count());
        let loss = move || tallow_ops::cross_entropy(&logits, &labels, None);
        Ok(Self::both_passes("cross-entropy", bytes, loss))
    }

    fn adamw(&self) -> Result<Case> {
        let shape = [self.sizes.classes, self.sizes.width];
        let wide = || Var::zeros(&shape, DType::F32, &self.device);
        let weight = Var::from_tensor(&self.variable(&shape)?)?;
        let master = if self.dtype == DType::F32 { None } else { Some(wide()?) };
        let moments = [wide()?, wide()?];
        let gradient = self.variable(&shape)?.detach();
        // The gradient is read twice, and all else is read and written.
        let wide_tensors = moments.len() + usize::from(master.is_some());
        let numbers = weight.elem_count();
        let bytes = 4 * self.bytes(numbers) + 2 * wide_tensors * numbers * size_of::<f32>();
        let work = move || {
            let parameter = AdamWParameter {
                weight: &weight,
                master: master.as_ref(),
                moments: moments.each_ref(),
                gradient: &gradient,
                is_decayed: true,
            };
            tallow_ops::adamw_step(&[parameter], Some(1.0), &Default::default(), 1).map(drop)
        };
        Ok(Case { name: "AdamW with clipping", bytes, work: Box::new(work) })
    }
}
