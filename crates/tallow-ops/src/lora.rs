//! Low-rank adaptation: a layer's weight stays as it is, and a product of two thin matrices is added.

use candle_core::{Context, Result, Tensor, bail};
use candle_nn::{Init, VarBuilder};

use crate::graph::{Forward, Gradients, Pass};
use crate::operation::{Backend, Operation};
use crate::projection::Projection;
use crate::tensors::widen;

/// The settings of [LoRA](crate::Linear::with_lora), with the meaning that they have in PEFT.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Lora {
    /// The inner size of the two matrices.
    pub rank: usize,
    /// Their product is multiplied by `alpha / rank`.
    pub alpha: f64,
}

impl Lora {
    /// What the layer calls its (rank, inputs) matrix, as PEFT does.
    pub const A: &str = "lora_A.weight";
    /// What the layer calls its (outputs, rank) matrix.
    pub const B: &str = "lora_B.weight";

    /// With an `alpha` equal to the rank, so that the product is added as it is.
    pub fn new(rank: usize) -> Self {
        Self { rank, alpha: rank as f64 }
    }

    /// Sets [`alpha`](Self::alpha).
    pub fn with_alpha(self, alpha: f64) -> Self {
        Self { alpha, ..self }
    }

    /// Whether a parameter of this name is one of the two matrices.
    pub fn owns(name: &str) -> bool {
        name.ends_with(Self::A) || name.ends_with(Self::B)
    }

    /// `weight + alpha / rank × b · a`, rounded once to the weight's type. It builds no graph.
    pub fn merge(self, weight: &Tensor, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let (outputs, inputs) = weight.dims2()?;
        if a.dims() != [self.rank, inputs] || b.dims() != [outputs, self.rank] {
            bail!(
                "LoRA: matrices of {:?} and {:?} do not fit a weight of {:?} at rank {}",
                a.shape(),
                b.shape(),
                weight.shape(),
                self.rank
            );
        }
        let scaled = (widen(&b.detach())? * self.scale())?;
        let change = scaled.matmul(&widen(&a.detach())?)?;
        (widen(&weight.detach())? + change)?.to_dtype(weight.dtype())
    }

    fn scale(self) -> f64 {
        self.alpha / self.rank as f64
    }
}

/// One layer's two matrices.
#[derive(Clone, Debug)]
pub(crate) struct Adapter {
    pub(crate) lora: Lora,
    pub(crate) a: Tensor,
    pub(crate) b: Tensor,
}

impl Adapter {
    /// With PEFT's first values. `b` is zero, so the layer starts out unchanged.
    pub(crate) fn new(lora: Lora, weight: &Tensor, builder: &VarBuilder<'_>) -> Result<Self> {
        let Lora { rank, alpha } = lora;
        if rank == 0 || !alpha.is_normal() || alpha < 0.0 {
            bail!("LoRA: needs a rank and an alpha above 0, not {rank} and {alpha}");
        }
        let (outputs, inputs) = weight.dims2()?;
        let bound = 1.0 / (inputs as f64).sqrt();
        let uniform = Init::Uniform { lo: -bound, up: bound };
        Ok(Self {
            lora,
            a: builder.get_with_hints((rank, inputs), Lora::A, uniform)?,
            b: builder.get_with_hints((outputs, rank), Lora::B, Init::Const(0.0))?,
        })
    }
}

/// A layer with its adapter, as one operation, so that the graph keeps neither term of their sum.
///
/// Its inputs are `x`, `a`, `b`, the weight, and perhaps a bias. On every back end it is three
/// [`Projection`]s, and saves what they save.
pub(crate) struct Adapted {
    pub(crate) base: Projection,
    by_a: Projection,
    by_b: Projection,
    scale: f64,
}

impl Adapted {
    pub(crate) fn new(base: Projection, lora: Lora) -> Self {
        Self {
            by_a: Projection { inputs: base.inputs, outputs: lora.rank },
            by_b: Projection { inputs: lora.rank, outputs: base.outputs },
            base,
            scale: lora.scale(),
        }
    }
}

impl Operation for Adapted {
    fn name(&self) -> &'static str {
        "linear with LoRA"
    }
}

impl<On> Backend<On> for Adapted
where
    Projection: Backend<On>,
{
    fn forward(&self, on: &On, inputs: &[Tensor]) -> Result<Forward> {
        let by_a = self.by_a.forward(on, &inputs[..2])?;
        let thin = (&by_a.outputs[0] * self.scale)?;
        let by_b = self.by_b.forward(on, &[thin, inputs[2].clone()])?;
        let base = self.base.forward(on, &[&inputs[..1], &inputs[3..]].concat())?;
        let output = (&base.outputs[0] + &by_b.outputs[0])?;
        Ok(Forward::new(output).saving(&by_a.saved).saving(&by_b.saved).saving(&base.saved))
    }

    fn backward(&self, on: &On, pass: &Pass<'_>) -> Result<Gradients> {
        let wants_x = pass.wants(0);
        let wants_a = pass.wants(1);
        let wants_b = pass.wants(2);
        let wants_weight = pass.wants(3);
        let wants_bias = pass.wants(4);

        let wanted = &[true, wants_b];
        let by_b = self.by_b.backward(on, &Pass { saved: &pass.saved[2..4], wanted, ..*pass })?;
        let thin_gradient = by_b[0].as_ref().context("LoRA: a gradient is missing")?;
        let gradients = &[Some((thin_gradient * self.scale)?)];
        let wanted = &[wants_x, wants_a];
        let through_a = Pass { saved: &pass.saved[..2], gradients, wanted, ..*pass };
        let by_a = self.by_a.backward(on, &through_a)?;
        let wanted = &[wants_x, wants_weight, wants_bias];
        let base = self.base.backward(on, &Pass { saved: &pass.saved[4..], wanted, ..*pass })?;

        let x_gradient = match (&base[0], &by_a[0]) {
            (Some(through_weight), Some(through_a)) => Some((through_weight + through_a)?),
            _ => None,
        };
        Ok([&[x_gradient], &by_a[1..2], &by_b[1..2], &base[1..]].concat())
    }
}
