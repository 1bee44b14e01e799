//! Keeps the targets alive between runs of the fuzzer.

use tallow_fuzz::TARGETS;
use tallow_loader::Rng;

#[test]
fn each_reader_takes_its_seeds_and_survives_changed_ones() {
    for target in TARGETS {
        for (number, seed) in (0..).zip((target.seeds)()) {
            assert!(target.run(&seed), "{} refuses its seed {number}", target.name);
            let mut rng = Rng::new(&[number]).named(target.name);
            let mut change = || {
                let mut changed = seed.clone();
                for _ in 0..=rng.below(8) {
                    changed[rng.below(seed.len())] = rng.below(256) as u8;
                }
                changed
            };
            (0..100).for_each(|_| _ = target.run(&change()));
        }
    }
}
