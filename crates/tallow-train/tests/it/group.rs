#[cfg(feature = "cuda")]
mod gpus;
// Its ranks sum over TCP, and start with none of the variables that find CUDA's libraries.
#[cfg(not(feature = "cuda"))]
mod stopped;

use std::sync::{Arc, Barrier, Mutex};

use candle_core::{DType, Device, Tensor};
use tallow_loader::{LoaderConfig, Samples, Shard};
use tallow_train::{Accumulator, Checkpoint, Checkpoints, Collective, Error, Group};

use crate::{loss, model, numbers};

/// Ranks as threads.
struct Thread(Shard, Arc<(Barrier, Mutex<Vec<Option<Tensor>>>)>);

impl Collective for Thread {
    fn shard(&self) -> Shard {
        self.0
    }

    fn local_rank(&self) -> usize {
        self.0.rank()
    }

    fn sum(&self, values: &Tensor) -> candle_core::Result<Tensor> {
        let (barrier, all) = &*self.1;
        all.lock().unwrap()[self.0.rank()] = Some(values.clone());
        barrier.wait();
        let all: Vec<_> = all.lock().unwrap().iter().flatten().cloned().collect();
        barrier.wait();
        Tensor::stack(&all, 0)?.sum(0)
    }
}

fn on_three_ranks<T: Send>(work: impl Fn(&Group, usize) -> T + Sync) -> [T; 3] {
    on_ranks(work)
}

fn on_ranks<T: Send, const N: usize>(work: impl Fn(&Group, usize) -> T + Sync) -> [T; N] {
    let shared = Arc::new((Barrier::new(N), Mutex::new(vec![None; N])));
    let work = &work;
    std::thread::scope(|scope| {
        let ranks = std::array::from_fn::<_, N, _>(|rank| {
            Thread(Shard::new(rank, N).unwrap(), Arc::clone(&shared))
        });
        ranks
            .map(|thread| {
                scope.spawn(move || {
                    work(&Group::new(Thread(thread.0, thread.1.clone())), thread.0.rank())
                })
            })
            .map(|rank| rank.join().unwrap())
    })
}

#[test]
fn the_weighted_mean_is_the_gradient_of_the_whole_step() {
    let (parameters, whole) = model(1, 2, DType::F32);
    let gradients = loss(&whole, 0..7).backward().unwrap();
    let expected = numbers(gradients.get(&parameters.vars()[1]).unwrap());
    let found = on_three_ranks(|group, rank| {
        let (parameters, model) = model(1, 2, DType::F32);
        let rows = [0..5, 5..7, 9..10][rank].clone();
        let (weight, factor) = if rank == 2 { (0.0, f64::NAN) } else { (rows.len() as f64, 1.0) };
        let mut gradients = (loss(&model, rows) * factor).unwrap().backward().unwrap();
        gradients.remove(&parameters.vars()[0]);
        group.average_gradients(&parameters, &mut gradients, weight).unwrap();
        assert_eq!(parameters.without_gradient(&gradients), ["bias"]);
        assert_eq!(group.mean([10.0, 4.0, f64::NAN][rank], weight).unwrap(), 2.0);
        assert!(group.any(rank == 1).unwrap() && !group.any(false).unwrap());
        numbers(gradients.get(&parameters.vars()[1]).unwrap())
    });
    assert!(found[0] == found[1] && found[1] == found[2]);
    assert!(found[0].iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-6));
}

#[test]
fn ranks_with_another_model_or_checkpoint_all_fail() {
    let folder = tempfile::tempdir().unwrap();
    let outcomes = on_three_ranks(|group, rank| {
        let (parameters, model) = model(1, 2 + rank / 2, DType::F32);
        let averaged =
            group.average_gradients(&parameters, &mut loss(&model, 0..1).backward().unwrap(), 1.0);
        let mut checkpoints = Checkpoints::new(folder.path().join(rank.to_string()), 1, group);
        let saved = checkpoints.save_with(
            &parameters,
            &[],
            &Checkpoint::new(1, crate::checkpoints::cursor(), None, ()),
        );
        assert_eq!(saved.unwrap().is_some(), rank == 0);
        [averaged.err(), checkpoints.load_with::<()>(&parameters, &mut []).err()]
    });
    assert!(
        outcomes.iter().flatten().all(|error| matches!(error, Some(Error::Disagreement { .. })))
    );
}

#[test]
fn one_weight_that_differs_on_one_rank_is_named_on_all() {
    let messages = on_three_ranks(|group, rank| {
        group.agree_on_weights(&model(1, 2, DType::F32).0).unwrap();
        let (parameters, _) = model(1, 2, DType::F32);
        if rank == 2 {
            let bias = &parameters.vars()[0];
            bias.set(&(bias.detach() * (1.0 + 1e-6)).unwrap()).unwrap();
        }
        let mut gradients = parameters.vars()[0].backward().unwrap();
        group.average_gradients(&parameters, &mut gradients, 1.0).unwrap_err().to_string()
    });
    assert!(
        messages.iter().all(|message| message.contains("on the values of bias;")),
        "{messages:?}"
    );
}

