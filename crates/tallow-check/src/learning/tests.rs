//! Each check fails on a model with the fault that it is there to find.

use candle_core::{Device, Tensor};
use candle_nn::{Init, VarBuilder};
use ndarray::{Array0, arr0};
use tallow_loader::{Dataset, Loader, LoaderConfig, Step};

use super::*;
use crate::training::{Batch, Data, Loss};

/// A batch is its epoch's number.
struct Epochs;

impl Dataset for Epochs {
    type Batch = Array0<u32>;
    type Error = anyhow::Error;

    fn samples(&self) -> u64 {
        64
    }

    fn fingerprint(&self) -> u64 {
        0
    }

    fn load(&self, step: &Step) -> Result<Array0<u32>> {
        Ok(arr0(step.epoch() as u32))
    }
}

type LossOf = fn(&Tensor, u32) -> candle_core::Result<Tensor>;

/// One weight, which starts at 1.
struct Planted(Data<Epochs>, LossOf);

impl Task for Planted {
    type Data = Epochs;
    type Model = Tensor;

    const UNIT: &str = "steps";
    const LEARNING_RATE: f64 = 0.03;

    fn data(&self) -> &Data<Epochs> {
        &self.0
    }

    fn steps(&self) -> u64 {
        30
    }

    fn describe(&self) -> String {
        "one weight".into()
    }

    fn model(&self, builder: VarBuilder<'_>) -> candle_core::Result<Tensor> {
        builder.get_with_hints(1, "weight", Init::Const(1.0))
    }

    fn loss(&self, weight: &Tensor, epoch: &Batch<Self>) -> Result<Loss> {
        let loss = self.1(weight, epoch.to_scalar()?)?;
        Ok(Loss { mean: loss.to_dtype(DType::F32)?.sum_all()?, units: 1 })
    }
}

/// The failures, as `name: detail`.
fn failures(is_synthetic: bool, loss: LossOf) -> String {
    let train = Loader::new(Epochs, LoaderConfig::default()).unwrap();
    let task = Planted(Data { held_out: Some(train.clone()), train, is_synthetic }, loss);
    crate::session::for_test(|session| {
        run(session, &task);
        let failed = session.report.failures();
        failed.map(|check| format!("{}: {}", check.name, check.detail)).collect()
    })
}

#[test]
fn each_planted_fault_fails_its_own_check() {
    for is_synthetic in [true, false] {
        let failures = |loss| failures(is_synthetic, loss);
        assert_eq!(failures(|w, _| w.sqr()), "");
        assert_eq!(failures(|w, _| w.detach().sqr()), "gradients: no gradient reaches weight");
        assert_eq!(
            failures(|w, _| (w - 1.0)?.sqrt()),
            "gradients: the gradient of weight is not finite"
        );
        assert!(failures(|w, _| (w - 1.0)?.sqr()).starts_with("gradients: every gradient is zero"));
        let later_nan: LossOf = |w, epoch| w.sqr()? + if epoch < 3 { 0.0 } else { f64::NAN };
        assert_eq!(failures(later_nan), "training: the loss is NaN at step 7");
        assert!(failures(|w, _| w.sqr()? + 9.0).starts_with("learning: "));
        assert!(failures(|_, _| panic!("planted")).starts_with("gradients: it panicked"));
    }
}

#[test]
fn a_loss_that_is_not_a_function_of_its_batch_fails_resume() {
    static CALLS: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
    // Its gradient is too small to be clipped, which would undo the factor.
    let drifting: LossOf = |w, _| {
        let call = CALLS.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        w.sqr()? * (0.2 + 0.1 * f64::from(call % 2))
    };
    assert!(
        failures(true, drifting).contains("resume: 4 steps after the resume, the weights differ")
    );
}

#[test]
fn parity_fails_on_a_planted_error_and_passes_rounding() {
    let computed = |loss: LossOf| {
        let train = Loader::new(Epochs, LoaderConfig::default()).unwrap();
        parity::compute(
            &Planted(Data { held_out: None, train, is_synthetic: true }, loss),
            DType::F32,
            &Device::Cpu,
        )
        .unwrap()
    };
    let outcome = |loss| {
        parity::compare(&computed(|w, _| w.sqr()), &computed(loss))
            .unwrap_or_else(|error| error.to_string())
    };
    assert!(
        outcome(|w, _| w.sqr()? * 1.00001)
            .starts_with("the loss and 1 gradients are within 1.0e-5")
    );
    assert!(outcome(|w, _| w.sqr()? + 0.01).starts_with("the loss is 1.0e-2 off"));
    assert!(outcome(|w, _| w.powf(2.01)).starts_with("the gradient of weight is 5.0e-3 off"));
    assert!(outcome(|w, _| w.sqr()? * f64::NAN).starts_with("the loss is NaN off"));
}

#[test]
fn a_model_that_overfits_late_has_still_learned() {
    // From epoch 15 on, which is after the task's 30 steps, training pulls the weight away again.
    let overfitting: LossOf = |w, epoch| (w - if epoch < 15 { 0.0 } else { 3.0 })?.sqr();
    let train = Loader::new(Epochs, LoaderConfig::default()).unwrap();
    let task =
        Planted(Data { held_out: Some(train.clone()), train, is_synthetic: true }, overfitting);
    let config = CheckConfig { steps: Some(300), ..CheckConfig::default() };
    let report = crate::session::for_test_with(&config, |session| {
        run(session, &task);
        session.report.clone()
    });
    let [before, after] = report.trainings[0].held_out_loss.unwrap();
    assert!(after > before && report.passed, "{report:?}");
}

/// The outcomes of `parity` and of `bf16`, with the CPU for a device that has that type.
fn in_bf16(loss: LossOf) -> [String; 2] {
    let train = Loader::new(Epochs, LoaderConfig::default()).unwrap();
    let task = Planted(Data { held_out: None, train, is_synthetic: true }, loss);
    let on_cpu = parity::compute(&task, DType::F32, &Device::Cpu).unwrap();
    let parity = parity::compare_bf16(&task, &on_cpu, &Device::Cpu);
    let training = crate::session::for_test(|session| {
        train::run(session, &task).unwrap();
        bf16::follow(session, &task)
    });
    [parity, training].map(|outcome| outcome.unwrap_or_else(|error| format!("failed: {error}")))
}

#[test]
fn a_fault_in_bf16_alone_fails_and_its_rounding_passes() {
    fn is_narrow(weight: &Tensor) -> bool {
        weight.dtype() == DType::BF16
    }

    let [parity, training] = in_bf16(|w, _| (w * 1.3)?.sqr());
    assert!(parity.starts_with(", and in bf16 within"), "{parity}");
    assert!(training.starts_with("over 20 steps the loss in bf16 is 0."), "{training}");

    let [parity, training] = in_bf16(|w, _| w.sqr()? * if is_narrow(w) { 1.1 } else { 1.0 });
    assert!(parity.starts_with("failed: the loss is 1.0e-1 off"), "{parity}");
    assert!(training.starts_with("failed: over 20 steps"), "{training}");

    let overflowing: LossOf =
        |w, epoch| w.sqr()? + if is_narrow(w) && epoch == 2 { f64::INFINITY } else { 0.0 };
    assert_eq!(in_bf16(overflowing)[1], "failed: in bf16 the loss is inf at step 5");
}
