use std::sync::Arc;

use candle_core::{Device, Result, Tensor, bail};
use candle_nn::rotary_emb::rope_thd;

use crate::graph::{Forward, Gradients, Pass};
use crate::index_role::Role;
use crate::indices::Indices;
use crate::llama3_scaling::Llama3Scaling;
use crate::operation::{Backend, Operation, Plain, apply};
use crate::tensors::{check_same_device, wide_type};

const NAME: &str = "rotary";

/// Rotary positions. Number *i* of a head turns with number *i* of its second half, as in candle's
/// `rope` and in Hugging Face's Llama, unless it is [`interleaved`](Self::interleaved). Clones share
/// the tables.
#[derive(Clone, Debug)]
pub struct Rotary {
    /// (positions, half a head), in `f32`.
    pub(crate) cos: Tensor,
    pub(crate) sin: Tensor,
    /// For the CPU's kernels: for each position its cosines, then its sines.
    pub(crate) table: Arc<[f32]>,
    positions: usize,
    pub(crate) head_width: usize,
    pub(crate) is_interleaved: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Turn {
    Forward,
    /// The inverse, which is also the gradient.
    Back,
}

impl Rotary {
    /// For rows of up to `positions` tokens. `base` is usually 10,000.
    pub fn new(head_width: usize, positions: usize, base: f64, device: &Device) -> Result<Self> {
        Self::from_frequencies(&frequencies(head_width, base)?, positions, device)
    }

    /// As [`new`](Self::new), with the scaling of Llama 3.1 and later.
    pub fn llama3(
        head_width: usize,
        positions: usize,
        base: f64,
        scaling: Llama3Scaling,
        device: &Device,
    ) -> Result<Self> {
        scaling.check()?;
        let unscaled = frequencies(head_width, base)?;
        let scaled = unscaled.into_iter().map(|frequency| scaling.scaled(frequency));
        Self::from_frequencies(&Vec::from_iter(scaled), positions, device)
    }

    /// With the angle by which each pair turns from one position to the next, for a scaled variant.
    pub fn from_frequencies(
        frequencies: &[f64],
        positions: usize,
        device: &Device,
    ) -> Result<Self> {
        let half = frequencies.len();
        if half == 0 || positions == 0 {
            bail!("{NAME}: needs a frequency and a position at least, not {half} and {positions}");
        }
        let mut table = Vec::new();
        for position in 0..positions {
            let angles = frequencies.iter().map(|frequency| frequency * position as f64);
            table.extend(angles.clone().map(|angle| angle.cos() as f32));
            table.extend(angles.map(|angle| angle.sin() as f32));
        }
        let both = Tensor::from_slice(&table, (positions, 2 * half), device)?;
        Ok(Self {
            cos: both.narrow(1, 0, half)?.force_contiguous()?,
            sin: both.narrow(1, half, half)?.force_contiguous()?,
            table: table.into(),
            positions,
            head_width: 2 * half,
            is_interleaved: false,
        })
    }

    /// Number 2*i* of a head turns with number 2*i* + 1, as in GPT-J, Meta's own Llama and candle's
    /// `rope_i`.
    pub fn interleaved(self) -> Self {
        Self { is_interleaved: true, ..self }
    }

    /// Turns each head of `x`, which is (batch, length, heads × head width), or has those as two axes.
    ///
    /// `positions` are integers, (batch, length). Without them, each row counts from 0.
    pub fn forward(&self, x: &Tensor, positions: Option<&Tensor>) -> Result<Tensor> {
        let (batch, length, width) = match *x.dims() {
            [batch, length, width] if width > 0 && width.is_multiple_of(self.head_width) => {
                (batch, length, width)
            }
            [batch, length, heads, width] if heads > 0 && width == self.head_width => {
                (batch, length, heads * width)
            }
            _ => bail!(
                "{NAME}: shape {:?} is not (batch, length, heads × {})",
                x.shape(),
                self.head_width
            ),
        };
        let positions = match positions {
            Some(positions) if positions.dims() == [batch, length] => {
                check_same_device(NAME, &self.cos, x)?;
                Some(Indices::new(Role::Positions, positions, None, self.positions, x)?)
            }
            Some(other) => {
                bail!("{NAME}: positions of shape {:?} do not fit {:?}", other.shape(), x.shape())
            }
            None => {
                self.check_fit(self.head_width, length, x)?;
                None
            }
        };
        let rotation =
            Rotation { rotary: self.clone(), positions, first_position: 0, length, width };
        apply(rotation, &[x], x.shape().clone())
    }

