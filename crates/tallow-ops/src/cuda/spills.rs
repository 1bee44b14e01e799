//! Asks NVIDIA's assembler, `ptxas`, whether any kernel runs out of registers.

use std::io::Write;
use std::process::{Command, Stdio};

use candle_core::DType;
use tallow_cuda::Kernel;

use super::attention::{HEAD_WIDTHS, Tiling};
use super::{adamw, columns, cross_entropy, embedding, indices, noise, norm, rotary, softmax};
use crate::activation::Activation;

/// One kernel of each source, whose build has all the others.
fn builds() -> Vec<Kernel> {
    let mut builds = vec![indices::kernel("")];
    for dtype in [DType::F32, DType::BF16] {
        let others = [
            adamw::kernel,
            columns::kernel,
            cross_entropy::kernel,
            embedding::kernel,
            noise::kernel,
            norm::kernel,
            rotary::kernel,
            softmax::kernel,
        ];
        builds.extend(others.map(|kernel| kernel("", dtype)));
        let activations = [Activation::Gelu, Activation::GeluErf, Activation::Silu];
        builds.extend(activations.map(|activation| activation.kernel("", dtype)));
    }
    for dtype in [DType::BF16, DType::F16] {
        builds.extend(HEAD_WIDTHS.map(|width| Tiling::for_heads_of(width).kernel("", dtype)));
    }
    builds
}

fn report_of_ptxas(ptx: &str, architecture: &str) -> String {
    let mut ptxas = Command::new("ptxas")
        .args(["--verbose", "--gpu-name", architecture, "--output-file", "/dev/null", "-"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("ptxas is on PATH");
    ptxas.stdin.take().unwrap().write_all(ptx.as_bytes()).unwrap();
    let output = ptxas.wait_with_output().unwrap();
    let report = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{report}");
    report
}

#[test]
fn no_kernel_spills_on_an_a100_or_an_h100() {
    let gpu = tallow_cuda::gpu(&tallow_cuda::open(0).unwrap()).unwrap().unwrap();
    for kernel in builds() {
        // Nothing in the sources tells the two apart, so one compilation serves both.
        let ptx = gpu.compile(&kernel, (8, 0)).unwrap();
        for architecture in ["sm_80", "sm_90"] {
            let report = report_of_ptxas(&ptx, architecture);
            let kernels = report.matches("Compiling entry function").count();
            let clean = report.matches(" 0 bytes spill stores, 0 bytes spill loads").count();
            assert!(
                kernels > 0 && clean >= kernels,
                "{:?} for {architecture}: {report}",
                kernel.defines
            );
            assert_eq!(clean, report.matches("bytes spill stores").count(), "{report}");
        }
    }
}
