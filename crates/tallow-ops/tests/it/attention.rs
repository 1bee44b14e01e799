use candle_core::{D, DType, Device, Result, Tensor};
use tallow_ops::{Attention, KeyCache, Rotary, on_plain_path};

use crate::layers::{rotated, rotated_in_pairs};
use crate::{assert_equals_formula, device, flat, ids, inputs, on_device, relative_error};

const BATCH: usize = 2;

/// A segment's id, from a token's place in the batch.
type IdAt = fn(u32) -> u32;

#[derive(Clone, Copy)]
struct Case {
    heads: usize,
    kv_heads: usize,
    head_width: usize,
    queries: usize,
    keys: usize,
    is_causal: bool,
    window: Option<usize>,
    is_rotated: bool,
    is_interleaved: bool,
    /// Of the queries, and of the keys.
    segments: Option<[IdAt; 2]>,
    scale: Option<f64>,
}

const SMALL: Case = Case {
    heads: 2,
    kv_heads: 2,
    head_width: 6,
    queries: 7,
    keys: 7,
    is_causal: false,
    window: None,
    is_rotated: false,
    is_interleaved: false,
    segments: None,
    scale: None,
};

impl Case {
    fn ids(&self) -> Option<[Tensor; 2]> {
        let [of_queries, of_keys] = self.segments?;
        Some([ids(&[BATCH, self.queries], of_queries), ids(&[BATCH, self.keys], of_keys)])
    }

    fn ours(&self) -> Attention {
        let mut attention = Attention::new(self.heads).with_kv_heads(self.kv_heads);
        if self.is_causal {
            attention = attention.causal();
        }
        if let Some(tokens) = self.window {
            attention = attention.with_window(tokens);
        }
        if self.is_rotated {
            let rotary = Rotary::new(self.head_width, 300, 100.0, &device()).unwrap();
            let rotary = if self.is_interleaved { rotary.interleaved() } else { rotary };
            attention = attention.with_rotary(rotary);
        }
        if let Some([of_queries, of_keys]) = self.ids() {
            attention =
                attention.with_cross_segments(&on_device(&of_queries), &on_device(&of_keys));
        }
        self.scale.into_iter().fold(attention, Attention::with_scale)
    }

    /// (batch, 1, queries, keys): 1 where a query sees a key.
    fn seen(&self) -> Result<Tensor> {
        let Self { queries, keys, .. } = *self;
        let ids = self.ids().map(|both| both.each_ref().map(flat));
        let is_seen = |place: usize| {
            let row = place / keys / queries;
            let query = place / keys % queries;
            let key = place % keys;
            let is_later = key + queries > query + keys;
            let is_too_old =
                !is_later && self.window.is_some_and(|most| query + keys - queries - key >= most);
            let is_other =
                ids.as_ref().is_some_and(|[a, b]| a[row * queries + query] != b[row * keys + key]);
            f64::from(!(is_other || is_too_old || self.is_causal && is_later))
        };
        Tensor::from_iter((0..BATCH * queries * keys).map(is_seen), &Device::Cpu)?
            .reshape((BATCH, 1, queries, keys))
    }

    /// (batch, query heads, length, head width).
    fn by_head(&self, x: &Tensor, is_rotated: bool) -> Result<Tensor> {
        let length = x.dim(1)?;
        let first = (self.queries.max(self.keys) - length) as u32;
        let positions = ids(&[length], |at| first + at);
        let turned = if self.is_interleaved { rotated_in_pairs } else { rotated };
        let x = if is_rotated { turned(x, self.head_width, &positions)? } else { x.clone() };
        let x = x.reshape((BATCH, length, (), self.head_width))?;
        let group = (self.heads / x.dim(2)?) as u32;
        x.index_select(&ids(&[self.heads], |head| head / group), 2)?.transpose(1, 2)?.contiguous()
    }

    fn dense(&self, x: &[Tensor]) -> Result<Tensor> {
        let scale = self.scale.unwrap_or((self.head_width as f64).powf(-0.5));
        let keys = self.by_head(&x[1], self.is_rotated)?;
        let scores = (self.by_head(&x[0], self.is_rotated)?.matmul(&keys.t()?)? * scale)?;
        let seen = self.seen()?;
        let scores = scores.broadcast_add(&seen.affine(1e9, -1e9)?)?;
        let weights = candle_nn::ops::softmax(&scores, D::Minus1)?.broadcast_mul(&seen)?;
        weights.matmul(&self.by_head(&x[2], false)?)?.transpose(1, 2)?.flatten_from(2)
    }

