//! How the operations join candle's backward pass.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use candle_core::{
    CpuStorage, CustomOp1, DType, Device, Layout, Module, Result, Shape, Tensor, Var, bail,
};
use tallow_ops::{Attention, Linear, RmsNorm, backward, gelu, recompute, swiglu};

use crate::layers::gelu_by_tanh;
use crate::{VIEWS, assert_equals_formula, device, flat, inputs, numbers, on_device, run};

fn block(x: &Tensor, weights: &[Tensor]) -> Result<Tensor> {
    let normal = RmsNorm::from_weight(weights[0].clone(), 1e-5).forward(x)?;
    let qkv =
        Linear::from_weights(weights[1].clone(), Some(weights[2].clone())).forward(&normal)?;
    x + Attention::new(2).causal().forward_packed(&gelu(&qkv)?)?
}

fn recomputed(x: &Tensor, weights: &[Tensor]) -> Result<Tensor> {
    let weights = weights.to_vec();
    recompute(x, move |x| block(x, &weights))
}

#[test]
fn recomputed_blocks_with_shared_weights_give_the_same_gradients() -> Result<()> {
    let x = inputs(&[&[2, 9, 8], &[8], &[24, 8], &[24]]);
    let twice = |block: fn(&Tensor, &[Tensor]) -> Result<Tensor>| {
        run(&x, DType::F64, VIEWS[0], &|x| block(&block(&x[0], &x[1..])?, &x[1..]))
    };
    let nested = |x: &Tensor, weights: &[Tensor]| {
        let weights = weights.to_vec();
        recompute(x, move |x| recomputed(x, &weights))
    };
    for found in [twice(recomputed)?, twice(nested)?] {
        for (found, expected) in found.iter().zip(twice(block)?) {
            assert!(crate::relative_error(found, &expected) < 1e-12);
        }
    }
    Ok(())
}

#[test]
fn a_recomputed_block_keeps_only_its_input_and_weights() -> Result<()> {
    let x = Var::ones(3, DType::F32, &device())?;
    let weight = Var::ones(5, DType::F32, &device())?.into_inner();
    let block = move |x: &Tensor| x.unsqueeze(1)?.broadcast_mul(&weight)?.sum(1);
    let largest = |y: Tensor| y.sorted_nodes().iter().map(|node| node.elem_count()).max();
    assert_eq!(largest(block(&x)?), Some(3 * 5));
    assert_eq!(largest(recompute(&x, block)?), Some(5));
    Ok(())
}

#[test]
fn a_block_that_changes_or_cuts_the_gradient_is_an_error() -> Result<()> {
    let x = Var::ones((1, 3), DType::F32, &Device::Cpu)?;
    let runs = AtomicU32::new(0);
    let changing = recompute(&x, move |x| x + f64::from(runs.fetch_add(1, Ordering::Relaxed)))?;
    assert!(changing.backward().unwrap_err().to_string().contains("another result"));
    let cut = recompute(&x, candle_nn::ops::softmax_last_dim)?;
    assert!(cut.backward().unwrap_err().to_string().contains("cut it"));
    Ok(())
}

#[test]
fn one_tensor_in_two_places_gets_both_gradients() {
    let x = inputs(&[&[3, 3]]);
    assert_equals_formula(&x, &|x| swiglu(&x[0], &x[0]), &|x| x[0].silu()? * &x[0]);
    let ours = |x: &[Tensor]| Linear::from_weights(x[0].clone(), None).forward(&x[0]);
    assert_equals_formula(&x, &ours, &|x| x[0].matmul(&x[0].t()?));
}

