use candle_core::{D, DType, Device, Module, Result, Tensor};
use candle_nn::{VarBuilder, VarMap};
use tallow_ops::{
    Embedding, LayerNorm, Linear, Llama3Scaling, RmsNorm, Rotary, cross_entropies, cross_entropy,
    gelu, gelu_erf, on_plain_path, silu, softmax, swiglu,
};

use crate::{
    Formula, VIEWS, assert_equals_formula, device, flat, ids, inputs, numbers, on_device, run,
};

/// One number, less than a vector, odd sizes, and more than one task.
const SHAPES: [&[usize]; 4] = [&[1, 1], &[7], &[3, 5, 67], &[131, 257]];

fn sigmoid(x: &Tensor) -> Result<Tensor> {
    (x * 0.5)?.tanh()?.affine(0.5, 0.5)
}

pub fn gelu_by_tanh(x: &Tensor) -> Result<Tensor> {
    let inner = (x + ((x * x.sqr()?)? * 0.044715)?)? * (2.0 / std::f64::consts::PI).sqrt();
    x * inner?.tanh()?.affine(0.5, 0.5)?
}

#[test]
fn activations_equal_their_formulas() {
    let by_erf = |x: &Tensor| x * (x / 2f64.sqrt())?.erf()?.affine(0.5, 0.5)?;
    for (shape, scale) in SHAPES.into_iter().zip([1.0, 64.0, 4.0, 1.0]) {
        let x = [(numbers(shape, 0) * scale).unwrap(), numbers(shape, 1)];
        assert_equals_formula(&x[..1], &|x| gelu(&x[0]), &|x| gelu_by_tanh(&x[0]));
        assert_equals_formula(&x[..1], &|x| gelu_erf(&x[0]), &|x| by_erf(&x[0]));
        assert_equals_formula(&x[..1], &|x| silu(&x[0]), &|x| &x[0] * sigmoid(&x[0])?);
        assert_equals_formula(&x, &|x| swiglu(&x[0], &x[1]), &|x| &x[0] * sigmoid(&x[0])? * &x[1]);
    }
}

fn rms_norm(x: &Tensor, weight: &Tensor) -> Result<Tensor> {
    x.broadcast_div(&(x.sqr()?.mean_keepdim(D::Minus1)? + 0.01)?.sqrt()?)?.broadcast_mul(weight)
}

#[test]
fn norms_equal_their_formulas() {
    let centred = |x: &Tensor| x.broadcast_sub(&x.mean_keepdim(D::Minus1)?);
    for shape in SHAPES {
        let width = &shape[shape.len() - 1..];
        let x = inputs(&[shape, width, width]);
        let ours = |x: &[Tensor]| RmsNorm::from_weight(x[1].clone(), 0.01).forward(&x[0]);
        assert_equals_formula(&x[..2], &ours, &|x| rms_norm(&x[0], &x[1]));
        let ours = |x: &[Tensor]| {
            LayerNorm::from_weights(x[1].clone(), x.get(2).cloned(), 0.01).forward(&x[0])
        };
        assert_equals_formula(&x[..2], &ours, &|x| rms_norm(&centred(&x[0])?, &x[1]));
        assert_equals_formula(&x, &ours, &|x| {
            rms_norm(&centred(&x[0])?, &x[1])?.broadcast_add(&x[2])
        });
    }
}

#[test]
fn a_norm_of_a_sum_equals_the_addition_and_then_the_norm() {
    type Use = fn(Tensor, Tensor) -> Result<Tensor>;
    let uses: [Use; 2] = [|sum, normal| (sum * 0.5)? + normal, |_, normal| Ok(normal)];
    let centred = |x: &Tensor| x.broadcast_sub(&x.mean_keepdim(D::Minus1)?);
    for (shape, used) in [SHAPES[2], SHAPES[3]].into_iter().zip(uses) {
        let width = &shape[shape.len() - 1..];
        let x = inputs(&[shape, shape, width, width]);
        let ours = |x: &[Tensor]| {
            let (sum, normal) =
                RmsNorm::from_weight(x[2].clone(), 0.01).forward_sum(&x[0], &x[1])?;
            used(sum, normal)
        };
        assert_equals_formula(&x[..3], &ours, &|x| {
            let sum = (&x[0] + &x[1])?;
            used(sum.clone(), rms_norm(&sum, &x[2])?)
        });
        let ours = |x: &[Tensor]| {
            let layer = LayerNorm::from_weights(x[2].clone(), Some(x[3].clone()), 0.01);
            let (sum, normal) = layer.forward_sum(&x[0], &x[1])?;
            used(sum, normal)
        };
        assert_equals_formula(&x, &ours, &|x| {
            let sum = (&x[0] + &x[1])?;
            used(sum.clone(), rms_norm(&centred(&sum)?, &x[2])?.broadcast_add(&x[3])?)
        });
    }
}

