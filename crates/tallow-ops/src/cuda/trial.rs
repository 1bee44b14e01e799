//! Before a kernel is first used on a device, it is compared with its plain twin on a small input.
//!
//! The twin runs on the CPU, so a trial depends on neither the driver nor candle's kernels.

use std::sync::PoisonError;

use candle_core::{Context, DType, Device, Result, Tensor, Var, bail};

use super::Cuda;
use super::launches::LAUNCHED;
use crate::graph;
use crate::plain_path::{PLAIN_PATH_VARIABLE, on_plain_path};

/// While the emulator only counts work, no kernel computes anything.
const COUNTING_VARIABLE: &str = "TALLOW_EMULATOR_COUNT";

pub(crate) trait Tried {
    /// `None` if this device has no kernels for it, so that it takes the plain path.
    fn trial(&self, cuda: &Cuda, dtype: DType) -> Option<Trial>;
}

pub(crate) struct Trial {
    pub(super) name: &'static str,
    /// Tells apart the builds of one source, such as attention's for each head width.
    pub(super) variant: usize,
    /// Launches each of the operation's kernels, and gives all that they computed.
    pub(super) run: fn(&Inputs) -> Result<Vec<Tensor>>,
}

impl Trial {
    pub(super) fn new(name: &'static str, run: fn(&Inputs) -> Result<Vec<Tensor>>) -> Self {
        Self { name, variant: 0, run }
    }
}

impl Cuda {
    /// Whether there are kernels for an operation that is about to run. It fails if they fail their
    /// trial, or if an earlier operation has met a bad index.
    pub(crate) fn takes(&self, operation: &impl Tried, dtype: DType) -> Result<bool> {
        self.0.faults.check()?;
        let Some(trial) = operation.trial(self, dtype) else { return Ok(false) };
        self.require(&trial, dtype)?;
        Ok(true)
    }

    /// Runs a trial, unless this device has passed it or this thread is within one.
    pub(super) fn require(&self, trial: &Trial, dtype: DType) -> Result<()> {
        let key = (trial.name, trial.variant, dtype);
        let passed = || self.0.passed.lock().unwrap_or_else(PoisonError::into_inner);
        if passed().contains(&key) || LAUNCHED.with_borrow(Option::is_some) {
            return Ok(());
        }
        let is_counting = self.0.gpu.is_emulated() && std::env::var_os(COUNTING_VARIABLE).is_some();
        if !is_counting {
            self.compare_with_twin(trial, dtype)?;
        }
        passed().insert(key);
        Ok(())
    }

    fn compare_with_twin(&self, trial: &Trial, dtype: DType) -> Result<()> {
        // A fault from before would stop the optimizer's kernel, and be taken for the trial's.
        super::synchronize(&self.0.device)?;
        let inputs =
            |device: &Device| Inputs { device: device.clone(), dtype, variant: trial.variant };
        let expected = on_plain_path(|| (trial.run)(&inputs(&Device::Cpu)))?;

        LAUNCHED.set(Some(Vec::new()));
        let found = (trial.run)(&inputs(&self.0.device));
        let launched = LAUNCHED.take().unwrap_or_default();
        let found = found.with_context(|| {
            format!(
                "{}: its kernels could not run their trial ({PLAIN_PATH_VARIABLE}=1 does without them)",
                trial.name
            )
        })?;
        if let Err(cause) = compare(&found, &expected, dtype) {
            bail!(
                "{}: in {} on {}, the kernels {} failed the trial before their first use: {cause}. \
                 Set {PLAIN_PATH_VARIABLE}=1 to train on candle's operations instead",
                trial.name,
                dtype.as_str(),
                self.0.gpu.name(),
                launched.join(", ")
            );
        }
        Ok(())
    }
}

fn compare(found: &[Tensor], expected: &[Tensor], dtype: DType) -> Result<()> {
    // The tolerance is a share of a tensor's largest number. In `f32` it allows for TF32 products.
    let tolerance = match dtype {
        DType::BF16 => 4e-2,
        DType::F16 => 1e-2,
        _ => 2e-3,
    };
    let numbers = |tensor: &Tensor| {
        tensor
            .detach()
            .to_device(&Device::Cpu)?
            .flatten_all()?
            .to_dtype(DType::F64)?
            .to_vec1::<f64>()
    };
    for (found, expected) in found.iter().zip(expected) {
        let expected = numbers(expected)?;
        let largest = expected.iter().fold(0.0, |largest: f64, number| largest.max(number.abs()));
        for (found, expected) in numbers(found)?.into_iter().zip(expected) {
            if found.is_nan() || (found - expected).abs() > tolerance * largest {
                bail!("they gave {found:.5} where the plain twin gives {expected:.5}");
            }
        }
    }
    Ok(())
}

/// Makes a trial's tensors: the same numbers on any device.
pub(crate) struct Inputs {
    pub(super) device: Device,
    pub(super) dtype: DType,
    pub(super) variant: usize,
}

impl Inputs {
    /// Numbers from −1 to 1, which differ from one `seed` to another.
    pub(super) fn floats(&self, shape: &[usize], seed: usize, dtype: DType) -> Result<Tensor> {
        let draw =
            |position: usize| ((position * position * 7 + position * 31 + seed * 53) % 257) as f32;
        let numbers = (0..shape.iter().product()).map(|position| draw(position) / 128.0 - 1.0);
        self.moved(Tensor::from_iter(numbers, &Device::Cpu)?.to_dtype(dtype)?, shape)
    }

    pub(super) fn integers(&self, shape: &[usize], at: impl Fn(u32) -> u32) -> Result<Tensor> {
        let count = shape.iter().product::<usize>() as u32;
        self.moved(Tensor::from_iter((0..count).map(at), &Device::Cpu)?, shape)
    }

    fn moved(&self, flat: Tensor, shape: &[usize]) -> Result<Tensor> {
        flat.reshape(shape)?.to_device(&self.device)
    }

    /// An operation's result on inputs of these shapes, and then each input's gradient.
    pub(super) fn differentiate(
        &self,
        shapes: &[&[usize]],
        operation: impl Fn(&[Tensor]) -> Result<Tensor>,
    ) -> Result<Vec<Tensor>> {
        let mut inputs = Vec::new();
        for (seed, shape) in shapes.iter().enumerate() {
            inputs.push(Var::from_tensor(&self.floats(shape, seed, self.dtype)?)?.into_inner());
        }
        let result = operation(&inputs)?;
        let gradient = self.floats(result.dims(), shapes.len(), result.dtype())?;
        let mut gradients = graph::backward_from(&result, &gradient)?;
        let mut tensors = vec![result];
        for input in &inputs {
            tensors.push(gradients.remove(input).context("a gradient is missing")?);
        }
        Ok(tensors)
    }
}

/// Two widths of a row: one of whole packs, more than a warp takes at once, and one that ends
/// within a pack.
pub(super) const WIDTHS: [usize; 2] = [264, 21];