#[test]
fn any_inputs_may_be_constant_and_a_graph_goes_backward_twice() -> Result<()> {
    let x = inputs(&[&[5, 4], &[3, 4], &[3]]);
    let layer =
        |x: &[Tensor]| Linear::from_weights(x[1].clone(), Some(x[2].clone())).forward(&x[0]);
    let expected = run(&x, DType::F32, VIEWS[0], &layer)?;
    for chosen in 1..8 {
        let is_variable = |place: usize| chosen >> place & 1 == 1;
        let input = |place: usize| {
            let variable = Var::from_tensor(&on_device(&x[place].to_dtype(DType::F32)?))?;
            Ok(if is_variable(place) { variable.into_inner() } else { variable.detach() })
        };
        let x = (0..3).map(input).collect::<Result<Vec<_>>>()?;
        let loss = (layer(&x)? * on_device(&numbers(&[5, 3], 99).to_dtype(DType::F32)?))?;
        for gradients in [loss.backward()?, loss.backward()?] {
            for (place, input) in x.iter().enumerate() {
                let expected = is_variable(place).then(|| flat(&expected[place + 1]));
                assert_eq!(gradients.get(input).map(flat), expected, "{chosen:b}");
            }
        }
    }
    Ok(())
}

#[test]
fn an_empty_batch_gives_empty_results_and_zero_gradients() -> Result<()> {
    let x = Tensor::zeros((0, 9, 8), DType::F32, &device())?;
    let weight = Var::ones((24, 8), DType::F32, &device())?;
    let qkv = Linear::from_weights(weight.as_tensor().clone(), None).forward(&x)?;
    let attended = Attention::new(2).causal().forward_packed(&gelu(&qkv)?)?;
    assert_eq!(attended.dims(), [0, 9, 8]);
    let labels = Tensor::zeros((0, 9), DType::I32, &device())?;
    let loss = Linear::from_weights(weight.as_tensor().clone(), None)
        .cross_entropy(&attended, &labels, None)?;
    assert_eq!(flat(&loss), [0.0]);
    assert_eq!(loss.backward()?.get(&weight).map(flat), Some(vec![0.0; 24 * 8]));
    if device().is_cpu() {
        // On a GPU, candle itself cannot make the ones that an empty root starts from.
        assert_eq!(attended.backward()?.get(&weight).map(flat), Some(vec![0.0; 24 * 8]));
    }
    Ok(())
}

#[test]
fn a_result_that_ours_and_candle_s_and_a_recomputed_block_all_use_gets_every_gradient() {
    let ours = |x: &[Tensor]| {
        let shared = gelu(&x[0])?;
        let captured = shared.clone();
        let again = recompute(&shared, move |x| swiglu(x, &captured))?;
        (swiglu(&shared, &shared)? + shared.sqr()?)? + again
    };
    let formula = |x: &[Tensor]| {
        let shared = gelu_by_tanh(&x[0])?;
        ((shared.silu()? * &shared)? * 2.0)? + shared.sqr()?
    };
    assert_equals_formula(&inputs(&[&[3, 5]]), &ours, &formula);
}

#[test]
fn operations_on_the_plain_path_and_off_it_hand_each_other_gradients() {
    let ours = |x: &[Tensor]| {
        let layer = Linear::from_weights(x[1].clone(), None);
        let activated = gelu(&x[0])?;
        let plain = tallow_ops::on_plain_path(|| layer.forward(&activated))?;
        tallow_ops::on_plain_path(|| layer.forward(&gelu(&plain)?))? + layer.forward(&plain)?
    };
    let formula = |x: &[Tensor]| {
        let first = gelu_by_tanh(&x[0])?.matmul(&x[1].t()?)?;
        (gelu_by_tanh(&first)? + first)?.matmul(&x[1].t()?)
    };
    assert_equals_formula(&inputs(&[&[3, 4], &[4, 4]]), &ours, &formula);
}

#[test]
fn a_pass_that_failed_leaves_nothing_to_the_next() -> Result<()> {
    let x = Var::new(&[1f32, 2.0], &device())?;
    let shared = gelu(&x)?;
    let expected = flat(gelu(&shared)?.backward()?.get(&x).unwrap());
    let cut = || recompute(&shared, candle_nn::ops::softmax_last_dim);
    for failing in [(cut()? + gelu(&shared)?)?, (gelu(&shared)? + cut()?)?] {
        let error = failing.backward().unwrap_err().to_string();
        assert!(error.contains("no gradient reaches the block's input"), "{error}");
        assert_eq!(flat(gelu(&shared)?.backward()?.get(&x).unwrap()), expected);
    }
    Ok(())
}