#[test]
fn a_sum_whose_norm_is_not_used_still_has_its_gradient() {
    let ours =
        |x: &[Tensor]| Ok(RmsNorm::from_weight(x[2].clone(), 0.01).forward_sum(&x[0], &x[1])?.0);
    let formula = |x: &[Tensor]| (&x[0] + &x[1])?.broadcast_add(&(&x[2] - &x[2])?);
    assert_equals_formula(&inputs(&[&[3, 5], &[3, 5], &[5]]), &ours, &formula);
}

#[test]
fn an_output_layer_with_its_loss_equals_the_two_apart() {
    for (rows, width, classes) in [(&[1][..], 1, 1), (&[3, 5], 7, 67), (&[131], 24, 264)] {
        let x = inputs(&[&[rows, &[width]].concat(), &[classes, width], &[classes]]);
        let labels = ids(rows, |at| at * 5 % classes as u32);
        let mask = ids(rows, |at| u32::from(at % 3 != 1));
        let ours = |x: &[Tensor]| {
            let layer = Linear::from_weights(x[1].clone(), x.get(2).cloned());
            layer.cross_entropy(&x[0], &on_device(&labels), Some(&on_device(&mask)))
        };
        let formula = |x: &[Tensor]| {
            let logits = candle_nn::Linear::new(x[1].clone(), x.get(2).cloned()).forward(&x[0])?;
            let scores = candle_nn::ops::log_softmax(&logits, D::Minus1)?;
            let losses = scores.gather(&labels.unsqueeze(rows.len())?, D::Minus1)?.neg()?;
            let weights = mask.to_dtype(DType::F64)?;
            (losses.squeeze(D::Minus1)? * &weights)?.sum_all()? / weights.sum_all()?
        };
        assert_equals_formula(&x, &ours, &formula);
        assert_equals_formula(&x[..2], &ours, &formula);
    }
}

#[test]
fn an_output_layer_s_chunks_add_up() -> Result<()> {
    // Two chunks on CUDA, the second a short one.
    let rows = 1030;
    let classes = 65_537;
    let x = inputs(&[&[rows, 2], &[classes, 2], &[classes]]);
    let labels = ids(&[rows], |at| at * 997 % classes as u32);
    // Rows at both ends of each chunk. Masking the others keeps the formula cheap.
    let is_kept = |row: u32| row % 128 < 3 || row % 128 == 127 || row as usize == rows - 1;
    let mask = on_device(&ids(&[rows], |row| is_kept(row).into()));
    let kept = Tensor::from_iter((0..rows as u32).filter(|&row| is_kept(row)), &Device::Cpu)?;
    let found = run(&x, DType::F32, VIEWS[0], &|x| {
        let layer = Linear::from_weights(x[1].clone(), Some(x[2].clone()));
        layer.cross_entropy(&x[0], &on_device(&labels), Some(&mask))
    })?;
    let expected = crate::run_on(&Device::Cpu, &x, DType::F64, VIEWS[0], &|x| {
        let layer = candle_nn::Linear::new(x[1].clone(), Some(x[2].clone()));
        let logits = layer.forward(&x[0].index_select(&kept, 0)?)?;
        candle_nn::loss::cross_entropy(&logits, &labels.index_select(&kept, 0)?)
    })?;
    for (found, expected) in found.iter().zip(&expected) {
        assert!(crate::relative_error(found, expected) < 1e-5);
    }
    Ok(())
}

/// The CPU leaves masked rows out before it cuts chunks, so it has two only without a mask.
#[test]
fn an_output_layer_s_unmasked_chunks_add_up_on_the_cpu() -> Result<()> {
    let rows = 515;
    let classes = 65_537;
    let x = inputs(&[&[rows, 2], &[classes, 2], &[classes]]);
    let labels = ids(&[rows], |at| at * 997 % classes as u32);
    let layer = |x: &[Tensor]| Linear::from_weights(x[1].clone(), Some(x[2].clone()));
    let on_cpu = |loss: Formula<'_>| crate::run_on(&Device::Cpu, &x, DType::F32, VIEWS[0], loss);
    let found = on_cpu(&|x| layer(x).cross_entropy(&x[0], &labels, None))?;
    let expected = on_cpu(&|x| cross_entropy(&layer(x).forward(&x[0])?, &labels, None))?;
    for (found, expected) in found.iter().zip(&expected) {
        assert!(crate::relative_error(found, expected) < 1e-5);
    }
    Ok(())
}

