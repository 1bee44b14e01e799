//! libFuzzer's entry. `FUZZ_TARGET` names the target, and its seeds go into `FUZZ_CORPUS`.
#![no_main]
#![allow(unsafe_code, missing_docs, reason = "libFuzzer's macro exports C symbols")]

use std::path::PathBuf;
use std::sync::LazyLock;

use tallow_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET is set");
    TARGETS.iter().find(|target| target.name == name).expect("FUZZ_TARGET names a target")
});

fn prepare() {
    // libFuzzer's hook aborts at once, even on a decoder's panic that the reader makes an error of.
    drop(std::panic::take_hook());
    for corpus in std::env::var_os("FUZZ_CORPUS").into_iter().map(PathBuf::from) {
        for (number, seed) in (TARGET.seeds)().into_iter().enumerate() {
            std::fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
        }
    }
}

libfuzzer_sys::fuzz_target!(init: prepare(), |input: &[u8]| {
    TARGET.run(input);
});
