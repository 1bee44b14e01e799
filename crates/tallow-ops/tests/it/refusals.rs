use candle_core::{DType, Device, Module, Result, Tensor, Var};
use candle_nn::ParamsAdamW;
use tallow_ops::{
    AdamWParameter, Attention, Embedding, KeyCache, LayerNorm, Linear, Llama3Scaling, Noise,
    Rotary, adamw_step, cross_entropy, gelu, softmax, swiglu,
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
    assert_refused(Noise::new(0).normal(3, DType::U32, &Device::Cpu), "noise: takes f32");
    for probability in [-0.1, 1.5, f64::NAN] {
        assert_refused(Noise::new(0).dropout(&x, probability), "must be from 0 to 1");
    }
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
    assert_refused(refusal(Attention::new(1).with_window(2)), "needs `causal()`");
    assert_refused(refusal(Attention::new(1).causal().with_window(0)), "a window of 0 tokens");
}

#[test]
fn a_cache_refuses_other_tokens_than_its_own_and_stays_as_it_was() -> Result<()> {
    let attention = Attention::new(2).causal().with_rotary(Rotary::new(6, 4, 100.0, &Device::Cpu)?);
    let mut cache = KeyCache::default();
    let mut attend = |attention: &Attention, queries: &[usize], keys: &[usize]| {
        attention.forward_cached(&floats(queries), &floats(keys), &floats(keys), &mut cache)
    };
    attend(&attention, &[2, 3, 12], &[2, 3, 12])?;
    assert_refused(attend(&attention, &[2, 1, 12], &[2, 2, 12]), "1 queries and 2 keys");
    assert_refused(attend(&attention, &[2, 2, 12], &[2, 2, 12]), "made for 4 positions");
    assert_refused(attend(&attention, &[1, 1, 12], &[1, 1, 12]), "are (2, 12, F32), and these");
    let with_segments = attention.clone().with_segments(&ids(&[2, 1], |_| 0));
    assert_refused(attend(&with_segments, &[2, 1, 12], &[2, 1, 12]), "segment ids in every call");
    attend(&attention, &[2, 1, 12], &[2, 1, 12])?;
    assert_eq!(cache.len(), 4);
    Ok(())
}

#[test]
fn a_gradient_through_a_cache_is_refused_and_not_cut() -> Result<()> {
    let x = Var::from_tensor(&floats(&[1, 2, 4]))?;
    let attended = Attention::new(1).forward_cached(&x, &x, &x, &mut KeyCache::default())?;
    assert_refused(attended.backward(), "`forward_cached` has no backward pass");
    Ok(())
}

#[test]
fn llama_3_s_scaling_with_no_range_to_blend_over_is_refused() {
    let scaling = Llama3Scaling {
        factor: 8.0,
        low_frequency_factor: 4.0,
        high_frequency_factor: 4.0,
        original_positions: 100,
    };
    assert_refused(Rotary::llama3(6, 2, 1e4, scaling, &Device::Cpu), "above the low one");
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