#[test]
fn gelu_in_bf16_keeps_its_digits_where_it_is_small() -> Result<()> {
    let x = Tensor::from_iter((0..=128).map(|step| -4.0 + f64::from(step) / 64.0), &Device::Cpu)?;
    let expected = flat(&gelu_by_tanh(&x)?);
    let x = on_device(&x.to_dtype(DType::BF16)?);
    for found in [gelu(&x)?, on_plain_path(|| gelu(&x))?] {
        for (found, expected) in flat(&found).into_iter().zip(&expected) {
            assert!((found / expected - 1.0).abs() < 1.0 / 256.0, "{found} for {expected}");
        }
    }
    Ok(())
}

#[test]
fn indices_and_masks_may_be_of_any_type_and_strided() -> Result<()> {
    let table = on_device(&numbers(&[9, 6], 0).to_dtype(DType::F32)?);
    let rotary = Rotary::new(6, 9, 100.0, &device())?;
    let losses = |dtype: DType, mask_type: DType| {
        let strided = |ids: Tensor, dtype| on_device(&ids.to_dtype(dtype)?).t();
        let indices = strided(ids(&[5, 2], |at| at * 7 % 6), dtype)?;
        let mask = strided(ids(&[5, 2], |at| at % 3), mask_type)?;
        let x = rotary
            .forward(&Embedding::from_weight(table.clone()).forward(&indices)?, Some(&indices))?;
        let x = tallow_ops::Attention::new(1).with_segments(&indices).forward(&x, &x, &x)?;
        Result::Ok(flat(&cross_entropies(&x, &indices, Some(&mask))?))
    };
    let expected = losses(DType::U32, DType::U32)?;
    let expected_plainly = on_plain_path(|| losses(DType::U32, DType::U32))?;
    assert_eq!(expected.iter().filter(|&&loss| loss == 0.0).count(), 4);
    let integers = [DType::U8, DType::I16, DType::I32, DType::I64].map(|dtype| (dtype, dtype));
    let floats = [DType::BF16, DType::F16, DType::F32, DType::F64].map(|mask| (DType::U32, mask));
    for (dtype, mask_type) in integers.into_iter().chain(floats) {
        assert_eq!(losses(dtype, mask_type)?, expected, "{dtype:?}, {mask_type:?}");
        assert_eq!(on_plain_path(|| losses(dtype, mask_type))?, expected_plainly);
    }
    Ok(())
}

#[test]
fn a_layer_norm_loses_no_variance_beside_a_large_mean() -> Result<()> {
    let x = Tensor::new(&[9999f32, 10_001.0], &device())?;
    let layer = LayerNorm::from_weights(x.ones_like()?, None, 0.0);
    assert_eq!(flat(&layer.forward(&x)?), [-1.0, 1.0]);
    assert_eq!(flat(&on_plain_path(|| layer.forward(&x))?), [-1.0, 1.0]);
    Ok(())
}

#[test]
fn a_linear_layer_equals_candle_s() {
    // As in decoding, with a weight of several tasks.
    let few_rows: [(&[usize], usize); 3] = [(&[1, 230], 101), (&[2, 64], 5), (&[2, 4, 135], 130)];
    for (shape, outputs) in SHAPES.into_iter().zip([1, 3, 65, 300]).chain(few_rows) {
        let x = inputs(&[shape, &[outputs, shape[shape.len() - 1]], &[outputs]]);
        let ours =
            |x: &[Tensor]| Linear::from_weights(x[1].clone(), x.get(2).cloned()).forward(&x[0]);
        let theirs = |x: &[Tensor]| {
            candle_nn::Linear::new(x[1].clone(), x.get(2).cloned())
                .forward(&x[0].unsqueeze(0)?)?
                .squeeze(0)
        };
        assert_equals_formula(&x, &ours, &theirs);
        assert_equals_formula(&x[..2], &ours, &theirs);
    }
}

