use anyhow::Result;
use candle_core::{DType, Device, Module, Tensor};
use candle_nn::{Optimizer, ParamsAdamW};
use tallow_train::{Accumulator, Error, FusedAdamW, Parameters, Schedule};

use crate::{assert_close, loss, model, numbers, weights};

#[test]
fn follows_candle_s_optimizers_with_a_schedule_clipping_and_two_groups() -> Result<()> {
    for (dtype, tolerance) in [(DType::F32, 1e-5), (DType::F64, 1e-12)] {
        let [(ours, our_model), (theirs, their_model)] = [(); 2].map(|()| model(1, 2, dtype));
        let schedule = Schedule::cosine(0.05, 30).with_warm_up(5);
        let mut optimizer = FusedAdamW::new(&ours, schedule)?
            .with_betas(0.8, 0.95)
            .with_weight_decay(0.3)
            .without_decay(|_, weight| weight.rank() < 2)
            .with_max_norm(0.5);
        let group = |(var, weight_decay)| {
            let params =
                ParamsAdamW { beta1: 0.8, beta2: 0.95, weight_decay, ..Default::default() };
            candle_nn::AdamW::new(vec![var], params)
        };
        let groups = theirs.vars().into_iter().zip([0.0, 0.3]).map(group);
        let mut groups = groups.collect::<Result<Vec<_>, _>>()?;
        for step in 0..30 {
            let norm = optimizer.step(&loss(&our_model, step..step + 4).backward()?)?;
            let mut gradients = loss(&their_model, step..step + 4).backward()?;
            let their_norm = theirs.clip_gradients(&mut gradients, 0.5)?;
            for group in &mut groups {
                group.set_learning_rate(schedule.rate(step.into()));
                group.step(&gradients)?;
            }
            assert_close(&numbers(&norm), &numbers(&their_norm), tolerance);
            assert_close(&weights(&ours), &weights(&theirs), tolerance);
        }
    }
    Ok(())
}

#[test]
fn schedules_rise_and_fall_as_worked_out_by_hand() {
    let rates = |schedule: Schedule| Vec::from_iter((0..8).map(|done| schedule.rate(done)));
    assert_eq!(
        rates(Schedule::constant(4.0).with_warm_up(4)),
        [1.0, 2.0, 3.0, 4.0, 4.0, 4.0, 4.0, 4.0]
    );
    let linear = Schedule::linear(6.0, 6).with_warm_up(2).with_floor(2.0);
    assert_eq!(rates(linear), [3.0, 6.0, 6.0, 5.0, 4.0, 3.0, 2.0, 2.0]);
    assert_close(
        &rates(Schedule::cosine(4.0, 3)),
        &[4.0, 3.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0],
        1e-12,
    );
    assert_eq!(rates(Schedule::cosine(2.0, 1).with_warm_up(2))[..4], [1.0, 2.0, 0.0, 0.0]);
}

#[test]
fn a_cut_gradient_is_an_error_until_what_it_misses_is_frozen() -> Result<()> {
    let parameters = Parameters::new(0);
    let builder = parameters.builder(DType::F32, &Device::Cpu);
    let model = candle_nn::seq()
        .add(candle_nn::layer_norm(3, 1e-5, builder.pp("norm"))?)
        .add(candle_nn::linear(3, 1, builder.pp("head"))?);
    let gradients = model.forward(&Tensor::new(&[[1f32, 2.0, 4.0]], &Device::Cpu)?)?.backward()?;
    let mut optimizer = FusedAdamW::new(&parameters, Schedule::constant(0.1))?;
    let before = weights(&parameters);

    let message = optimizer.step(&gradients).unwrap_err().to_string();
    assert!(message.starts_with(
        "no gradient reaches 2 of 4 parameters: norm.bias, norm.weight; the likely cause"
    ));
    assert_eq!((weights(&parameters), optimizer.steps()), (before.clone(), 0));

    assert_eq!(parameters.freeze(|name| name.starts_with("norm."))?, 2);
    optimizer.step(&gradients)?;
    assert!(weights(&parameters)[..4] != before[..4] && weights(&parameters)[4..] == before[4..]);
    let error = parameters.freeze(|name| name == "a typo").unwrap_err().to_string();
    assert!(error.contains("none of the 4 parameters is chosen"), "{error}");
    Ok(())
}

