use std::collections::HashSet;
use std::sync::Arc;

use tallow_loader::{Dataset, LoaderConfig, Order, Rng, Row, Samples, Source, Step};

use crate::blocks::{Disk, epoch, in_blocks};
use crate::config;

/// The numbers from `first` on.
fn numbers(first: u64, count: u64) -> Samples<u64> {
    Samples::from_fn(count, first, move |row| Ok(first + row.index))
}

fn all(samples: &Samples<u64>) -> Vec<u64> {
    (0..samples.samples()).map(|index| samples.get(&Row::of(index)).unwrap()).collect()
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T, impl ToString>, cause: &str) {
    let message = outcome.err().expect(cause).to_string();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn sources_are_joined_and_cut_and_can_be_tried_without_a_loader() {
    let boxed: Box<dyn Source<Sample = u64>> = Box::new(numbers(50, 2));
    let joined = Samples::concat([numbers(10, 3), numbers(0, 0), boxed.into()]).unwrap();
    assert_eq!(all(&joined), [10, 11, 12, 50, 51]);
    assert_fails(joined.get(&Row::of(5)), "there is no sample 5 among 5");
    assert_fails(joined.clone().subset([5]), "a subset's index must be below 5, not 5");
    let subset = joined.subset([4, 0, 4]).unwrap();
    assert_eq!(all(&subset), [51, 10, 51]);
    let loader = subset.loader(config(1, 0, 1)).unwrap();
    assert_eq!(loader.dataset().load(&Step::of([1, 0])).unwrap().samples, [10, 51]);
}

#[test]
fn a_split_is_exact_apart_and_seeded() {
    for (count, share, held_out) in
        [(1000, 0.1, 100), (997, 0.5, 499), (50, 0.9, 45), (7, 0.0, 0), (7, 1.0, 7)]
    {
        let (rest, held) = numbers(0, count).split(share, 3).unwrap();
        let mut both = [all(&rest), all(&held)].concat();
        both.sort_unstable();
        assert!(held.samples() == held_out && both.into_iter().eq(0..count));
    }
    let held = |seed| numbers(0, 1000).split(0.1, seed).unwrap().1;
    assert!(all(&held(1)) != all(&held(2)) && held(1).fingerprint() != held(2).fingerprint());
    assert_fails(numbers(0, 9).split(f64::NAN, 0), "must be from 0 to 1, not NaN");
}

#[test]
fn each_map_has_its_own_random_numbers_which_are_the_same_on_any_ranks_and_threads() {
    let drawn = |ranks, threads| {
        let samples = numbers(0, 60)
            .map(|n, rng| Ok((n, rng.next_u64())))
            .map(|(n, a), rng| Ok((n, a, rng.next_u64())));
        let rank = |rank| {
            samples
                .clone()
                .loader(config(5, rank, ranks).with_threads(threads))
                .unwrap()
                .epochs(0..2)
        };
        (0..ranks).flat_map(rank).flat_map(|batch| batch.unwrap().samples).collect::<HashSet<_>>()
    };
    let alone = drawn(1, 1);
    assert!(alone.len() == 120 && alone.iter().all(|(_, a, b)| a != b));
    assert_eq!(alone, drawn(3, 4));
}

#[test]
fn batches_are_changed_on_the_workers_and_an_error_names_its_sample() {
    let picky = numbers(0, 9).map(|n, _| if n == 4 { Err("four".into()) } else { Ok(n) });
    let loader = picky.loader(config(3, 0, 1).with_shuffle(false)).unwrap();
    let sums =
        loader.map(|batch, _| Ok((batch.samples.iter().sum::<u64>(), std::thread::current().id())));
    let mut batches = sums.epoch(0);
    let (sum, thread) = batches.next().unwrap().unwrap();
    assert!(sum == 3 && thread != std::thread::current().id());
    assert_eq!(batches.next().unwrap().unwrap_err().to_string(), "sample 4: four");
}

const APART: u64 = 1_000_000;

fn mix(sizes: &[u64], weights: &[f64]) -> Samples<u64> {
    let parts = (0..).zip(sizes).map(|(part, &size)| numbers(part * APART, size));
    Samples::mix(parts.zip(weights.iter().copied())).unwrap()
}

#[test]
fn at_every_point_each_source_of_a_mix_is_within_one_sample_of_its_share() {
    let mut rng = Rng::new(&[1]);
    for round in 0..24 {
        let sources = 2 + rng.below(9);
        let longest = if round < 2 { 15_000 } else { 300 };
        let sizes: Vec<_> = (0..sources).map(|_| 1 + rng.below(longest) as u64).collect();
        let weights: Vec<_> = (0..sources).map(|_| 0.001 + rng.uniform().powi(3)).collect();
        let order = [Order::Full, Order::Blocks][round % 2];
        let mut drawn = vec![Vec::new(); sources];
        for (count, sample) in
            (1..).zip(epoch(mix(&sizes, &weights), in_blocks(64, 0, 1).with_order(order)))
        {
            drawn[(sample / APART) as usize].push(sample);
            for (drawn, weight) in drawn.iter().zip(&weights) {
                let share = f64::from(count) * weight / weights.iter().sum::<f64>();
                assert!((drawn.len() as f64 - share).abs() < 1.0, "{weights:?} at {count}");
            }
        }
        for (drawn, &size) in drawn.iter().zip(&sizes) {
            assert!(
                drawn
                    .chunks(size as usize)
                    .all(|pass| HashSet::<_>::from_iter(pass).len() == pass.len())
            );
        }
    }
}

#[test]
fn a_mix_resumes_on_other_ranks_and_refuses_other_weights() {
    for order in [Order::Full, Order::Blocks] {
        let batches = |weights: &[f64], rank, ranks| {
            let config = in_blocks(12 / ranks, rank, ranks).with_order(order);
            mix(&[500, 40, 9], weights).loader(config).unwrap().epoch(0)
        };
        let weights = [0.5, 0.5, 0.0];
        let mut alone = batches(&weights, 0, 1);
        alone.nth(10);
        let cursor = alone.cursor();
        let mut ranks = [0, 1, 2].map(|rank| batches(&weights, rank, 3).resume(&cursor).unwrap());
        for batch in alone.map(Result::unwrap) {
            let parts = ranks.iter_mut().map(|rank| rank.next().unwrap().unwrap());
            let mut together: Vec<_> =
                parts.flat_map(|part| part.samples.into_iter().take(part.real_rows)).collect();
            let mut expected = batch.samples[..batch.real_rows].to_vec();
            together.sort_unstable();
            expected.sort_unstable();
            assert!(together == expected && expected.iter().all(|&sample| sample < 2 * APART));
        }
        assert_fails(
            batches(&[0.6, 0.4, 0.0], 0, 1).resume(&cursor),
            "saved on other data or weights",
        );
    }
}

#[test]
fn bad_mixes_are_refused() {
    for (weights, cause) in [
        ([0.0, 0.0], "must not all be 0"),
        ([-1.0, -1.0], "that of source 0 is -1"),
        ([f64::NAN, 1.0], "that of source 0 is NaN"),
        ([f64::INFINITY, 1.0], "that of source 0 is inf"),
        ([1e-9, 1.0], "that of source 0 is 0.000000001"),
    ] {
        assert_fails(Samples::mix([numbers(0, 5), numbers(9, 5)].into_iter().zip(weights)), cause);
    }
    assert_fails(Samples::mix([(numbers(0, 0), 1.0)]), "must be 0 for source 0, which is empty");
    assert_fails(Samples::<u64>::mix([]), "the dataset has no samples");
    let mixed = mix(&[5, 5], &[1.0, 3.0]).map(|n, _| Ok(n));
    assert!(mixed.clone().split(0.5, 0).unwrap_err().to_string().contains("mix last"));
    let nested = Samples::mix([(mixed, 1.0), (numbers(2 * APART, 6), 1.0)]).unwrap();
    let drawn = epoch(nested, LoaderConfig::default().with_batch_size(4));
    assert_eq!(
        [0, 1, 2].map(|part| drawn.iter().filter(|&n| n / APART == part).count()),
        [2, 6, 8]
    );
}

#[test]
fn combined_sources_are_still_read_in_runs_of_each_rank_s_share() {
    for rank in 0..8 {
        let counts = Arc::default();
        let disk = |count| Samples::new(Disk::new(vec![100; count], None, &counts));
        let (rest, _) =
            Samples::concat([disk(20_000), disk(20_000)]).unwrap().split(0.05, 0).unwrap();
        let mixed = Samples::mix([(rest.map(|n, _| Ok(n)), 0.7), (disk(10_000), 0.3)]).unwrap();
        let drawn = epoch(mixed, in_blocks(16, rank, 8).with_window_bytes(2_000_000));
        assert!(
            counts.bytes() <= drawn.len() as u64 * 130,
            "{} for {}",
            counts.bytes(),
            drawn.len()
        );
    }
}

#[test]
fn any_combination_with_a_remote_source_takes_the_block_order() {
    struct Remote;

    impl Source for Remote {
        type Sample = u64;

        fn samples(&self) -> u64 {
            100
        }

        fn fingerprint(&self) -> u64 {
            0
        }

        fn get(&self, row: &Row) -> Result<u64, tallow_loader::SourceError> {
            Ok(row.index)
        }

        fn is_remote(&self) -> bool {
            true
        }
    }

    let order = |samples: Samples<u64>| samples.loader(config(1, 0, 1)).unwrap().config().order;
    let part = Samples::new(Remote).map(|sample, _| Ok(sample)).split(0.1, 0).unwrap().0;
    assert_eq!(order(Samples::mix([(numbers(0, 9), 1.0), (part, 1.0)]).unwrap()), Order::Blocks);
    assert_eq!(order(numbers(0, 9)), Order::Full);
}