#[test]
fn an_embedding_sums_the_gradients_of_repeated_ids() {
    for (count, width) in [(1, 1), (5, 3), (700, 33)] {
        let ids = ids(&[3, 41], |at| at * at % count as u32);
        let theirs = |x: &[Tensor]| candle_nn::Embedding::new(x[0].clone(), width).forward(&ids);
        for dtype in [DType::U32, DType::I64] {
            let ids = on_device(&ids.to_dtype(dtype).unwrap());
            let ours = |x: &[Tensor]| Embedding::from_weight(x[0].clone()).forward(&ids);
            assert_equals_formula(&inputs(&[&[count, width]]), &ours, &theirs);
        }
    }
}

#[test]
fn softmax_and_cross_entropy_equal_their_formulas_on_large_logits_too() {
    for (shape, scale) in SHAPES.into_iter().zip([1.0, 1.0, 1024.0, 4.0]) {
        let x = [(numbers(shape, 0) * scale).unwrap()];
        assert_equals_formula(&x, &|x| softmax(&x[0]), &|x| {
            candle_nn::ops::softmax(&x[0], D::Minus1)
        });

        let (&classes, rows) = shape.split_last().unwrap();
        let labels = ids(rows, |at| at * 5 % classes as u32);
        let mask = ids(rows, |at| u32::from(at % 3 != 1));
        let losses = |x: &[Tensor]| {
            let scores = candle_nn::ops::log_softmax(&x[0], D::Minus1)?;
            scores.gather(&labels.unsqueeze(rows.len())?, D::Minus1)?.squeeze(D::Minus1)?.neg()
        };
        assert_equals_formula(&x, &|x| cross_entropies(&x[0], &on_device(&labels), None), &losses);
        assert_equals_formula(&x, &|x| cross_entropy(&x[0], &on_device(&labels), None), &|x| {
            losses(x)?.mean_all()
        });
        let weights = mask.to_dtype(DType::F64).unwrap();
        let masked = |x: &[Tensor]| (losses(x)? * &weights)?.sum_all()? / weights.sum_all()?;
        let ours =
            |x: &[Tensor]| cross_entropy(&x[0], &on_device(&labels), Some(&on_device(&mask)));
        assert_equals_formula(&x, &ours, &masked);
    }
}

#[test]
fn what_is_masked_throughout_gives_zeros_and_no_nan() -> Result<()> {
    let hidden = [Tensor::full(f64::NEG_INFINITY, (2, 5), &Device::Cpu)?];
    let labels = Tensor::new(&[-100i64, 77], &device())?;
    let mask = labels.zeros_like()?;
    let both = || {
        let mut all = run(&hidden, DType::F32, VIEWS[0], &|x| softmax(&x[0]))?;
        all.extend(run(&hidden, DType::F32, VIEWS[0], &|x| {
            cross_entropy(&x[0], &labels, Some(&mask))
        })?);
        all.extend(run(&inputs(&[&[2, 5], &[3, 5], &[3]]), DType::F32, VIEWS[0], &|x| {
            let layer = Linear::from_weights(x[1].clone(), Some(x[2].clone()));
            layer.cross_entropy(&x[0], &labels, Some(&mask))
        })?);
        Result::Ok(all)
    };
    for tensor in both()?.iter().chain(&on_plain_path(both)?) {
        assert!(flat(tensor).iter().all(|&x| x == 0.0), "{tensor}");
    }
    Ok(())
}

/// `x` is (batch, length, heads × `head_width`), and the base 100.
pub fn rotated(x: &Tensor, head_width: usize, positions: &Tensor) -> Result<Tensor> {
    let (batch, length, _) = x.dims3()?;
    let half = head_width / 2;
    let frequency = |pair| 100f64.powf(-(pair as f64) / half as f64);
    let frequencies = Tensor::from_iter((0..half).map(frequency), &Device::Cpu)?;
    let angles =
        positions.to_dtype(DType::F64)?.reshape(((), length, 1, 1))?.broadcast_mul(&frequencies)?;
    let halves = x.reshape((batch, length, (), head_width))?.chunk(2, 3)?;
    let turned = |along: &Tensor, across: &Tensor| {
        along.broadcast_mul(&angles.cos()?)? + across.broadcast_mul(&angles.sin()?)?
    };
    let parts = [turned(&halves[0], &halves[1].neg()?)?, turned(&halves[1], &halves[0])?];
    Tensor::cat(&parts, 3)?.reshape(x.shape())
}

