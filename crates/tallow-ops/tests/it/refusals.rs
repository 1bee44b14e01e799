use candle_core::{DType, Device, Module, Result, Tensor, Var};
use candle_nn::ParamsAdamW;
use tallow_ops::{
    AdamWParameter, Attention, Embedding, LayerNorm, Linear, Rotary, adamw_step, cross_entropy,
    gelu, softmax, swiglu,
};

use crate::{ids, numbers};

fn floats(shape: &[usize]) -> Tensor {
    numbers(shape, 0).to_dtype(DType::F32).unwrap()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, cause: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn wrong_shapes_and_types_are_named() {
    let x = floats(&[2, 3, 12]);
    assert_refused(gelu(&ids(&[2], |at| at)), "gelu: takes f32, bf16, f16 or f64, not u32");
    assert_refused(swiglu(&x, &numbers(x.dims(), 0)), "its tensors are f32 and f64");
    assert_refused(swiglu(&x, &floats(&[12])), "shapes [2, 3, 12] and [12] differ");
    assert_refused(softmax(&floats(&[2, 0])), "has nothing in it");
    assert_refused(Linear::from_weights(floats(&[12, 5]), None).forward(&x), "weight of [12, 5]");
    assert_refused(LayerNorm::from_weights(floats(&[3]), None, 0.0).forward(&x), "bias of [3]");
    assert_refused(cross_entropy(&x, &ids(&[6], |_| 0), None), "labels or a mask of [6]");
    assert_refused(cross_entropy(&x, &floats(&[2, 3]), None), "labels must be integers");
}

#[test]
fn an_index_out_of_range_is_named_with_its_place() {
    let indices = ids(&[1, 3], |at| at * 4);
    let cause = "from 0 to below 6, but number 2 is 8";
    assert_refused(Embedding::from_weight(floats(&[6, 2])).forward(&indices), cause);
    assert_refused(cross_entropy(&floats(&[1, 3, 6]), &indices, None), cause);
    let rotary = Rotary::new(2, 6, 100.0, &Device::Cpu).unwrap();
    assert_refused(rotary.forward(&floats(&[1, 3, 2]), Some(&indices)), cause);
}

#[test]
fn attention_says_what_does_not_fit() {
    let x = floats(&[2, 3, 12]);
    let refusal = |attention: Attention| attention.forward(&x, &x, &x);
    assert_refused(refusal(Attention::new(0)), "0 heads cannot be grouped");
    assert_refused(refusal(Attention::new(4).with_kv_heads(0)), "over 0 key heads");
    assert_refused(refusal(Attention::new(5)), "12 cannot be cut into 5 heads");
    assert_refused(refusal(Attention::new(4).with_kv_heads(2)), "must be (2, length, 6)");
    assert_refused(
        refusal(Attention::new(4).with_segments(&ids(&[3], |_| 0))),
        "shape [2, 3], not [3]",
    );
    let short = Rotary::new(6, 2, 100.0, &Device::Cpu).unwrap();
    assert_refused(refusal(Attention::new(2).with_rotary(short)), "made for 2 positions");
    assert_refused(Attention::new(1).forward_packed(&floats(&[2, 0, 3])), "0 queries");
}

#[test]
fn a_step_on_shared_or_narrow_tensors_is_refused() {
    let step = |[weight, first, second]: [&Var; 3]| {
        let gradient = &floats(&[2]);
        let parameter = AdamWParameter {
            weight,
            master: None,
            moments: [first, second],
            gradient,
            is_decayed: true,
        };
        adamw_step(&[parameter], None, &ParamsAdamW::default(), 1)
    };
    let [a, b, half] = [DType::F32, DType::F32, DType::BF16]
        .map(|dtype| Var::zeros(2, dtype, &Device::Cpu).unwrap());
    assert_refused(step([&a, &b, &b]), "four tensors of one shape");
    assert_refused(step([&half, &a, &b]), "all f32 or all f64");
}
