use std::collections::HashMap;

use tallow_loader::{Permutation, Plan, Rng};

fn order(len: u64, seed: u64) -> Vec<u64> {
    let permutation = Permutation::new(len, Rng::new(&[seed]));
    (0..len).map(|place| permutation.at(place)).collect()
}

/// Pearson's statistic, in standard deviations from its mean under an even spread.
fn unevenness(counts: impl Iterator<Item = u32> + Clone) -> f64 {
    let cells = counts.clone().count() as f64;
    let expected = f64::from(counts.clone().sum::<u32>()) / cells;
    let statistic: f64 = counts.map(|count| (f64::from(count) - expected).powi(2) / expected).sum();
    (statistic - (cells - 1.0)) / (2.0 * (cells - 1.0)).sqrt()
}

#[test]
fn the_generator_is_splitmix64() {
    // The reference implementation's first outputs from state 0.
    let mut rng = Rng::new(&[]);
    assert_eq!([rng.next_u64(), rng.next_u64()], [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4]);
}

/// The values come from `fixtures/order.py`. If this fails, saved runs would be reordered.
#[test]
fn the_order_is_pinned() {
    for (samples, expected) in
        [(10, [1, 7, 2, 3]), (1_000_000_000, [569378332, 34346480, 566281362, 438150245])]
    {
        let plan = Plan::new(samples, &crate::config(4, 0, 1)).unwrap();
        let mut rows: Vec<_> = plan.epochs(1..).next().unwrap().rows().collect();
        assert_eq!(rows.iter().map(|row| row.index).collect::<Vec<_>>(), expected);
        assert_eq!(rows[0].rng.next_u64(), 7604911826124805788);
    }
}

#[test]
fn a_permutation_is_a_bijection_at_every_size() {
    for len in (0..300).chain([1023, 1024, 1025, 65_537]) {
        let mut seen = order(len, len);
        seen.sort_unstable();
        assert!(seen.into_iter().eq(0..len), "length {len}");
    }
}

#[test]
fn every_order_of_five_is_as_likely() {
    let mut counts = HashMap::new();
    for seed in 0..12_000 {
        *counts.entry(order(5, seed)).or_insert(0) += 1;
    }
    assert_eq!(counts.len(), 120);
    assert!(unevenness(counts.values().copied()).abs() < 4.0);
}

#[test]
fn neither_place_nor_neighbour_tells_where_a_sample_comes_from() {
    let len = 100_003;
    let order = order(len, 7);
    let mut by_place = [0; 256];
    let mut by_neighbour = [0; 256];
    let part = |x: u64| (x * 16 / len) as usize;
    for (place, pair) in (0..).zip(order.windows(2)) {
        by_place[part(place) * 16 + part(pair[0])] += 1;
        by_neighbour[(pair[0] % 16 * 16 + pair[1] % 16) as usize] += 1;
    }
    assert!(unevenness(by_place.into_iter()) < 4.0);
    assert!(unevenness(by_neighbour.into_iter()) < 4.0);
}

#[test]
fn draws_have_their_distributions() {
    let mut rng = Rng::new(&[1]);
    let normals: Vec<f64> = (0..40_000).map(|_| rng.normal()).collect();
    let moment = |power| normals.iter().map(|x| x.powi(power)).sum::<f64>() / 40_000.0;
    assert!(moment(1).abs() < 0.02 && (moment(2) - 1.0).abs() < 0.03);
    let mut pairs = HashMap::new();
    for _ in 0..6000 {
        *pairs.entry(rng.choose(&mut [0, 1, 2, 3, 4], 2).to_vec()).or_insert(0) += 1;
    }
    assert_eq!(pairs.len(), 20);
    assert!(unevenness(pairs.values().copied()).abs() < 4.0);
}

/// Released cursors hold hashes that the generator made, so the two must agree for good.
#[test]
fn a_fingerprint_equals_the_generator_s_first_draw() {
    let fingerprint = tallow_loader::Fingerprint::new().numbers([3, 4]).text("train").finish();
    assert_eq!(fingerprint, Rng::new(&[3, 4]).named("train").next_u64());
}
