use candle_core::{DType, Device, Tensor, Var};
use candle_nn::{Optimizer, ParamsAdamW};
use tallow_train::{AdamW, Parameters};

use crate::{loss, model, numbers, weights};

#[test]
fn equals_candle_s_step_for_step_across_a_save() {
    let folder = tempfile::tempdir().unwrap();
    for dtype in [DType::F32, DType::F64, DType::F16] {
        let [(ours, our_model), (theirs, their_model)] = [(); 2].map(|()| model(1, 2, dtype));
        let params =
            ParamsAdamW { lr: 0.013, beta1: 0.8, beta2: 0.95, eps: 1e-3, weight_decay: 0.1 };
        let mut optimizer = AdamW::new(ours.vars(), params.clone()).unwrap();
        let mut reference = candle_nn::AdamW::new(theirs.vars(), params).unwrap();
        for step in 0..30 {
            let [mut a, mut b] = [&our_model, &their_model]
                .map(|model| loss(model, step..step + 4).backward().unwrap());
            if step % 7 == 0 {
                a.remove(&ours.vars()[0]).zip(b.remove(&theirs.vars()[0])).unwrap();
            }
            optimizer.step(&a).and(reference.step(&b)).unwrap();
            assert_eq!(weights(&ours), weights(&theirs), "{dtype:?}, step {step}");

            optimizer.save(folder.path().join("state")).unwrap();
            optimizer = AdamW::new_lr(ours.vars(), 9.0).unwrap();
            optimizer.load(folder.path().join("state")).unwrap();
        }
    }
}

#[test]
fn clipping_scales_all_gradients_by_one_factor() {
    let [a, b] = [[3f32, 0.0], [0.0, 4.0]].map(|values| Var::new(&values, &Device::Cpu).unwrap());
    let parameters =
        Parameters::from_vars([("a".to_owned(), a.clone()), ("b".to_owned(), b.clone())]);
    let half_square = (Tensor::cat(&[a.as_tensor(), b.as_tensor()], 0)
        .unwrap()
        .sqr()
        .unwrap()
        .sum_all()
        .unwrap()
        / 2.0)
        .unwrap();
    for (most, factor) in [(2.5, 0.5), (10.0, 1.0)] {
        let mut gradients = half_square.backward().unwrap();
        assert_eq!(numbers(&parameters.clip_gradients(&mut gradients, most).unwrap()), [5.0]);
        let found = [&a, &b].map(|var| numbers(gradients.get(var).unwrap())).concat();
        assert!(
            found
                .iter()
                .zip([3.0, 0.0, 0.0, 4.0])
                .all(|(found, whole)| (found - whole * factor).abs() < 1e-5),
            "{found:?}"
        );
    }
    assert!(parameters.clip_gradients(&mut half_square.backward().unwrap(), -1.0).is_err());
}