#[test]
fn frozen_parameters_are_left_out_of_the_norm_and_of_a_new_model_s_graph() -> Result<()> {
    let (parameters, model) = model(1, 2, DType::F32);
    let mut gradients = loss(&model, 0..4).backward()?;
    let bias_gradient = numbers(gradients.get(model.bias().unwrap()).unwrap());
    parameters.freeze(|name| name == "weight")?;
    let norm = FusedAdamW::new(&parameters, Schedule::constant(0.0))?.step(&gradients)?;
    let clipped = parameters.clip_gradients(&mut gradients, 1e-3)?;
    assert_close(
        &[numbers(&norm), numbers(&clipped)].concat(),
        &[bias_gradient[0].hypot(bias_gradient[1]); 2],
        1e-6,
    );

    let again = candle_nn::linear(3, 2, parameters.builder(DType::F32, &Device::Cpu))?;
    assert!(!again.weight().track_op() && again.bias().unwrap().track_op());
    Ok(())
}

#[test]
fn settings_out_of_range_and_late_parameters_are_refused() -> Result<()> {
    let (parameters, model) = model(1, 2, DType::F32);
    let gradients = loss(&model, 0..4).backward()?;
    let optimizer = |rate| FusedAdamW::new(&parameters, Schedule::constant(rate));
    let sound = optimizer(0.1)?;
    let wrong = [
        optimizer(f64::NAN)?,
        optimizer(0.1)?.with_betas(0.9, 1.0),
        optimizer(0.1)?.with_max_norm(0.0),
    ];
    parameters.builder(DType::F32, &Device::Cpu).get(1, "late")?;
    for (mut optimizer, cause) in
        wrong.into_iter().chain([sound]).zip(["schedule", "beta2", "max_norm", "late"])
    {
        assert!(optimizer.step(&gradients).unwrap_err().to_string().contains(cause));
    }
    let empty = FusedAdamW::new(&Parameters::new(0), Schedule::constant(0.1));
    assert!(matches!(empty, Err(Error::BadArgument { .. })));
    Ok(())
}

#[test]
fn uneven_batches_accumulate_to_the_gradient_of_all_their_rows() -> Result<()> {
    let (parameters, model) = model(1, 2, DType::F32);
    let mut accumulator = Accumulator::new(&parameters, 3)?;
    let of_nothing = (loss(&model, 0..1) * f64::NAN)?.backward()?;
    let whole = loss(&model, 0..7).backward()?;
    for _ in 0..2 {
        assert!(accumulator.add(&loss(&model, 0..5).backward()?, 5.0)?.is_none());
        assert!(accumulator.add(&of_nothing, 0.0)?.is_none());
        let (gradients, rows) = accumulator.add(&loss(&model, 5..7).backward()?, 2.0)?.unwrap();
        assert_eq!(rows, 7.0);
        for var in parameters.vars() {
            assert_close(
                &numbers(gradients.get(&var).unwrap()),
                &numbers(whole.get(&var).unwrap()),
                1e-6,
            );
        }
    }
    assert!(accumulator.finish()?.is_none());
    Ok(())
}

#[test]
fn a_batch_norm_s_statistics_need_no_gradient_and_stay_shared() -> Result<()> {
    let parameters = Parameters::new(0);
    let build =
        |builder: candle_nn::VarBuilder<'_>| candle_nn::batch_norm(1, 1e-5, builder.pp("norm"));
    let x = Tensor::new(&[[9f32], [11.0]], &Device::Cpu)?;
    let model = build(parameters.builder(DType::F32, &Device::Cpu))?;
    let evaluated = build(parameters.inference_builder(DType::F32, &Device::Cpu))?;
    FusedAdamW::new(&parameters, Schedule::constant(0.1))?
        .step(&x.apply_t(&model, true)?.backward()?)?;

    parameters.freeze(|_| true)?;
    x.apply_t(&build(parameters.builder(DType::F32, &Device::Cpu))?, true)?;
    // Twice, a tenth of the way to the mean of 10.
    assert_close(&numbers(evaluated.running_mean()), &[1.9], 1e-6);
    assert!(!x.apply_t(&evaluated, false)?.track_op());
    Ok(())
}
