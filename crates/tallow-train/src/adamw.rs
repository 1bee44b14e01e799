use std::path::Path;

use candle_core::Var;
use candle_core::backprop::GradStore;
use candle_nn::{Optimizer, ParamsAdamW};

use crate::Error;
use crate::tensor_file::{self, Checksum, Contents, Named, Settings};

/// candle's AdamW, equal to it bit for bit, with a state that can be saved.
#[derive(Debug)]
pub struct AdamW {
    /// Each variable, its first moment and its second.
    vars: Vec<[Var; 3]>,
    steps: u64,
    params: ParamsAdamW,
}

impl Optimizer for AdamW {
    type Config = ParamsAdamW;

    fn new(vars: Vec<Var>, params: ParamsAdamW) -> candle_core::Result<Self> {
        let with_moments = |var: Var| {
            let zeros = || Var::zeros(var.shape(), var.dtype(), var.device());
            Ok([var.clone(), zeros()?, zeros()?])
        };
        let vars = vars.into_iter().filter(|var| var.dtype().is_float()).map(with_moments);
        Ok(Self { vars: vars.collect::<candle_core::Result<_>>()?, steps: 0, params })
    }

    /// The order of the operations decides the rounding, so it is that of candle's own.
    fn step(&mut self, gradients: &GradStore) -> candle_core::Result<()> {
        self.steps += 1;
        let ParamsAdamW { lr, beta1, beta2, eps, weight_decay } = self.params;
        let correction =
            |beta: f64| 1.0 / (1.0 - beta.powi(self.steps.try_into().unwrap_or(i32::MAX)));
        for [var, first, second] in &self.vars {
            let Some(gradient) = gradients.get(var) else { continue };
            for (moment, beta, new) in [(first, beta1, gradient), (second, beta2, &gradient.sqr()?)]
            {
                moment.set(&((moment.detach() * beta)? + (new * (1.0 - beta))?)?)?;
            }
            let spread = ((second.detach() * correction(beta2))?.sqrt()? + eps)?;
            let direction = ((first.detach() * correction(beta1))? / spread)?;
            var.set(&((var.detach() * (1.0 - lr * weight_decay))? - (direction * lr)?)?)?;
        }
        Ok(())
    }

    fn learning_rate(&self) -> f64 {
        self.params.lr
    }

    fn set_learning_rate(&mut self, lr: f64) {
        self.params.lr = lr;
    }
}

impl AdamW {
    /// With candle's defaults for everything but the learning rate.
    pub fn new_lr(vars: Vec<Var>, lr: f64) -> candle_core::Result<Self> {
        Self::new(vars, ParamsAdamW { lr, ..ParamsAdamW::default() })
    }

    /// The settings.
    pub fn params(&self) -> &ParamsAdamW {
        &self.params
    }

    /// Changes the settings, and keeps the moments.
    pub fn set_params(&mut self, params: ParamsAdamW) {
        self.params = params;
    }

    /// Writes the moments, the step count and the settings as one safetensors file, for a loop
    /// that does without [`Checkpoints`](crate::Checkpoints). Variables go by their place.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.write(path.as_ref(), &self.moments_by_place()).map(drop)
    }

    /// Takes all that [`save`](Self::save) wrote, or nothing.
    pub fn load(&mut self, path: impl AsRef<Path>) -> Result<(), Error> {
        let (contents, moments) = (Contents::read(path.as_ref(), None)?, self.moments_by_place());
        let settings = contents.settings()?;
        contents.check_fit(&moments)?;
        contents.copy_into(&moments)?;
        self.restore(settings);
        Ok(())
    }

    fn moments_by_place(&self) -> Named {
        self.moments((0..).map(|place| place.to_string()))
    }

    pub(crate) fn vars(&self) -> impl Iterator<Item = &Var> {
        self.vars.iter().map(|[var, ..]| var)
    }

    /// Under PyTorch's words for them, after the names of their variables.
    pub(crate) fn moments(&self, names: impl IntoIterator<Item = String>) -> Named {
        let both = |(name, [_, first, second]): (String, &[Var; 3])| {
            [
                (format!("{name}.exp_avg"), first.clone()),
                (format!("{name}.exp_avg_sq"), second.clone()),
            ]
        };
        names.into_iter().zip(&self.vars).flat_map(both).collect()
    }

    pub(crate) fn write(&self, path: &Path, moments: &Named) -> Result<Checksum, Error> {
        let ParamsAdamW { lr, beta1, beta2, eps, weight_decay } = self.params;
        if ![lr, beta1, beta2, eps, weight_decay].iter().all(|setting| setting.is_finite()) {
            let problem = format!("must be finite to be saved: {:?}", self.params);
            return Err(Error::BadArgument { argument: "the optimizer's settings", problem });
        }
        let settings = Settings { steps: self.steps, lr, beta1, beta2, eps, weight_decay };
        tensor_file::write(path, moments, Some(&settings))
    }

    pub(crate) fn restore(
        &mut self,
        Settings { steps, lr, beta1, beta2, eps, weight_decay }: Settings,
    ) {
        (self.steps, self.params) = (steps, ParamsAdamW { lr, beta1, beta2, eps, weight_decay });
    }
}
