//! What holds only on CUDA: late errors, trials, and what a step asks of the device.

use std::process::Command;

use candle_core::{DType, Device, Module, Result, Tensor, Var};
use tallow_ops::{
    Attention, Embedding, KeyCache, Linear, RmsNorm, Rotary, adamw_step, backward, cross_entropies,
    cross_entropy, gelu, on_plain_path, synchronize,
};

use crate::emulator::Emulator;
use crate::optimizer::{PARAMS, Trained};
use crate::{device, flat, ids, numbers, on_device};

const IDS: usize = 50;
const WIDTH: usize = 64;
const LENGTH: usize = 40;

/// One block of a GPT whose output layer is its embedding, with its optimizer's state.
struct Model {
    trained: Vec<Trained>,
    attention: Attention,
}

impl Model {
    fn new(dtype: DType) -> Result<Self> {
        let shapes: [&[usize]; 5] =
            [&[IDS, WIDTH], &[WIDTH], &[3 * WIDTH, WIDTH], &[3 * WIDTH], &[WIDTH]];
        let trained = |shape: &[usize]| Trained::new(&(numbers(shape, 0) / 8.0)?, dtype);
        let rotary = Rotary::new(WIDTH / 2, LENGTH, 100.0, &device())?;
        Ok(Self {
            trained: shapes.into_iter().map(trained).collect::<Result<_>>()?,
            attention: Attention::new(2).causal().with_rotary(rotary),
        })
    }

    fn weight(&self, number: usize) -> Tensor {
        self.trained[number].weight.as_tensor().clone()
    }

    fn loss(&self, inputs: &Tensor, labels: &Tensor) -> Result<Tensor> {
        let x = Embedding::from_weight(self.weight(0)).forward(inputs)?;
        let normal = RmsNorm::from_weight(self.weight(1), 1e-5).forward(&x)?;
        let qkv = Linear::from_weights(self.weight(2), Some(self.weight(3))).forward(&normal)?;
        let branch = gelu(&self.attention.forward_packed(&qkv)?)?;
        let (_, normal) = RmsNorm::from_weight(self.weight(4), 1e-5).forward_sum(&x, &branch)?;
        Linear::from_weights(self.weight(0), None).cross_entropy(&normal, labels, None)
    }

    fn step(&self, inputs: &Tensor, labels: &Tensor) -> Result<Tensor> {
        let loss = self.loss(inputs, labels)?;
        self.learn_from(&loss)?;
        Ok(loss)
    }

    fn learn_from(&self, loss: &Tensor) -> Result<()> {
        let gradients = backward(loss)?;
        let parameters =
            self.trained.iter().map(|one| one.with(gradients.get(&one.weight).unwrap(), true));
        adamw_step(&Vec::from_iter(parameters), Some(1.0), &PARAMS, 1).map(drop)
    }

    fn weights(&self) -> Vec<Vec<f64>> {
        self.trained.iter().map(|one| flat(&one.weight)).collect()
    }
}

fn good_ids() -> Tensor {
    on_device(&ids(&[2, LENGTH], |at| at * at % IDS as u32))
}

#[test]
fn a_bad_index_is_a_late_error_that_moves_no_weight_and_leaves_the_device_usable() -> Result<()> {
    let model = Model::new(DType::BF16)?;
    let good = good_ids();
    model.step(&good, &good)?;
    for (bad, dtype) in
        [(50, DType::U32), (u32::MAX.into(), DType::U32), (-100, DType::I64), (-1, DType::I16)]
    {
        let numbers = (0..2 * LENGTH).map(|at| if at == 45 { bad } else { 0i64 });
        let indices = Tensor::from_iter(numbers, &Device::Cpu)?.to_dtype(dtype)?;
        let indices = on_device(&indices.reshape((2, LENGTH))?);
        let cases =
            [("embedding: ids", &indices, &good), ("cross-entropy: labels", &good, &indices)];
        for (what, inputs, labels) in cases {
            let before = model.weights();
            // A card may get that far while the step is still being queued.
            let outcome = model.step(inputs, labels).and_then(|loss| {
                assert!(flat(&loss)[0].is_nan());
                synchronize(&device())
            });
            let message = outcome.unwrap_err().to_string();
            let cause = format!("{what} must be from 0 to below 50, but number 45 is {bad}");
            assert!(message.contains(&cause), "{message}");
            assert_eq!(model.weights(), before);

            assert!(flat(&model.step(&good, &good)?)[0].is_finite());
            assert_ne!(model.weights(), before);
        }
    }
    Ok(())
}

