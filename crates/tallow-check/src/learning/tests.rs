//! Each check fails on a model with the fault that it is there to find.

use candle_core::Device;
use candle_nn::{Init, VarBuilder};
use tallow_loader::{Dataset, Loader, LoaderConfig, Step};

use super::*;
use crate::Status;
use crate::training::{Data, Loss};

/// A batch is its epoch's number.
struct Epochs;

impl Dataset for Epochs {
    type Batch = u64;
    type Error = anyhow::Error;

    fn samples(&self) -> u64 {
        64
    }

    fn fingerprint(&self) -> u64 {
        0
    }

    fn load(&self, step: &Step) -> Result<u64> {
        Ok(step.epoch())
    }
}

type LossOf = fn(&Tensor, u64) -> candle_core::Result<Tensor>;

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

    fn loss(&self, weight: &Tensor, &epoch: &u64, _: &Device) -> Result<Loss> {
        Ok(Loss { mean: self.1(weight, epoch)?.sum_all()?, units: 1 })
    }
}

/// The failures, as `name: detail`.
fn failures(is_made: bool, loss: LossOf) -> String {
    let train = Loader::new(Epochs, LoaderConfig::default()).unwrap();
    let task = Planted(Data { held_out: Some(train.clone()), train, is_made }, loss);
    crate::session::for_test(|session| {
        run(session, &task);
        let failed = session.checks.iter().filter(|check| check.status == Status::Failed);
        failed.map(|check| format!("{}: {}", check.name, check.detail)).collect()
    })
}

#[test]
fn each_planted_fault_fails_its_own_check() {
    for is_made in [true, false] {
        let failures = |loss| failures(is_made, loss);
        assert_eq!(failures(|w, _| w.sqr()), "");
        assert_eq!(failures(|w, _| w.detach().sqr()), "gradients: no gradient reaches weight");
        assert_eq!(
            failures(|w, _| (w - 1.0)?.sqrt()),
            "gradients: the gradient of weight is not finite"
        );
        let later_nan: LossOf = |w, epoch| w.sqr()? + if epoch < 3 { 0.0 } else { f64::NAN };
        assert_eq!(failures(later_nan), "training: the loss is NaN at step 7");
        assert!(failures(|w, _| w.sqr()? + 9.0).starts_with("learning: "));
        assert!(failures(|_, _| panic!("planted")).starts_with("gradients: it panicked"));
    }
}
