use candle_core::{DType, Device, Module, Tensor};
use candle_nn::init::{DEFAULT_KAIMING_NORMAL, DEFAULT_KAIMING_UNIFORM};
use candle_nn::{Init, linear};
use tallow_train::Parameters;

fn values(parameters: &Parameters, name: &str, init: Init) -> Vec<f32> {
    let tensor = parameters.builder(DType::F32, &Device::Cpu).get_with_hints((200, 50), name, init);
    tensor.unwrap().flatten_all().unwrap().to_vec1().unwrap()
}

#[test]
fn values_follow_from_the_seed_and_the_name_alone() {
    let init = DEFAULT_KAIMING_NORMAL;
    let crowded = Parameters::new(1);
    let other = values(&crowded, "other", init);
    let alone = values(&Parameters::new(1), "weight", init);
    assert_eq!(values(&crowded, "weight", init), alone);
    assert_ne!(other, alone);
    assert_ne!(values(&Parameters::new(2), "weight", init), alone);
    let error = crowded.builder(DType::F32, &Device::Cpu).get(3, "weight").unwrap_err();
    assert!(error.to_string().contains("but [3] is asked for"), "{error}");
}

#[test]
fn each_init_has_its_mean_and_deviation() {
    for (init, mean, deviation) in [
        (Init::Const(3.0), 3.0, 0.0),
        (Init::Randn { mean: 1.0, stdev: 0.25 }, 1.0, 0.25),
        (Init::Uniform { lo: 1.0, up: 2.0 }, 1.5, 12f32.sqrt().recip()),
        (DEFAULT_KAIMING_NORMAL, 0.0, 0.2),
        (DEFAULT_KAIMING_UNIFORM, 0.0, 0.2),
    ] {
        let values = values(&Parameters::new(0), "weight", init);
        let moment = |power| values.iter().map(|x| (x - mean).powi(power)).sum::<f32>() / 1e4;
        assert!(moment(1).abs() < 0.01 && (moment(2).sqrt() - deviation).abs() < 0.01, "{init:?}");
    }
}

#[test]
fn lists_the_parameters_that_a_fused_operation_cuts_off() {
    let parameters = Parameters::new(0);
    let builder = parameters.builder(DType::F32, &Device::Cpu);
    let [first, second] = ["first", "second"].map(|name| linear(2, 2, builder.pp(name)).unwrap());
    let hidden = first.forward(&Tensor::ones((1, 2), DType::F32, &Device::Cpu).unwrap()).unwrap();
    let output = second.forward(&candle_nn::ops::softmax_last_dim(&hidden).unwrap()).unwrap();
    let gradients = output.sum_all().unwrap().backward().unwrap();
    assert_eq!(parameters.without_gradient(&gradients), ["first.bias", "first.weight"]);
}