#[test]
fn after_any_wait_the_next_operation_gives_the_error_of_a_bad_position() -> Result<()> {
    let x = Tensor::ones((1, 2, 4), DType::F32, &device())?;
    gelu(&x)?;
    let rotary = Rotary::new(4, 6, 100.0, &device())?;
    let message = match rotary.forward(&x, Some(&Tensor::new(&[[5u32, 6]], &device())?)) {
        Ok(turned) => {
            assert_eq!(flat(&turned).iter().filter(|number| number.is_nan()).count(), 4);
            gelu(&x).unwrap_err().to_string()
        }
        Err(error) => error.to_string(),
    };
    assert!(message.contains("rotary: positions must be from 0 to below 6, but number 1 is 6"));
    gelu(&x).map(drop)
}

#[test]
fn an_error_that_another_thread_gets_first_still_stops_this_one_s_step() -> Result<()> {
    let model = Model::new(DType::BF16)?;
    let good = good_ids();
    model.step(&good, &good)?;
    let before = model.weights();
    let bad = on_device(&ids(&[2, LENGTH], |_| IDS as u32));
    let outcome = model.loss(&good, &bad).and_then(|loss| {
        let device = device();
        let error = std::thread::spawn(move || synchronize(&device)).join().unwrap().unwrap_err();
        assert!(error.to_string().contains("labels must be from 0 to below 50"), "{error}");
        model.learn_from(&loss)
    });
    assert!(outcome.unwrap_err().to_string().contains("labels must be from 0 to below 50"));
    assert_eq!(model.weights(), before);
    Ok(())
}

#[test]
fn steps_repeat_bit_for_bit() -> Result<()> {
    for dtype in [DType::BF16, DType::F32] {
        let trained = || {
            let model = Model::new(dtype)?;
            for _ in 0..3 {
                model.step(&good_ids(), &good_ids())?;
            }
            Result::Ok(model.weights())
        };
        assert_eq!(trained()?, trained()?);
    }
    Ok(())
}

#[test]
fn a_step_neither_waits_nor_uploads_nor_copies_nor_adds_to_zeros() -> Result<()> {
    let Some(emulator) = Emulator::find() else { return Ok(()) };
    let model = Model::new(DType::BF16)?;
    let ids = good_ids();
    model.step(&ids, &ids)?;
    let names = [
        "waits",
        "pageable_uploads",
        "event_records",
        "copied_bytes",
        "set_bytes",
        "launches:badd_bf16",
        "launches:adamw_step",
    ];
    let [waits, uploads, events, copied, zeroed, additions, updates] =
        emulator.rise(names, || drop(model.step(&ids, &ids).unwrap()));
    assert_eq!([waits, uploads, events, copied, zeroed], [0; 5]);
    // The embedding's output and its table are each used twice.
    assert_eq!(additions, 2);
    assert_eq!(updates, 1);
    Ok(())
}

#[test]
fn the_plain_twin_of_attention_makes_its_mask_on_the_device_and_never_waits() -> Result<()> {
    let Some(emulator) = Emulator::find() else { return Ok(()) };
    let attention = Attention::new(1).causal().with_rotary(Rotary::new(4, 200, 100.0, &device())?);
    let work = |length: usize| {
        let qkv = Var::ones((1, length, 12), DType::F32, &device()).unwrap();
        let segments = Tensor::zeros((1, length), DType::I32, &device()).unwrap();
        let attention = attention.clone().with_segments(&segments);
        let step = || drop(attention.forward_packed(&qkv).unwrap().backward().unwrap());
        emulator.rise(["waits", "pageable_bytes"], step)
    };
    work(20);
    // candle uploads the shapes and strides of its views, which are as long for any length.
    assert_eq!(work(200), [0, work(20)[1]]);
    Ok(())
}

