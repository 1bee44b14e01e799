use std::collections::HashSet;
use std::f64::consts::TAU;

use candle_core::{DType, Device, Result, Tensor};
use tallow_ops::{Noise, gelu, on_plain_path, recompute};

use crate::{VIEWS, assert_equals_formula, device, flat, inputs, numbers, run};

const TYPES: [DType; 4] = [DType::F32, DType::BF16, DType::F16, DType::F64];

/// Philox4x32-10 with a key and a counter of zeros, from the test vectors of Random123.
const PUBLISHED_WORDS: [u32; 4] = [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8];

fn uniform(noise: Noise, count: usize) -> Vec<f64> {
    flat(&noise.uniform(count, DType::F32, &device()).unwrap())
}

#[test]
fn seed_0_draws_from_philox_s_published_words() -> Result<()> {
    let noise = Noise::new(0);
    for (dtype, bits) in TYPES.into_iter().zip([24, 8, 11, 24]) {
        let expected = PUBLISHED_WORDS.map(|word| f64::from(word >> (32 - bits)) / 2f64.powi(bits));
        assert_eq!(flat(&noise.uniform(4, dtype, &device())?), expected);
    }

    // These are 0.399, 0.881, 0.736 and 0.605.
    let [a, b, c, d] = PUBLISHED_WORDS.map(|word| f64::from(word) / 2f64.powi(32));
    let ones = Tensor::ones(4, DType::F32, &device())?;
    assert_eq!(flat(&noise.dropout(&ones, 0.5)?), [0.0, 2.0, 2.0, 2.0]);
    assert_eq!(flat(&noise.dropout(&ones, 0.75)?), [0.0, 4.0, 0.0, 0.0]);
    assert_eq!(flat(&noise.dropout(&ones, 0.0)?), [1.0; 4]);
    assert_eq!(flat(&noise.dropout(&ones, 1.0)?), [0.0; 4]);

    let box_muller = |distance: f64, turns: f64| {
        [(TAU * turns).cos(), (TAU * turns).sin()].map(|x| x * (-2.0 * distance.ln()).sqrt())
    };
    let expected = [box_muller(a, b), box_muller(c, d)].concat();
    for (found, expected) in flat(&noise.normal(4, DType::F32, &device())?).iter().zip(expected) {
        assert!((found - expected).abs() < 1e-6, "{found} for {expected}");
    }
    Ok(())
}

/// The expected words are from PyTorch's Philox, `at::Philox4_32`, keyed as `lib.rs` says.
#[test]
fn a_name_a_rank_and_a_step_keep_their_numbers() {
    let noise = Noise::new(7).for_rank(2).named("blocks.3.mlp").at_step((1 << 32) + 5);
    let words: [u32; 2] = [0x7dbb_76db, 0x6b43_8856];
    assert_eq!(uniform(noise, 6)[4..], words.map(|word| f64::from(word >> 8) / 2f64.powi(24)));
}

#[test]
fn every_device_and_path_draws_the_same_bits() -> Result<()> {
    let noise = Noise::new(u64::MAX).named("x0").at_step(u64::MAX / 3);
    // Two tasks on the CPU, and an end within a block.
    let shape = [3, 5503];
    for dtype in TYPES {
        let drawn = |device: &Device| {
            let x = numbers(&shape, 0).to_dtype(dtype)?.to_device(device)?;
            let all = [
                noise.normal(&shape, dtype, device)?,
                noise.uniform(&shape, dtype, device)?,
                noise.dropout(&x, 0.1)?,
            ];
            assert!(all.iter().all(|tensor| tensor.dims() == shape && tensor.dtype() == dtype));
            Result::Ok(Vec::from_iter(all.iter().flat_map(flat).map(f64::to_bits)))
        };
        let expected = on_plain_path(|| drawn(&Device::Cpu))?;
        assert!(drawn(&device())? == expected, "{dtype:?}");
        assert!(on_plain_path(|| drawn(&device()))? == expected, "{dtype:?}");
    }
    assert_eq!(noise.normal((2, 0), DType::F32, &device())?.dims(), [2, 0]);
    Ok(())
}

#[test]
fn each_seed_step_rank_and_name_draws_other_numbers() {
    let noise = Noise::new(1);
    let mut all = vec![noise, Noise::new(2), noise.at_step(1), noise.at_step(1 << 32)];
    all.extend([noise.for_rank(0), noise.for_rank(1), noise.named("a").named("b")]);
    all.extend(["", "a", "a\0", "ab", "blocks.10", "blocks.11"].map(|name| noise.named(name)));
    let drawn = all.iter().flat_map(|&noise| uniform(noise, 8));
    assert_eq!(HashSet::<u64>::from_iter(drawn.map(f64::to_bits)).len(), 8 * all.len());
    assert_eq!(noise.named("a").at_step(3), noise.at_step(3).named("a"));
}

#[test]
fn normal_numbers_fall_where_the_normal_distribution_has_them() -> Result<()> {
    const COUNT: usize = 100_000;
    let drawn = flat(&Noise::new(3).normal(COUNT, DType::F32, &device())?);
    for (bound, expected) in [(-3.0, 0.00135), (-1.0, 0.15866), (0.0, 0.5), (2.0, 0.97725)] {
        let share = drawn.iter().filter(|&&x| x < bound).count() as f64 / COUNT as f64;
        let deviation = f64::sqrt(expected * (1.0 - expected) / COUNT as f64);
        assert!((share - expected).abs() < 4.0 * deviation, "{share} are below {bound}");
    }
    Ok(())
}

#[test]
fn dropout_and_its_gradient_keep_what_a_uniform_draw_keeps() -> Result<()> {
    let noise = Noise::new(5).named("dropout");
    let shape = [3, 7, 67];
    let is_kept = noise.uniform(&shape, DType::F64, &Device::Cpu)?.ge(0.25)?;
    let factors = (is_kept.to_dtype(DType::F64)? / 0.75)?;
    assert_equals_formula(&inputs(&[&shape]), &|x| noise.dropout(&x[0], 0.25), &|x| {
        &x[0] * &factors
    });
    Ok(())
}

#[test]
fn a_recomputed_block_drops_the_same_numbers_again() -> Result<()> {
    let noise = Noise::new(5).at_step(9);
    let block = move |x: &Tensor| gelu(&noise.dropout(x, 0.5)?);
    let x = inputs(&[&[4, 33]]);
    let found = run(&x, DType::F32, VIEWS[0], &|x| recompute(&x[0], block))?;
    let expected = run(&x, DType::F32, VIEWS[0], &|x| block(&x[0]))?;
    for (found, expected) in found.iter().zip(&expected) {
        assert_eq!(flat(found), flat(expected));
    }
    Ok(())
}