    /// Each row of `x`, which is (batch, length, heads × head width), counts from `first_position`.
    /// The caller has [checked the fit](Self::check_fit).
    pub(crate) fn turn_from(&self, first_position: usize, x: &Tensor) -> Result<Tensor> {
        let (_, length, width) = x.dims3()?;
        let rotation =
            Rotation { rotary: self.clone(), positions: None, first_position, length, width };
        apply(rotation, &[x], x.shape().clone())
    }

    pub(crate) fn check_fit(&self, head_width: usize, length: usize, x: &Tensor) -> Result<()> {
        if head_width != self.head_width || length > self.positions {
            bail!(
                "{NAME}: made for {} positions and heads of {}, but given {length} and {head_width}",
                self.positions,
                self.head_width
            );
        }
        check_same_device(NAME, &self.cos, x)
    }

    /// `x` is (batch, length, heads, head width). The result is in `f32` at least, since half
    /// precision would blur neighbouring positions.
    pub(crate) fn turn_plainly(
        &self,
        x: &Tensor,
        positions: Positions<'_>,
        turn: Turn,
    ) -> Result<Tensor> {
        let (batch, length, ..) = x.dims4()?;
        let wide = wide_type(x.dtype());
        let rows_of = |table: &Tensor| {
            let rows = match positions {
                Positions::From(first) => table.narrow(0, first, length)?,
                Positions::Given(given) => {
                    table.index_select(&given.values, 0)?.reshape((batch, length, ()))?
                }
            };
            rows.to_dtype(wide)
        };
        let sin = match turn {
            Turn::Forward => rows_of(&self.sin)?,
            Turn::Back => rows_of(&self.sin)?.neg()?,
        };
        let cos = rows_of(&self.cos)?;
        let x = x.to_dtype(wide)?.contiguous()?;
        if !self.is_interleaved {
            return rope_thd(&x, &cos, &sin);
        }
        let half = self.head_width / 2;
        let halves = x.reshape(((), half, 2))?.t()?.reshape(x.shape())?;
        rope_thd(&halves, &cos, &sin)?.reshape(((), 2, half))?.t()?.reshape(x.shape())
    }
}

/// The angle by which each pair turns from one position to the next.
fn frequencies(head_width: usize, base: f64) -> Result<Vec<f64>> {
    if !head_width.is_multiple_of(2) || !base.is_normal() || base < 0.0 {
        bail!("{NAME}: needs an even width and a base above 0, not {head_width} and {base}");
    }
    let half = head_width / 2;
    Ok((0..half).map(|pair| base.powf(-(pair as f64) / half as f64)).collect())
}

/// The positions of a batch's tokens.
#[derive(Clone, Copy)]
pub(crate) enum Positions<'a> {
    /// Each row counts up from this one.
    From(usize),
    /// One for each token.
    Given(&'a Indices),
}

/// No back end saves anything, since the backward pass is just the inverse rotation.
pub(crate) struct Rotation {
    pub(crate) rotary: Rotary,
    positions: Option<Indices>,
    /// Without `positions`, each row counts up from this one.
    first_position: usize,
    /// Tokens in a row.
    pub(crate) length: usize,
    /// The width of all of a token's heads together.
    pub(crate) width: usize,
}

impl Rotation {
    pub(crate) fn positions(&self) -> Positions<'_> {
        self.positions.as_ref().map_or(Positions::From(self.first_position), Positions::Given)
    }

    fn turn_plainly(&self, x: &Tensor, turn: Turn) -> Result<Tensor> {
        let head_width = self.rotary.head_width;
        let heads = x.reshape(((), self.length, self.width / head_width, head_width))?;
        self.rotary.turn_plainly(&heads, self.positions(), turn)
    }
}

impl Operation for Rotation {
    fn name(&self) -> &'static str {
        NAME
    }
}

impl Backend<Plain> for Rotation {
    fn forward(&self, _: &Plain, inputs: &[Tensor]) -> Result<Forward> {
        Ok(Forward::new(self.turn_plainly(&inputs[0], Turn::Forward)?))
    }

    fn backward(&self, _: &Plain, pass: &Pass<'_>) -> Result<Gradients> {
        Ok(vec![Some(self.turn_plainly(pass.gradient()?, Turn::Back)?)])
    }
}