#[test]
fn rows_past_two_to_the_31_logits_get_their_own_loss_and_gradient() -> Result<()> {
    const ROWS: usize = 42_700;
    const CLASSES: usize = 50_304;
    /// These all start past number 2³¹.
    const LAST: usize = 4;
    let last_logits = numbers(&[LAST, CLASSES], 0);
    let last_labels = ids(&[LAST], |row| row * 16_767);
    let small = Var::from_tensor(&last_logits)?;
    let scores = candle_nn::ops::log_softmax(&small, 1)?;
    let expected = scores.gather(&last_labels.unsqueeze(1)?, 1)?.neg()?;
    let expected_gradient = expected.backward()?.remove(&small).unwrap();

    let logits = Var::zeros((ROWS, CLASSES), DType::BF16, &device())?;
    let last = |whole: &Tensor| whole.narrow(0, ROWS - LAST, LAST);
    last(&logits.detach())?.slice_set(&on_device(&last_logits.to_dtype(DType::BF16)?), 0, 0)?;
    let labels = on_device(&last_labels.pad_with_zeros(0, ROWS - LAST, 0)?);
    // The trials need whole grids.
    cross_entropies(&last(&logits.detach())?, &last(&labels)?, None)?;
    let emulator = Emulator::find();
    // That is all of a grid over the labels, and the end of one over the rows.
    emulator.iter().for_each(|emulator| emulator.run_only_last_blocks(ROWS.div_ceil(256) as u64));
    let losses = cross_entropies(&logits, &labels, None)?;
    let gradient = backward(&losses)?.remove(&logits).unwrap();
    emulator.iter().for_each(|emulator| emulator.run_only_last_blocks(0));

    assert!(crate::relative_error(&last(&losses)?, &expected) < 1e-6);
    let gradient = last(&gradient)?.force_contiguous()?;
    for (found, expected) in flat(&gradient).into_iter().zip(flat(&expected_gradient)) {
        assert!((found / expected - 1.0).abs() < 1.0 / 256.0, "{found} for {expected}");
    }
    let refusal = on_plain_path(|| cross_entropy(&logits, &labels, None)).unwrap_err();
    assert!(refusal.to_string().contains("under 2³¹ numbers"));
    Ok(())
}

#[test]
fn an_embedding_s_gradient_sums_over_several_runs_of_tokens_on_many_blocks() -> Result<()> {
    let tokens = 2 * 2048 + 5;
    let id_at = |token: u32| token * token % 1021;
    let table = Var::zeros((1021, 3), DType::F32, &device())?;
    let gradient = numbers(&[tokens, 3], 0);
    let mut expected = vec![0.0; 1021 * 3];
    for (position, number) in flat(&gradient).into_iter().enumerate() {
        expected[id_at(position as u32 / 3) as usize * 3 + position % 3] += number;
    }
    let rows = Embedding::from_weight(table.as_tensor().clone())
        .forward(&on_device(&ids(&[tokens], id_at)))?;
    let weighted = (rows * on_device(&gradient.to_dtype(DType::F32)?))?;
    assert_eq!(flat(backward(&weighted)?.get(&table).unwrap()), expected);
    Ok(())
}

/// The tensor cores' steps and the bank conflicts of both passes, and the bytes that they allocate.
fn attention_work(
    emulator: &Emulator,
    attention: &Attention,
    length: usize,
    head_width: usize,
) -> [u64; 3] {
    let qkv = Var::ones((1, length, 3 * head_width), DType::BF16, &device()).unwrap();
    let work = || drop(backward(&attention.forward_packed(&qkv).unwrap()).unwrap());
    work();
    emulator.rise(["mma", "bank_conflicts", "allocated_bytes"], work)
}

#[test]
fn attention_has_no_bank_conflicts_and_its_memory_grows_with_the_length_alone() {
    let Some(emulator) = Emulator::find() else { return };
    for head_width in [32, 64, 128] {
        let work = |length| attention_work(&emulator, &Attention::new(1), length, head_width);
        let [steps, conflicts, bytes] = work(128);
        // Nine products, each of length × length × head width, at 16 × 16 × 8 a step.
        assert_eq!([steps, conflicts], [(9 * 128 * 128 * head_width / 2048) as u64, 0]);
        assert_eq!(work(256), [4 * steps, 0, 2 * bytes]);
    }
}

#[test]
fn tiles_outside_a_segment_or_after_a_query_cost_nothing() {
    let Some(emulator) = Emulator::find() else { return };
    let steps = |attention: Attention, length| attention_work(&emulator, &attention, length, 64)[0];
    // In no order, so that the ids say nothing of where a segment is.
    let segments = on_device(&ids(&[1, 512], |token| [7, 2, 9, 4][token as usize / 128]));
    let whole = steps(Attention::new(1), 128);
    assert_eq!(steps(Attention::new(1).with_segments(&segments), 512), 4 * whole);
    assert!(steps(Attention::new(1).causal(), 512) < 9 * whole);
}

