use std::collections::HashMap;

use candle_core::{DType, Device, Module, Result, Tensor};
use candle_nn::{VarBuilder, VarMap};
use tallow_ops::{Linear, Lora, cross_entropy};

use crate::{assert_equals_formula, flat, ids, inputs, relative_error};

/// From `x`, `a`, `b`, the weight and perhaps a bias, with an alpha of half the rank.
fn layer(tensors: &[Tensor]) -> Result<Linear> {
    let [_, a, b, weight, ..] = tensors else { unreachable!() };
    let stored = HashMap::from([(Lora::A.into(), a.clone()), (Lora::B.into(), b.clone())]);
    let builder = VarBuilder::from_tensors(stored, weight.dtype(), weight.device());
    let rank = a.dim(0)?;
    let lora = Lora::new(rank).with_alpha(rank as f64 / 2.0);
    Linear::from_weights(weight.clone(), tensors.get(4).cloned()).with_lora(lora, builder)
}

fn formula(tensors: &[Tensor]) -> Result<Tensor> {
    let weight = (&tensors[3] + (tensors[2].matmul(&tensors[1])? * 0.5)?)?;
    let output = tensors[0].broadcast_matmul(&weight.t()?)?;
    match tensors.get(4) {
        Some(bias) => output.broadcast_add(bias),
        None => Ok(output),
    }
}

#[test]
fn a_layer_with_lora_equals_its_formula() {
    for (rows, rank) in [(1, 1), (37, 8)] {
        let all = inputs(&[&[2, rows, 24], &[rank, 24], &[40, rank], &[40, 24], &[40]]);
        for tensors in [&all[..4], &all[..]] {
            assert_equals_formula(tensors, &|x| layer(x)?.forward(&x[0]), &formula);
        }
    }
}

#[test]
fn the_matrices_get_their_gradients_where_the_input_and_the_weight_are_constants() {
    let all = inputs(&[&[5, 24], &[4, 24], &[40, 4], &[40, 24]]);
    let with_constants = |trained: &[Tensor]| -> Result<Vec<Tensor>> {
        let like =
            |tensor: &Tensor| tensor.to_dtype(trained[0].dtype())?.to_device(trained[0].device());
        Ok(vec![like(&all[0])?, trained[0].clone(), trained[1].clone(), like(&all[3])?])
    };
    let ours = |trained: &[Tensor]| {
        let tensors = with_constants(trained)?;
        layer(&tensors)?.forward(&tensors[0])
    };
    assert_equals_formula(&all[1..3], &ours, &|trained| formula(&with_constants(trained)?));
}

#[test]
fn the_merged_layer_and_the_fused_loss_have_the_adapter_in_them() -> Result<()> {
    let tensors = inputs(&[&[5, 24], &[4, 24], &[40, 4], &[40, 24], &[40]]);
    let expected = formula(&tensors)?;
    let merged = layer(&tensors)?.merged()?;
    assert!(relative_error(&merged.forward(&tensors[0])?, &expected) < 1e-12);

    let labels = ids(&[5], |row| row * 7);
    let loss = layer(&tensors)?.cross_entropy(&tensors[0], &labels, None)?;
    assert!(relative_error(&loss, &cross_entropy(&expected, &labels, None)?) < 1e-12);
    Ok(())
}

#[test]
fn a_new_adapter_changes_nothing_and_has_peft_s_names() -> Result<()> {
    let weights = VarMap::new();
    let builder = VarBuilder::from_varmap(&weights, DType::F64, &Device::Cpu).pp("up");
    let plain = Linear::new(16, 3, builder.clone())?;
    let adapted = plain.clone().with_lora(Lora::new(2), builder.clone())?;
    let x = &inputs(&[&[5, 16]])[0];
    assert_eq!(flat(&adapted.forward(x)?), flat(&plain.forward(x)?));
    let a = flat(&weights.data().lock().unwrap()["up.lora_A.weight"]);
    assert!(a.iter().all(|value| *value != 0.0 && value.abs() <= 0.25));

    let refusal =
        |layer: Linear, rank| layer.with_lora(Lora::new(rank), builder.clone()).unwrap_err();
    assert!(refusal(plain, 0).to_string().contains("needs a rank and an alpha above 0"));
    assert!(refusal(adapted, 2).to_string().contains("up has an adapter already"));
    Ok(())
}
