use candle_core::{DType, Device, Tensor, Var};
use candle_nn::{Optimizer, ParamsAdamW};
use tallow_train::{AdamW, FusedAdamW, Parameters, Schedule};

use crate::{assert_close, loss, model, numbers, weights};

#[test]
fn equals_candle_s_step_for_step_across_a_save() {
    let folder = tempfile::tempdir().unwrap();
    for dtype in [DType::F32, DType::F64] {
        let [(ours, our_model), (theirs, their_model)] = [(); 2].map(|()| model(1, 2, dtype));
        let params =
            ParamsAdamW { lr: 0.013, beta1: 0.8, beta2: 0.95, eps: 1e-8, weight_decay: 0.1 };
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

/// In half precision this gradient's square is 0, and this step is under half a weight's spacing.
#[test]
fn half_precision_weights_add_up_small_steps_of_small_gradients() {
    for dtype in [DType::F16, DType::BF16] {
        let [a, b] = [(); 2].map(|()| Var::ones(3, dtype, &Device::Cpu).unwrap());
        let params = ParamsAdamW { lr: 1e-4, weight_decay: 0.0, ..ParamsAdamW::default() };
        let mut plain = AdamW::new(vec![a.clone()], params).unwrap();
        let parameters = Parameters::from_vars([("b".to_owned(), b.clone())]);
        let mut fused =
            FusedAdamW::new(&parameters, Schedule::constant(1e-4)).unwrap().with_weight_decay(0.0);
        let gradients =
            ((a.as_tensor() + b.as_tensor()).unwrap() * 1e-4).unwrap().backward().unwrap();
        for _ in 0..625 {
            plain.step(&gradients).unwrap();
            fused.step(&gradients).unwrap();
        }
        // With a constant gradient, each step is the learning rate.
        assert_close(&[numbers(&a), numbers(&b)].concat(), &[1.0 - 0.0625; 6], 0.0);

        b.set(&(b.ones_like().unwrap() * 4.0).unwrap()).unwrap();
        fused.step(&gradients).unwrap();
        assert_eq!(numbers(&b), [4.0; 3], "a weight that is set leads its master");
    }
}