#[test]
fn with_a_window_the_work_grows_with_the_length_alone() {
    let Some(emulator) = Emulator::find() else { return };
    let attention = Attention::new(1).causal().with_window(64);
    let [short, longer, longest] =
        [256, 384, 512].map(|length| attention_work(&emulator, &attention, length, 64)[0]);
    assert_eq!(longest - longer, longer - short);
}

#[test]
fn decoding_a_token_copies_no_earlier_key() -> Result<()> {
    let Some(emulator) = Emulator::find() else { return Ok(()) };
    let attention = Attention::new(1).causal().with_rotary(Rotary::new(32, 200, 100.0, &device())?);
    let work_after = |prompt: usize| {
        let mut cache = KeyCache::default();
        let mut attend = |length: usize| {
            let x = Tensor::ones((2, length, 32), DType::BF16, &device()).unwrap();
            attention.forward_cached(&x, &x, &x, &mut cache).unwrap();
        };
        attend(prompt);
        emulator.rise(["allocated_bytes", "copied_bytes", "blocks", "waits"], || attend(1))
    };
    assert_eq!(work_after(150), work_after(3));
    Ok(())
}

/// Runs the test `name` in a process of its own with these variables, and gives what it printed.
fn in_child(name: &str, variables: &[(&str, &str)]) -> String {
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args([name, "--exact", "--ignored", "--nocapture"]).envs(variables.iter().copied());
    String::from_utf8(child.output().unwrap().stdout).unwrap()
}

#[test]
#[ignore = "other tests run it, in a process with an environment of their choosing"]
fn one_step() {
    let outcome = Model::new(DType::BF16).and_then(|model| model.step(&good_ids(), &good_ids()));
    println!("flash attention: {}", Attention::has_kernels(&device(), DType::BF16, 32));
    match outcome {
        Ok(loss) => println!("loss {:.1}", flat(&loss)[0]),
        Err(error) => println!("{error}"),
    }
}

/// The line of [`one_step`] that gives the loss.
fn loss_in(printed: &str) -> &str {
    printed.lines().find(|line| line.starts_with("loss ")).unwrap_or_else(|| panic!("{printed}"))
}

#[test]
fn a_broken_kernel_is_named_at_its_first_use_and_the_plain_path_trains_without_it() {
    if Emulator::find().is_none() {
        return;
    }
    let spoiled = |kernel| ("TALLOW_EMULATOR_SPOIL", kernel);
    for (operation, kernel) in [("RMS norm", "norm_backward"), ("AdamW", "adamw_step")] {
        let printed = in_child("cuda::one_step", &[spoiled(kernel)]);
        assert!(printed.contains(&format!("{operation}: in bf16 on Tallow emulator")), "{printed}");
        assert!(
            printed.contains(kernel) && printed.contains("Set TALLOW_PLAIN_PATH=1"),
            "{printed}"
        );
    }
    let plain = in_child("cuda::one_step", &[spoiled("norm_backward"), ("TALLOW_PLAIN_PATH", "1")]);
    assert_eq!(loss_in(&plain), loss_in(&in_child("cuda::one_step", &[])));
}

#[test]
fn a_card_before_ampere_trains_with_the_plain_twin_of_attention() {
    if Emulator::find().is_none() {
        return;
    }
    let printed = in_child("cuda::one_step", &[("TALLOW_EMULATOR_CAPABILITY", "75")]);
    assert!(printed.contains("flash attention: false"), "{printed}");
    let model = Model::new(DType::BF16).unwrap();
    let loss = flat(&model.loss(&good_ids(), &good_ids()).unwrap())[0];
    assert_eq!(loss_in(&printed), format!("loss {loss:.1}"));
}

#[test]
fn a_device_that_candle_opened_gives_the_same_results() -> Result<()> {
    let x = numbers(&[5, 9], 0).to_dtype(DType::F32)?;
    let expected = flat(&gelu(&on_device(&x))?);
    for device in [Device::new_cuda(0)?, Device::new_cuda_with_stream(0)?] {
        assert_eq!(flat(&gelu(&x.to_device(&device)?)?), expected);
    }
    Ok(())
}
