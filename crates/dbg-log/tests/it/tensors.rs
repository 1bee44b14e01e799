use candle_core::{DType, Device, IndexOp, Tensor, Var};

use crate::{logger, points};

fn scalar(value: f64, dtype: DType) -> Tensor {
    Tensor::new(value, &Device::Cpu).unwrap().to_dtype(dtype).unwrap()
}

#[test]
fn ten_thousand_bf16_values_keep_their_mean() {
    let (log, sink) = logger(|_| {});
    // In bf16 itself, the sum would stop growing at 512.
    (0..10_000).for_each(|i| log.add("x", scalar(1.0 + f64::from(i % 2) / 2.0, DType::BF16)));
    log.end().unwrap();
    assert_eq!(sink.series("x"), [(0, 1.25)]);
}

#[test]
fn numbers_and_tensors_of_any_type_mix() {
    let (log, sink) = logger(|_| {});
    log.sum("sum", scalar(16_777_217.0, DType::U32));
    log.sum("sum", scalar(0.5, DType::F16).reshape((1, 1)));
    log.sum("sum", || scalar(2.0, DType::F32).sqr());
    log.sum("sum", 10);
    log.last("last", scalar(1.0, DType::F32));
    log.last("last", 2);
    for value in [2.0, f64::NAN, 1.0] {
        log.min("nan", scalar(value, DType::F32));
        log.max("max", scalar(if value.is_nan() { 7.0 } else { value }, DType::F32));
    }
    log.end().unwrap();
    assert_eq!(points(&sink), ["last@0=2", "max@0=7", "nan@0=NaN", "sum@0=16777231.5"]);
}

#[test]
fn a_variable_is_logged_as_it_was() {
    let (log, sink) = logger(|_| {});
    let var = Var::new(&[1f32, 2.0], &Device::Cpu).unwrap();
    log.add("weight", var.i(1));
    var.set(&var.zeros_like().unwrap()).unwrap();
    log.add("vector", var.as_tensor());
    let error = log.commit(10).unwrap_err().to_string();
    assert_eq!(error, "metric \"vector\": expected a scalar, found a tensor of shape [2]");
    assert_eq!(points(&sink), ["weight@10=2"]);
}
