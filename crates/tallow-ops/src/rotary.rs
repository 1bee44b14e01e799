use std::sync::Arc;

use candle_core::{Device, Result, Tensor, bail};

use crate::cpu::{threads, vectorised};
use crate::operation::{
    Operation, Pass, apply, check_same_device, flat_indices, indices_below, wide_type,
};

const NAME: &str = "rotary";

/// Rotary positions. Number *i* of a head turns with number *i* of its second half, as in candle's
/// `rope` and in Hugging Face's Llama. Clones share the tables.
#[derive(Clone, Debug)]
pub struct Rotary {
    /// (positions, half a head), in `f32`.
    cos: Tensor,
    sin: Tensor,
    /// For each position its cosines, then its sines.
    table: Arc<[f32]>,
    positions: usize,
    head_width: usize,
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
        if !head_width.is_multiple_of(2) || !base.is_normal() || base < 0.0 {
            bail!("{NAME}: needs an even width and a base above 0, not {head_width} and {base}");
        }
        let half = head_width / 2;
        let frequencies = (0..half).map(|pair| base.powf(-(pair as f64) / half as f64));
        Self::from_frequencies(&Vec::from_iter(frequencies), positions, device)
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
        })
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
            Some(positions) if positions.dims() == [batch, length] => positions.clone(),
            Some(other) => {
                bail!("{NAME}: positions of shape {:?} do not fit {:?}", other.shape(), x.shape())
            }
            None => {
                self.check_fit(self.head_width, length, x)?;
                Tensor::arange(0, length as u32, x.device())?.broadcast_as((batch, length))?
            }
        };
        check_same_device(NAME, x, &positions)?;
        let positions = flat_indices(NAME, "positions", &positions)?;
        let on_host = indices_below(NAME, "positions", &positions, self.positions)?;
        apply(Rotation { rotary: self.clone(), positions, on_host, width }, &[x], x.shape().clone())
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

    #[inline(always)]
    pub(crate) fn turn_head(&self, head: &mut [f32], position: usize, turn: Turn) {
        let half = self.head_width / 2;
        let (cos, sin) = self.table[position * self.head_width..][..self.head_width].split_at(half);
        let (first, second) = head.split_at_mut(half);
        let sign = if let Turn::Back = turn { -1.0 } else { 1.0 };
        for ((a, b), (cos, sin)) in first.iter_mut().zip(second).zip(cos.iter().zip(sin)) {
            let sin = sign * sin;
            (*a, *b) = (*a * cos - *b * sin, *b * cos + *a * sin);
        }
    }

    /// `x` is (batch, length, heads, head width). `positions` are flat, for one row or for all.
    pub(crate) fn turn_plainly(
        &self,
        x: &Tensor,
        positions: &Tensor,
        turn: Turn,
    ) -> Result<Tensor> {
        let (batch, length, ..) = x.dims4()?;
        // Half precision would blur neighbouring positions.
        let wide = wide_type(x.dtype());
        let rows_of = |table: &Tensor| {
            let rows = table.index_select(positions, 0)?.to_dtype(wide)?;
            if positions.elem_count() == length {
                Ok(rows)
            } else {
                rows.reshape((batch, length, ()))
            }
        };
        let sin = rows_of(&self.sin)?;
        let sin = if let Turn::Back = turn { sin.neg()? } else { sin };
        let wide_x = x.to_dtype(wide)?.contiguous()?;
        candle_nn::rotary_emb::rope_thd(&wide_x, &rows_of(&self.cos)?, &sin)?.to_dtype(x.dtype())
    }
}

struct Rotation {
    rotary: Rotary,
    positions: Tensor,
    on_host: Vec<usize>,
    /// Of all of a token's heads.
    width: usize,
}

impl Rotation {
    fn turn(&self, x: &[f32], turn: Turn) -> Vec<f32> {
        threads::fill(x.len(), threads::rows_task(self.width), |start, rows| {
            rows.copy_from_slice(&x[start..start + rows.len()]);
            let positions = &self.on_host[start / self.width..];
            vectorised!(for (row, &position) in rows.chunks_mut(self.width).zip(positions) {
                for head in row.chunks_mut(self.rotary.head_width) {
                    self.rotary.turn_head(head, position, turn);
                }
            });
        })
    }

    fn turn_plainly(&self, x: &Tensor, turn: Turn) -> Result<Tensor> {
        let head_width = self.rotary.head_width;
        let heads = x.reshape((x.dim(0)?, x.dim(1)?, self.width / head_width, head_width))?;
        self.rotary.turn_plainly(&heads, &self.positions, turn)
    }
}

impl Operation for Rotation {
    fn name(&self) -> &'static str {
        NAME
    }

    fn fused(&self, inputs: &[&[f32]]) -> Vec<f32> {
        self.turn(inputs[0], Turn::Forward)
    }

    fn fused_backward(&self, pass: &Pass<'_, &[f32]>) -> Vec<Option<Vec<f32>>> {
        vec![Some(self.turn(pass.gradient, Turn::Back))]
    }

    fn plain(&self, inputs: &[Tensor]) -> Result<Tensor> {
        self.turn_plainly(&inputs[0], Turn::Forward)
    }

    fn plain_backward(&self, pass: &Pass<'_, &Tensor>) -> Result<Vec<Option<Tensor>>> {
        Ok(vec![Some(self.turn_plainly(pass.gradient, Turn::Back)?)])
    }
}
