//! cuBLAS and cuRAND.

use half::bf16;

use crate::card::*;
use crate::signatures::*;

const F32: i32 = 0;
const BF16: i32 = 14;
const COMPUTE_32F: i32 = 68;

fn cublas(card: &Card) -> usize {
    let context = result_of(|context| cublasCreate_v2(context));
    // SAFETY: it is a context of cuBLAS.
    checked(unsafe { cublasSetStream_v2(context, card.stream.0) }).unwrap();
    context
}

/// A batch of two: each left factor is the transpose of a 3 × 2, and the one right factor is 3 × 1.
fn multiply(card: &Card, left: &[f32], leading: i32, beta: f32, result: u64) -> i32 {
    let upload = |values: &[f32]| {
        card.stream.upload(&Vec::from_iter(values.iter().map(|&value| bf16::from_f32(value))))
    };
    let left = upload(left);
    let right = upload(&[1.0, 10.0, 100.0]);
    #[rustfmt::skip]
    // SAFETY: it is a context of cuBLAS.
    return unsafe {
        cublasGemmStridedBatchedEx(
            cublas(card), 1, 0, 2, 1, 3, &2.0,
            left, BF16, leading, 8,
            right, BF16, 3, 0,
            &beta, result, F32, 2, 2,
            2, COMPUTE_32F, -1,
        )
    };
}

const GAP: f32 = f32::NAN;
const LEFT: [f32; 15] = [1., 2., 3., GAP, 4., 5., 6., GAP, 7., 8., 9., GAP, 0., 1., 0.];

#[test]
fn halves_are_summed_into_f32_and_added_to_the_result() {
    let card = Card::open();
    let result = card.stream.allocate(16);
    assert_eq!(multiply(&card, &LEFT, 4, 0.0, result), 0);
    assert_eq!(card.stream.download::<f32>(result, 4).unwrap(), [642.0, 1308.0, 1974.0, 20.0]);
    assert_eq!(multiply(&card, &LEFT, 4, 1.0, result), 0);
    assert_eq!(card.stream.download::<f32>(result, 4).unwrap(), [1284.0, 2616.0, 3948.0, 40.0]);
    assert_eq!(count("launches"), 2);
}

#[test]
fn a_bad_leading_dimension_is_refused_and_an_overrun_is_a_fault() {
    let card = Card::open();
    let result = card.stream.allocate(16);
    assert_eq!(multiply(&card, &LEFT, 2, 0.0, result), 7);
    assert_eq!(multiply(&card, &LEFT[..14], 4, 0.0, result), 0);
    assert_names(card.stream.wait(), "a matrix product: out of bounds");
}

#[test]
fn doubles_are_multiplied_by_columns() {
    let card = Card::open();
    let left = card.stream.upload(&[1.0_f64, 2.0, 3.0, 4.0]);
    let right = card.stream.upload(&[5.0_f64, 6.0, 7.0, 8.0]);
    let result = card.stream.allocate(32);
    #[rustfmt::skip]
    // SAFETY: it is a context of cuBLAS.
    let code = unsafe {
        cublasDgemmStridedBatched(
            cublas(&card), 0, 1, 2, 2, 2, &1.0, left, 2, 0, right, 2, 0, &0.0, result, 2, 0, 1,
        )
    };
    assert_eq!(code, 0);
    assert_eq!(card.stream.download::<f64>(result, 4).unwrap(), [26.0, 38.0, 30.0, 44.0]);
}

#[test]
fn normal_numbers_have_their_mean_and_deviation_and_come_in_pairs() {
    const COUNT: usize = 40_000;
    let card = Card::open();
    let generator = result_of(|generator| curandCreateGenerator(generator, 100));
    let buffer = card.stream.allocate(4 * COUNT);
    // SAFETY: it is a generator.
    unsafe {
        assert_eq!(curandSetStream(generator, card.stream.0), 0);
        assert_eq!(curandGenerateNormal(generator, buffer, COUNT, 3.0, 2.0), 0);
        assert_eq!(curandGenerateNormal(generator, buffer, 3, 3.0, 2.0), 105);
    }
    let values = card.stream.download::<f32>(buffer, COUNT).unwrap();
    let mean = values.iter().sum::<f32>() / COUNT as f32;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f32>() / COUNT as f32;
    assert!((mean - 3.0).abs() < 0.05 && (variance - 4.0).abs() < 0.15, "{mean}, {variance}");
}