    fn inputs(&self) -> Vec<Tensor> {
        let of_keys = [BATCH, self.keys, self.kv_heads * self.head_width];
        inputs(&[&[BATCH, self.queries, self.heads * self.head_width], &of_keys, &of_keys])
    }

    /// Gives the row to a cache in calls of these lengths, and joins the results.
    fn decode(&self, x: &[Tensor], lengths: &[usize]) -> Result<Tensor> {
        let mut cache = KeyCache::default();
        let mut results = Vec::new();
        for &length in lengths {
            let start = cache.len();
            let next = |whole: &Tensor| whole.narrow(1, start, length);
            let mut attention = self.ours();
            if let Some([ids, _]) = self.ids() {
                attention = attention.with_segments(&next(&on_device(&ids))?);
            }
            let [queries, keys, values] = [next(&x[0])?, next(&x[1])?, next(&x[2])?];
            results.push(attention.forward_cached(&queries, &keys, &values, &mut cache)?);
        }
        Tensor::cat(&results, 1)
    }

    #[track_caller]
    fn verify_decoding(self, lengths: &[usize]) -> Result<()> {
        let length = lengths.iter().sum();
        let case = Case { queries: length, keys: length, is_causal: true, ..self };
        let x = case.inputs();
        let expected = case.dense(&x)?;
        for (dtype, tolerance) in [(DType::F32, 1e-5), (DType::F64, 1e-6), (DType::BF16, 4e-2)] {
            let x = Vec::from_iter(x.iter().map(|x| on_device(&x.to_dtype(dtype).unwrap())));
            let decode = || case.decode(&x, lengths);
            for found in [decode()?, on_plain_path(decode)?] {
                assert_eq!((found.dims(), found.dtype()), (expected.dims(), dtype));
                let error = relative_error(&found, &expected);
                assert!(error <= tolerance, "{dtype:?}: {error:e}");
            }
        }
        Ok(())
    }

    #[track_caller]
    fn verify(self) {
        let x = self.inputs();
        let ours = self.ours();
        assert_equals_formula(&x, &|x| ours.forward(&x[0], &x[1], &x[2]), &|x| self.dense(x));
        if self.queries == self.keys {
            assert_equals_formula(&x, &|x| ours.forward_packed(&Tensor::cat(x, 2)?), &|x| {
                self.dense(x)
            });
        }
    }
}

#[test]
fn equals_the_dense_formula_across_the_borders_of_blocks() {
    for (length, head_width) in [(1, 2), (47, 70), (49, 16), (97, 6), (259, 2)] {
        for is_causal in [false, true] {
            Case {
                queries: length,
                keys: length,
                head_width,
                is_causal,
                is_rotated: is_causal,
                ..SMALL
            }
            .verify();
        }
    }
}

#[test]
fn grouped_heads_share_keys_and_values() {
    for (heads, kv_heads) in [(1, 1), (3, 1), (6, 2)] {
        Case { heads, kv_heads, head_width: 5, is_causal: true, scale: Some(0.3), ..SMALL }
            .verify();
    }
}

#[test]
fn the_last_query_is_at_the_last_key() {
    for (queries, keys) in [(1, 70), (50, 131), (131, 50), (270, 3)] {
        Case { queries, keys, ..SMALL }.verify();
        Case { queries, keys, is_causal: true, is_rotated: true, ..SMALL }.verify();
    }
}

#[test]
fn a_token_sees_its_own_segment_whether_or_not_that_is_in_one_piece() {
    let patterns: [IdAt; 3] = [|at| at / 83, |at| at % 3, |at| at / 60 % 2];
    for (pattern, is_causal) in patterns.into_iter().zip([true, true, false]) {
        Case { queries: 200, keys: 200, is_causal, segments: Some([pattern; 2]), ..SMALL }.verify();
    }
}

#[test]
fn a_query_that_sees_no_key_gives_zeros() {
    Case { queries: 101, keys: 9, segments: Some([|at| at / 50, |at| at / 4]), ..SMALL }.verify();
    Case { segments: Some([|_| 0, |_| 1]), ..SMALL }.verify();
}

#[test]
fn a_query_sees_only_the_last_keys_of_its_window() {
    let causal = Case { is_causal: true, ..SMALL };
    for window in [1, 2, 6, 7, usize::MAX].map(Some) {
        Case { window, ..causal }.verify();
    }
    for (queries, keys) in [(290, 290), (1, 170), (50, 231), (131, 50)] {
        Case { queries, keys, window: Some(37), ..causal }.verify();
    }
    let segments: Option<[IdAt; 2]> = Some([|at| at / 60 % 2; 2]);
    Case { queries: 200, keys: 200, window: Some(70), segments, ..causal }.verify();
}

