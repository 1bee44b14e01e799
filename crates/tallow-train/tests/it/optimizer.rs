use candle_core::{DType, Device, Tensor, Var};
use candle_nn::{Optimizer, ParamsAdamW};
use tallow_train::{FusedAdamW, Parameters, Schedule};

use crate::{assert_close, loss, model, numbers, weights};

#[test]
fn follows_candle_s_across_a_save_and_where_an_optional_gradient_is_missing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state");
    for (dtype, tolerance) in [(DType::F32, 1e-6), (DType::F64, 1e-12)] {
        let (ours, our_model) = model(1, 2, dtype);
        let (theirs, their_model) = model(1, 2, dtype);
        let params =
            ParamsAdamW { lr: 0.013, beta1: 0.8, beta2: 0.95, eps: 1e-8, weight_decay: 0.1 };
        let mut reference = candle_nn::AdamW::new(theirs.vars(), params).unwrap();
        for step in 0..30 {
            let mut optimizer = FusedAdamW::new(&ours, Schedule::constant(0.013))
                .unwrap()
                .with_betas(0.8, 0.95)
                .with_weight_decay(0.1)
                .with_optional_gradients(|name| name == "bias");
            if step > 0 {
                optimizer.load(&path).unwrap();
            }
            let our_loss = loss(&our_model, step..step + 4);
            let mut their_gradients = loss(&their_model, step..step + 4).backward().unwrap();
            if step % 7 == 0 {
                let mut our_gradients = our_loss.backward().unwrap();
                our_gradients.remove(our_model.bias().unwrap()).unwrap();
                their_gradients.remove(their_model.bias().unwrap()).unwrap();
                optimizer.step(&our_gradients).unwrap();
            } else {
                optimizer.backward_step(&our_loss).unwrap();
            }
            reference.step(&their_gradients).unwrap();
            assert_close(&weights(&ours), &weights(&theirs), tolerance);
            optimizer.save(&path).unwrap();
        }
    }
}

#[test]
fn only_the_chosen_parameters_may_lack_a_gradient() {
    let (parameters, _) = model(1, 2, DType::F32);
    let optimizer = FusedAdamW::new(&parameters, Schedule::constant(0.1)).unwrap();
    let mut optimizer = optimizer.with_optional_gradients(|name| name == "bias");
    let error = optimizer.step(&Default::default()).unwrap_err().to_string();
    assert!(error.starts_with("no gradient reaches 1 of 2 parameters: weight;"), "{error}");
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
    let error = parameters.clip_gradients(&mut half_square.backward().unwrap(), -1.0).unwrap_err();
    assert!(error.to_string().contains("max_norm must be above 0, not -1"), "{error}");
}

/// In half precision this gradient's square is 0, and this step is under half a weight's spacing.
#[test]
fn half_precision_weights_add_up_small_steps_of_small_gradients() {
    for dtype in [DType::F16, DType::BF16] {
        let b = Var::ones(3, dtype, &Device::Cpu).unwrap();
        let parameters = Parameters::from_vars([("b".to_owned(), b.clone())]);
        let mut fused =
            FusedAdamW::new(&parameters, Schedule::constant(1e-4)).unwrap().with_weight_decay(0.0);
        let gradients = (b.as_tensor() * 1e-4).unwrap().backward().unwrap();
        for _ in 0..625 {
            fused.step(&gradients).unwrap();
        }
        // With a constant gradient, each step is the learning rate.
        assert_close(&numbers(&b), &[1.0 - 0.0625; 3], 0.0);

        b.set(&(b.ones_like().unwrap() * 4.0).unwrap()).unwrap();
        fused.step(&gradients).unwrap();
        assert_eq!(numbers(&b), [4.0; 3], "a weight that is set leads its master");
    }
}
