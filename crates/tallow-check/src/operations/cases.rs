//! A small use of each of `tallow-ops`' operations, at sizes that are no multiple of a tile.

use candle_core::{Module, Result, Tensor};
use tallow_ops::{
    Attention, Embedding, LayerNorm, Linear, RmsNorm, Rotary, cross_entropies, gelu, gelu_erf,
    recompute, silu, softmax, swiglu,
};

const LENGTH: usize = 19;
/// A width that none of the tensor-core kernels takes.
const HEAD_WIDTH: usize = 6;
const WIDTH: usize = 4 * HEAD_WIDTH;
pub(super) const TOKENS: &[usize] = &[2, LENGTH, WIDTH];
const LINEAR: &[&[usize]] = &[TOKENS, &[7, WIDTH], &[7]];

/// The widths of a head that flash attention takes.
pub(super) const FLASH_HEAD_WIDTHS: [usize; 3] = [32, 64, 128];
/// More than one tile of queries.
const FLASH_LENGTH: usize = 150;

pub(super) struct Case {
    pub(super) name: &'static str,
    /// The shapes of its inputs, whose values are random.
    pub(super) shapes: &'static [&'static [usize]],
    pub(super) run: fn(&[Tensor]) -> Result<Tensor>,
}

pub(super) const CASES: &[Case] = &[
    Case { name: "GELU", shapes: &[TOKENS], run: |x| gelu(&x[0])? + gelu_erf(&x[0])? },
    Case { name: "SiLU", shapes: &[TOKENS], run: |x| silu(&x[0]) },
    Case { name: "SwiGLU", shapes: &[TOKENS, TOKENS], run: |x| swiglu(&x[0], &x[1]) },
    Case { name: "softmax", shapes: &[TOKENS], run: |x| softmax(&x[0]) },
    Case { name: "RMS norm", shapes: &[TOKENS, &[WIDTH]], run: |x| rms_norm(x).forward(&x[0]) },
    Case {
        name: "RMS norm of a sum",
        shapes: &[TOKENS, &[WIDTH], TOKENS],
        run: |x| joined(rms_norm(x).forward_sum(&x[0], &x[2])?),
    },
    Case {
        name: "layer norm",
        shapes: &[TOKENS, &[WIDTH], &[WIDTH]],
        run: |x| layer_norm(x).forward(&x[0]),
    },
    Case {
        name: "layer norm of a sum",
        shapes: &[TOKENS, &[WIDTH], &[WIDTH], TOKENS],
        run: |x| joined(layer_norm(x).forward_sum(&x[0], &x[3])?),
    },
    Case { name: "linear", shapes: LINEAR, run: |x| linear(x).forward(&x[0]) },
    Case { name: "embedding", shapes: &[&[7, WIDTH]], run: embedded },
    Case { name: "cross-entropy", shapes: &[TOKENS], run: masked_losses },
    Case { name: "linear with its cross-entropy", shapes: LINEAR, run: loss_of_linear },
    Case { name: "rotary positions", shapes: &[TOKENS], run: rotated },
    Case { name: "attention", shapes: &[TOKENS], run: attention },
    Case {
        name: "attention with heads of 32",
        shapes: &[&[1, FLASH_LENGTH, 4 * FLASH_HEAD_WIDTHS[0]]],
        run: attention,
    },
    Case {
        name: "attention with heads of 64",
        shapes: &[&[1, FLASH_LENGTH, 4 * FLASH_HEAD_WIDTHS[1]]],
        run: attention,
    },
    Case {
        name: "attention with heads of 128",
        shapes: &[&[1, FLASH_LENGTH, 4 * FLASH_HEAD_WIDTHS[2]]],
        run: attention,
    },
    Case { name: "recomputation", shapes: LINEAR, run: recomputed },
];

/// An id for each of the `tokens`, on their device.
fn ids(tokens: &Tensor, id_at: impl Fn(u32) -> u32) -> Result<Tensor> {
    let (rows, length, _) = tokens.dims3()?;
    let ids = (0..(rows * length) as u32).map(id_at);
    Tensor::from_iter(ids, tokens.device())?.reshape((rows, length))
}

fn rms_norm(x: &[Tensor]) -> RmsNorm {
    RmsNorm::from_weight(x[1].clone(), 1e-5)
}

fn layer_norm(x: &[Tensor]) -> LayerNorm {
    LayerNorm::from_weights(x[1].clone(), Some(x[2].clone()), 1e-5)
}

fn joined((sum, normalised): (Tensor, Tensor)) -> Result<Tensor> {
    Tensor::cat(&[sum, normalised], 0)
}

fn linear(x: &[Tensor]) -> Linear {
    Linear::from_weights(x[1].clone(), Some(x[2].clone()))
}

fn embedded(x: &[Tensor]) -> Result<Tensor> {
    let ids = Tensor::from_iter((0..2 * LENGTH as u32).map(|at| at % 7), x[0].device())?;
    Embedding::from_weight(x[0].clone()).forward(&ids.reshape((2, LENGTH))?)
}

fn masked_losses(x: &[Tensor]) -> Result<Tensor> {
    let mask = ids(&x[0], |at| at % 3)?;
    cross_entropies(&x[0], &ids(&x[0], |at| at % 7)?, Some(&mask))
}

fn loss_of_linear(x: &[Tensor]) -> Result<Tensor> {
    let mask = ids(&x[0], |at| at % 3)?;
    linear(x).cross_entropy(&x[0], &ids(&x[0], |at| at % 7)?, Some(&mask))
}

fn rotated(x: &[Tensor]) -> Result<Tensor> {
    let rotary = Rotary::new(HEAD_WIDTH, LENGTH, 100.0, x[0].device())?;
    rotary.forward(&x[0], Some(&ids(&x[0], |at| at % 11)?))
}

/// Two heads of queries share one of keys and one of values, within three segments a row.
fn attention(x: &[Tensor]) -> Result<Tensor> {
    let (_, length, width) = x[0].dims3()?;
    let rotary = Rotary::new(width / 4, length, 100.0, x[0].device())?;
    let segments = ids(&x[0], |at| at / (length as u32 * 4 / 9))?;
    let attention = Attention::new(2).with_kv_heads(1).causal().with_rotary(rotary);
    attention.with_segments(&segments).forward_packed(&x[0])
}

fn recomputed(x: &[Tensor]) -> Result<Tensor> {
    let layer = linear(x);
    recompute(&x[0], move |x| layer.forward(x))
}