#[test]
fn interleaved_pairs_turn_within_attention() {
    Case { is_rotated: true, is_interleaved: true, ..SMALL }.verify();
}

#[test]
fn decoding_with_a_cache_equals_one_pass_over_the_row() -> Result<()> {
    // The cache grows twice: for one token, and for many.
    let lengths = [62, 1, 1, 1, 3, 70, 1];
    for head_width in [6, 64] {
        let base = Case { heads: 4, head_width, is_rotated: true, ..SMALL };
        base.verify_decoding(&lengths)?;
        let segments: Option<[IdAt; 2]> = Some([|at| at / 50 % 2; 2]);
        Case { window: Some(21), is_interleaved: true, segments, ..base }
            .verify_decoding(&lengths)?;
    }
    Case { heads: 5, kv_heads: 1, head_width: 70, scale: Some(0.1), ..SMALL }
        .verify_decoding(&[1, 1, 4, 5])
}

#[test]
fn huge_scores_pick_one_value() -> Result<()> {
    let keys = Tensor::new(&[[[1e4f32], [-1e4], [3e4]]], &device())?;
    let values = Tensor::arange(1f32, 4.0, &device())?.reshape((1, 3, 1))?;
    let attend = || Attention::new(1).forward(&keys, &keys, &values)?.to_dtype(DType::F64);
    assert_eq!(flat(&attend()?), [3.0, 2.0, 3.0]);
    assert_eq!(flat(&on_plain_path(attend)?), [3.0, 2.0, 3.0]);
    Ok(())
}

/// The head widths that CUDA has kernels for, at lengths that end within a tile.
#[test]
fn heads_for_tensor_cores_equal_the_formula_with_every_setting() {
    let runs: Option<[IdAt; 2]> = Some([|at| at / 53 * 7919 % 101; 2]);
    for head_width in [32, 64, 128] {
        let base = Case { head_width, heads: 1, kv_heads: 1, queries: 131, keys: 131, ..SMALL };
        Case { is_causal: true, is_rotated: true, segments: runs, ..base }.verify();
        Case { heads: 4, kv_heads: 2, queries: 17, keys: 17, scale: Some(-0.1), ..base }.verify();
        Case { queries: 3, is_causal: true, is_rotated: true, ..base }.verify();
        Case { keys: 35, is_causal: true, ..base }.verify();
        let windowed = Case { is_causal: true, window: Some(100), ..base };
        Case { keys: 200, is_rotated: true, is_interleaved: true, ..windowed }.verify();
        Case { keys: 35, window: Some(9), ..windowed }.verify();
        Case { queries: 70, keys: 9, segments: Some([|at| at / 30, |at| at % 3]), ..base }.verify();
    }
}

#[test]
fn the_filled_part_of_a_cache_of_keys_serves_as_it_lies() {
    let case =
        Case { head_width: 32, queries: 2, keys: 67, is_causal: true, is_rotated: true, ..SMALL };
    let x = inputs(&[&[BATCH, 2, 64], &[BATCH, 90, 64], &[BATCH, 90, 64]]);
    let filled =
        |x: &[Tensor]| Result::Ok([x[0].clone(), x[1].narrow(1, 0, 67)?, x[2].narrow(1, 0, 67)?]);
    let ours = |x: &[Tensor]| {
        let [queries, keys, values] = filled(x)?;
        case.ours().forward(&queries, &keys, &values)
    };
    assert_equals_formula(&x, &ours, &|x| case.dense(&filled(x)?));
}

#[test]
fn scores_are_not_rounded_to_half_precision_before_the_softmax() -> Result<()> {
    // The scores are 256 and 257, which bf16 cannot tell apart.
    let expected = 1.0 / (1.0 + (-1f64).exp());
    for head_width in [2, 32] {
        let tokens = |numbers: &[[f32; 2]]| {
            let tokens =
                Tensor::from_slice(numbers.as_flattened(), (1, numbers.len(), 2), &Device::Cpu)?;
            Result::Ok(on_device(
                &tokens.pad_with_zeros(2, 0, head_width - 2)?.to_dtype(DType::BF16)?,
            ))
        };
        let queries = tokens(&[[16.0, 1.0]])?;
        let keys = tokens(&[[16.0, 0.0], [16.0, 1.0]])?;
        let values = tokens(&[[0.0, 0.0], [1.0, 0.0]])?;
        let attend = || Attention::new(1).with_scale(1.0).forward(&queries, &keys, &values);
        for found in [attend()?, on_plain_path(attend)?] {
            assert!((flat(&found)[0] - expected).abs() < 0.005, "{found}");
        }
    }
    Ok(())
}