#[test]
fn dropping_the_last_result_frees_the_graph() -> Result<()> {
    let alive = Arc::new(());
    let held = Arc::clone(&alive);
    let block = move |x: &Tensor| x * Arc::strong_count(&held).min(1) as f64;
    let result =
        gelu(&gelu(&recompute(Var::ones(2, DType::F32, &device())?.as_tensor(), block)?)?)?;
    result.backward()?;
    assert_eq!(Arc::strong_count(&alive), 2);
    drop(result);
    assert_eq!(Arc::strong_count(&alive), 1);
    Ok(())
}

#[test]
fn a_block_may_sum_a_transposed_input() -> Result<()> {
    let x = Var::from_tensor(&(numbers(&[300, 7], 0) / 3.0)?.to_dtype(DType::F32)?)?;
    let gradients = recompute(&x.t()?, |x| x.sum(1))?.backward()?;
    assert_eq!(gradients.get(&x).map(flat), Some(vec![1.0; 2100]));
    Ok(())
}

/// Passes its input on, and fails in the backward pass.
struct Failing;

impl CustomOp1 for Failing {
    fn name(&self) -> &'static str {
        "failing"
    }

    fn cpu_fwd(&self, storage: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        Ok((storage.clone(), layout.shape().clone()))
    }

    fn bwd(&self, _: &Tensor, _: &Tensor, _: &Tensor) -> Result<Option<Tensor>> {
        bail!("out of memory")
    }
}

#[test]
fn a_pass_that_failed_in_another_s_operation_leaves_nothing_to_the_next() -> Result<()> {
    let x = Var::new(&[1f32, 2.0], &Device::Cpu)?;
    let shared = gelu(&x)?;
    let expected = flat(gelu(&shared)?.backward()?.get(&x).unwrap());
    let failing = || shared.apply_op1(Failing);
    for loss in [(failing()? + gelu(&shared)?)?, (gelu(&shared)? + failing()?)?] {
        let error = loss.backward().unwrap_err().to_string();
        assert!(error.contains("out of memory"), "{error}");
        assert_eq!(flat(gelu(&shared)?.backward()?.get(&x).unwrap()), expected);
    }
    Ok(())
}

#[test]
fn our_own_pass_gives_candle_s_gradients_and_must_be_the_last() -> Result<()> {
    let variable = |x: &Tensor| Var::from_tensor(&on_device(&x.to_dtype(DType::F32)?));
    let x = inputs(&[&[2, 9, 8], &[8], &[24, 8], &[24]]);
    let x: Vec<_> = x.iter().map(|x| Ok(variable(x)?.into_inner())).collect::<Result<_>>()?;
    // The weights are used by our operations, by candle's, and within a recomputation.
    let shared = block(&x[0], &x[1..])?;
    let captured = shared.clone();
    let again = recompute(&recomputed(&shared, &x[1..])?, move |x| swiglu(x, &captured))?;
    let loss = gelu(&again.broadcast_mul(&x[1])?)?.sum_all()?;

    let expected = loss.backward()?;
    let found = backward(&loss)?;
    for input in &x {
        let error = crate::relative_error(found.get(input).unwrap(), expected.get(input).unwrap());
        assert!(error < 1e-6, "{error}");
    }
    assert!(backward(&loss).unwrap_err().to_string().contains("has freed what this pass needs"));
    Ok(())
}

#[test]
fn a_result_that_is_its_input_s_numbers_leaves_the_input_whole() -> Result<()> {
    let x = Var::new(&[1f32, 2.0], &device())?;
    let same = recompute(&x, |x| Ok(x.clone()))?;
    assert_eq!([flat(&same), flat(&x)], [[1.0, 2.0]; 2]);
    Ok(())
}