/// As [`rotated`], with number 2i turning with number 2i + 1.
pub fn rotated_in_pairs(x: &Tensor, head_width: usize, positions: &Tensor) -> Result<Tensor> {
    let width = head_width as u32;
    let half = width / 2;
    let of_halves = ids(&[x.dim(2)?], |at| at - at % width + at % half * 2 + at % width / half);
    let of_pairs = ids(&[x.dim(2)?], |at| at - at % width + at % width / 2 + at % 2 * half);
    let halves = x.contiguous()?.index_select(&of_halves, 2)?;
    rotated(&halves, head_width, positions)?.index_select(&of_pairs, 2)
}

#[test]
fn llama_3_s_scaling_slows_the_slow_pairs_and_blends_those_between() -> Result<()> {
    let scaling = Llama3Scaling {
        factor: 8.0,
        low_frequency_factor: 1.0,
        high_frequency_factor: 4.0,
        original_positions: 100,
    };
    let rotary = Rotary::llama3(6, 2, 1000.0, scaling, &device())?;
    let x = Tensor::new(&[[[1f32, 1.0, 1.0, 0.0, 0.0, 0.0]; 2]], &device())?;
    let sines = &flat(&rotary.forward(&x, None)?)[9..];
    // The frequencies 1, 0.1 and 0.01 make 15.9, 1.5915 and 0.159 turns in 100 positions. So the
    // second keeps a share of 0.5915 / 3 = 0.19718, and the rest of it is slowed.
    let expected = [1.0, 0.019_718_3 + 0.080_281_7 / 8.0, 0.01 / 8.0];
    for (sine, frequency) in sines.iter().zip(expected) {
        assert!((sine.asin() / frequency - 1.0).abs() < 1e-5, "{sine} for {frequency}");
    }
    Ok(())
}

#[test]
fn rotary_positions_equal_their_formula() {
    for (batch, length, heads, head_width) in [(1, 1, 1, 2), (3, 5, 3, 6), (2, 301, 2, 34)] {
        let x = inputs(&[&[batch, length, heads * head_width]]);
        let rotary = Rotary::new(head_width, 400, 100.0, &device()).unwrap();
        let places = ids(&[length], |at| at);
        assert_equals_formula(&x, &|x| rotary.forward(&x[0], None), &|x| {
            rotated(&x[0], head_width, &places)
        });
        let own = ids(&[batch, length], |at| at * 7 % 400);
        assert_equals_formula(&x, &|x| rotary.forward(&x[0], Some(&on_device(&own))), &|x| {
            rotated(&x[0], head_width, &own)
        });
        let interleaved = rotary.interleaved();
        assert_equals_formula(&x, &|x| interleaved.forward(&x[0], None), &|x| {
            rotated_in_pairs(&x[0], head_width, &places)
        });
    }
}

#[test]
fn layers_load_what_candle_s_layers_made() -> Result<()> {
    let weights = VarMap::new();
    let made = VarBuilder::from_varmap(&weights, DType::F32, &Device::Cpu);
    let theirs = candle_nn::seq()
        .add(candle_nn::embedding(9, 4, made.pp("a"))?)
        .add(candle_nn::layer_norm(4, 1e-5, made.pp("b"))?)
        .add(candle_nn::linear(4, 6, made.pp("c"))?)
        .add(candle_nn::rms_norm(6, 1e-5, made.pp("d"))?)
        .add(candle_nn::linear_no_bias(6, 2, made.pp("e"))?);
    let mut stored = std::collections::HashMap::new();
    for (name, var) in weights.data().lock().unwrap().iter() {
        var.set(&numbers(var.dims(), name.len() as u64).to_dtype(DType::F32)?)?;
        stored.insert(name.clone(), var.detach());
    }
    let stored = VarBuilder::from_tensors(stored, DType::F32, &Device::Cpu);
    let ours = candle_nn::seq()
        .add(Embedding::new(9, 4, stored.pp("a"))?)
        .add(LayerNorm::new(4, 1e-5, stored.pp("b"))?)
        .add(Linear::new(4, 6, stored.pp("c"))?)
        .add(RmsNorm::new(6, 1e-5, stored.pp("d"))?)
        .add(Linear::without_bias(6, 2, stored.pp("e"))?);
    let ids = ids(&[1, 9], |at| at);
    let found = ours.forward(&ids)?;
    assert!(crate::relative_error(&found, &theirs.forward(&ids)?) < 1e-5);
    assert!(!found.track_op(), "loaded weights build no graph");
    Ok(())
}