#[test]
fn a_half_done_accumulation_cannot_be_saved_by_rank_0_alone() {
    let folder = tempfile::tempdir().unwrap();
    on_three_ranks(|group, _| {
        let (parameters, model) = model(1, 2, DType::F32);
        let mut accumulator = Accumulator::new(&parameters, 2).unwrap();
        let mut checkpoints = Checkpoints::new(folder.path(), 1, group);
        let checkpoint = Checkpoint::new(1, crate::checkpoints::cursor(), None, ());
        for is_between_steps in [false, true] {
            accumulator.add(&loss(&model, 0..1).backward().unwrap(), 1.0).unwrap();
            let saved = checkpoints.save_with(&parameters, &[&accumulator], &checkpoint);
            assert_eq!(saved.is_ok(), is_between_steps);
        }
    });
}

#[test]
fn what_a_forward_pass_updates_may_differ_between_ranks() {
    on_three_ranks(|group, rank| {
        let (parameters, model) = model(1, 2, DType::F32);
        let own = candle_nn::Init::Const(rank as f64);
        parameters.builder(DType::F32, &Device::Cpu).get_with_hints(1, "seen", own).unwrap();
        let mut gradients = loss(&model, 0..1).backward().unwrap();
        group.average_gradients(&parameters, &mut gradients, 1.0).unwrap();
    });
}

#[test]
fn a_rank_with_only_filler_gets_the_same_accumulated_half_precision_gradients() {
    let found = on_three_ranks(|group, rank| {
        let (parameters, model) = model(1, 2, DType::BF16);
        let mut accumulator = Accumulator::new(&parameters, 1).unwrap();
        let gradients = loss(&model, 0..1 + rank as u32).backward().unwrap();
        let (mut gradients, weight) = accumulator.add(&gradients, rank as f64).unwrap().unwrap();
        group.average_gradients(&parameters, &mut gradients, weight).unwrap();
        numbers(gradients.get(&parameters.vars()[1]).unwrap())
    });
    assert!(found[0] == found[1] && found[1] == found[2], "{found:?}");
}

/// One rank, whose last sum has turned out to have failed.
struct Stalled;

impl Collective for Stalled {
    fn shard(&self) -> Shard {
        Shard::default()
    }

    fn local_rank(&self) -> usize {
        0
    }

    fn sum(&self, values: &Tensor) -> candle_core::Result<Tensor> {
        Ok(values.clone())
    }

    fn synchronize(&self) -> candle_core::Result<()> {
        candle_core::bail!("the sum did not end")
    }
}

#[test]
fn weights_from_a_sum_that_failed_are_not_saved() {
    let folder = tempfile::tempdir().unwrap();
    let group = Group::new(Stalled);
    let (parameters, _) = model(1, 2, DType::F32);
    let mut checkpoints = Checkpoints::new(folder.path(), 1, &group);
    let checkpoint = Checkpoint::new(1, crate::checkpoints::cursor(), None, ());
    let at_once = checkpoints.save_with(&parameters, &[], &checkpoint).unwrap_err();
    let later = checkpoints.save_in_background(&parameters, &[], &checkpoint).unwrap_err();
    for error in [at_once, later] {
        assert!(error.to_string().starts_with("the sum did not end"), "{error}");
    }
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}

/// No other test has four ranks, so none shares these shards.
#[test]
fn ranks_on_other_data_or_in_another_order_all_fail_at_the_first_average() {
    for (data_of_last, seed_of_last, agree) in [(1, 0, true), (2, 0, false), (1, 5, false)] {
        let outcomes: [_; 4] = on_ranks(|group, rank| {
            let batches_of = |data, seed| {
                let config = LoaderConfig::default().with_batch_size(2).with_seed(seed);
                let samples = Samples::from_fn(100, data, |row| Ok(row.index));
                samples.loader(config.with_shard(group.shard())).unwrap().epochs(..)
            };
            let _only_on_rank_0 = group.is_first().then(|| batches_of(9, 9));
            let _batches =
                if rank == 3 { batches_of(data_of_last, seed_of_last) } else { batches_of(1, 0) };
            let (parameters, model) = model(1, 2, DType::F32);
            group.average_gradients(&parameters, &mut loss(&model, 0..1).backward().unwrap(), 1.0)
        });
        for outcome in outcomes {
            match outcome {
                Ok(()) => assert!(agree),
                Err(error) => {
                    assert!(!agree && error.to_string().contains("their data"), "{error}")
                }
            }
        }
    }
}
