use tallow_loader::{Cursor, Plan, Rng, Steps};

use crate::config;

/// The real rows of up to `steps` steps, rank after rank: each one's sample and first random draw.
fn take(ranks: &mut [Steps], steps: usize) -> Vec<(u64, u64)> {
    let mut rows = Vec::new();
    for _ in 0..steps {
        let taken: Vec<_> = ranks.iter_mut().filter_map(Iterator::next).collect();
        if taken.is_empty() {
            break;
        }
        assert_eq!(taken.len(), ranks.len(), "a rank ran out early");
        for step in &taken {
            assert_eq!(step.bucket(), taken[0].bucket());
            assert_eq!(step.rows().len(), step.batch_size());
            assert_eq!(step.rows().take_while(|row| row.real).count(), step.real_rows());
            rows.extend(step.rows().filter(|r| r.real).map(|mut r| (r.index, r.rng.next_u64())));
        }
    }
    rows
}

fn plans(samples: u64, buckets: &[(usize, f64)], world_size: usize, keep: bool) -> Vec<Plan> {
    let plan = |rank| {
        let mut config = config(1, rank, world_size);
        config.keep_remainder = keep;
        Plan::with_buckets(samples, buckets, &config).unwrap()
    };
    (0..world_size).map(plan).collect()
}

fn epoch_one(plans: &[Plan]) -> Vec<Steps> {
    plans.iter().map(|plan| plan.epochs(1..2)).collect()
}

fn random_buckets(rng: &mut Rng) -> Vec<(usize, f64)> {
    (0..=rng.below(3)).map(|_| (1 + rng.below(6), 0.1 + rng.uniform())).collect()
}

#[test]
fn an_epoch_is_one_order_for_any_ranks_and_buckets() {
    for case in 0..300 {
        let mut rng = Rng::new(&[case]);
        let buckets = random_buckets(&mut rng);
        let world_size = 1 + rng.below(4);
        let smallest_step = (buckets.iter().map(|b| b.0).min().unwrap() * world_size) as u64;
        let keep = case % 2 == 0;
        let samples = rng.below(90) as u64 + if keep { 1 } else { smallest_step };
        let whole = take(&mut epoch_one(&plans(samples, &[], 1, false)), usize::MAX);

        let plans = plans(samples, &buckets, world_size, keep);
        let rows = take(&mut epoch_one(&plans), usize::MAX);
        let dropped = plans[0].dropped_in(1);
        assert_eq!(rows, whole[..(samples - dropped) as usize], "case {case}");
        assert!(dropped < if keep { 1 } else { smallest_step }, "case {case}");
        for plan in &plans {
            assert_eq!(plan.epochs(1..2).count() as u64, plan.steps_in(1), "case {case}");
        }
    }
}

#[test]
fn resumes_on_other_ranks_without_repeats_or_gaps() {
    for case in 0..200 {
        let mut rng = Rng::new(&[case]);
        let samples = 80 + rng.below(60) as u64;
        let mut random_ranks =
            || epoch_one(&plans(samples, &random_buckets(&mut rng), 1 + rng.below(4), true));
        let mut before = random_ranks();
        let after = random_ranks();
        let mut rows = take(&mut before, case as usize % 12);
        let saved = serde_json::to_string(&before[0].cursor()).unwrap();
        assert!(before.iter().all(|rank| rank.cursor() == before[0].cursor()));

        let cursor: Cursor = serde_json::from_str(&saved).unwrap();
        let mut after: Vec<_> = after.into_iter().map(|s| s.resume(&cursor).unwrap()).collect();
        rows.extend(take(&mut after, usize::MAX));
        assert_eq!(rows, take(&mut epoch_one(&plans(samples, &[], 1, false)), usize::MAX));
    }
}

#[test]
fn epochs_differ_unless_unshuffled() {
    let mut config = config(50, 0, 1);
    let orders = |config: &_| -> Vec<Vec<u64>> {
        let steps = Plan::new(50, config).unwrap().epochs(0..2);
        steps.map(|step| step.rows().map(|row| row.index).collect()).collect()
    };
    assert_ne!(orders(&config)[0], orders(&config)[1]);
    config.shuffle = false;
    assert_eq!(orders(&config), vec![(0..50).collect::<Vec<_>>(); 2]);
}

#[test]
fn buckets_are_drawn_by_weight() {
    let plan = &plans(40_000, &[(1, 1.0), (2, 0.0), (4, 3.0)], 1, false)[0];
    let mut counts = [0.0_f64; 3];
    plan.epochs(0..1).for_each(|step| counts[step.bucket()] += 1.0);
    assert_eq!(counts[1], 0.0);
    assert!((counts[2] / counts[0] - 3.0).abs() < 0.2, "{counts:?}");
}

#[test]
fn a_small_dataset_is_an_error_with_the_numbers_and_the_ways_out() {
    assert_eq!(
        Plan::new(63, &config(32, 0, 2)).unwrap_err().to_string(),
        "63 sample(s) cannot fill one step of 32 on each of 2 rank(s); lower the batch size, use \
         fewer ranks, or keep the remainder"
    );
    assert!(Plan::new(5, &config(0, 0, 1)).unwrap_err().to_string().contains("batch_size"));
}

#[test]
fn a_stored_cursor_opens_and_a_foreign_or_newer_one_is_refused() {
    let stored = include_str!("../../../../fixtures/v1/cursor.json");
    let cursor: Cursor = serde_json::from_str(stored).unwrap();
    let mut config = config(2, 0, 1);
    let resume = |samples, config: &_, first| {
        let steps = Plan::new(samples, config).unwrap().epochs(first..);
        steps.resume(&cursor).map_err(|error| error.to_string())
    };
    let step = resume(10, &config, 0).unwrap().next().unwrap();
    assert_eq!(step.rows().map(|row| row.index).collect::<Vec<_>>(), [2, 3]);

    assert!(resume(11, &config, 0).unwrap_err().contains("other data"));
    assert!(resume(10, &config, 2).unwrap_err().contains("start at epoch 2"));
    config.seed = 1;
    assert!(resume(10, &config, 0).unwrap_err().contains("another seed"));
    let with_content =
        r#"{"version":2,"epoch":0,"place":2,"fingerprint":"0123456789abcdef00000000000000ff"}"#;
    assert_eq!(
        serde_json::to_string(&serde_json::from_str::<Cursor>(with_content).unwrap()).unwrap(),
        with_content
    );
    let with_cache = with_content.replace("n\":2", "n\":3").replace("ff", "ff00000000000000ee");
    let cursor: Cursor = serde_json::from_str(&with_cache).unwrap();
    assert_eq!(serde_json::to_string(&cursor).unwrap(), with_cache);
    let short =
        serde_json::from_str::<Cursor>(&with_content.replace("n\":2", "n\":3")).unwrap_err();
    assert!(short.to_string().contains("is cut short"), "{short}");
    let newer = serde_json::from_str::<Cursor>(&stored.replace("n\":1", "n\":4")).unwrap_err();
    assert!(newer.to_string().contains("upgrade Tallow"));
}
