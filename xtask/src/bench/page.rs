//! Puts the results into `docs/performance.md`, and draws its chart.

use std::fmt::Write;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::comparison::{Comparison, median};
use crate::peers;

const PAGE: &str = "docs/performance.md";
const MARK: &str = "<!-- `cargo xtask bench` writes everything below this line. -->\n";

pub fn write(sh: &Shell, tables: &str, comparisons: &[Comparison]) -> Result<()> {
    let page = sh.read_file(PAGE)?;
    let (prose, _) = page.split_once(MARK).context("the page has lost its mark")?;
    let results = format!(
        "## Results\n\n{}\n\n![The ratios of the table below](performance.svg)\n\n{tables}",
        setting(sh)?
    );
    sh.write_file("docs/performance.svg", chart(comparisons)?)?;
    Ok(sh.write_file(PAGE, format!("{prose}{MARK}\n{results}"))?)
}

/// The hardware and the versions.
fn setting(sh: &Shell) -> Result<String> {
    let cpu = sh.read_file("/proc/cpuinfo")?;
    let fact = |name| {
        cpu.lines()
            .find_map(|line| line.strip_prefix(name)?.split_once(": "))
            .map_or("unknown", |(_, value)| value)
    };
    let mut versions = vec![cmd!(sh, "rustc --version").read()?.split(" (").take(1).collect()];
    for (environment, packages) in [
        (peers::TENSORFLOW, &["tensorflow-cpu"][..]),
        (peers::TORCH, &["torch", "numba", "pillow", "opencv-python-headless", "anndata"]),
        (peers::SCANPY, &["annbatch"]),
        (peers::LITDATA, &["litdata"]),
        (peers::TRAINERS, &["transformers", "peft", "datasets"]),
        (peers::MLFLOW, &["mlflow"]),
        (peers::SGFMILL, &["sgfmill"]),
    ] {
        let python = environment.python(sh)?;
        let script = "import sys, importlib.metadata as m; print(', '.join(f'{p} {m.version(p)}' for p in sys.argv[1:]))";
        versions.push(cmd!(sh, "{python} -c {script} {packages...}").read()?);
    }
    let exporter = cmd!(sh, "prometheus-node-exporter --version").read()?;
    versions.push(format!("node_exporter {}", exporter.split(' ').nth(2).unwrap_or("unknown")));
    let cores = std::thread::available_parallelism()?;
    Ok(format!(
        "On {cores} cores of {} (family {}, {} AVX-512), with {}.",
        fact("model name"),
        fact("cpu family"),
        if fact("flags").contains("avx512f") { "with" } else { "without" },
        versions.join(", ")
    ))
}

/// A bar from 1× for each median, on a logarithmic axis, and a line for its range.
fn chart(comparisons: &[Comparison]) -> Result<String> {
    let x = |ratio: f64| 530.0 + 80.0 * ratio.clamp(0.05, 1000.0).log10();
    let height = 22 * comparisons.len() + 36;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="830" height="{height}" font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="#fff"/>"##
    );
    for tick in [0.1, 1.0, 10.0, 100.0, 1000.0] {
        write!(
            svg,
            r##"<path d="M{0} 22V{height}" stroke="#ddd"/><text x="{0}" y="15" text-anchor="middle" fill="#555">{tick}×</text>"##,
            x(tick)
        )?;
    }
    for (y, Comparison { name, peer, ratios, .. }) in (28..).step_by(22).zip(comparisons) {
        let (ratio, [low, high]) =
            (median(ratios), [0, ratios.len() - 1].map(|end| x(ratios[end])));
        let left = x(ratio.min(1.0));
        let width = (x(ratio) - x(1.0)).abs();
        let colour = if ratio < 1.0 { "#e69f00" } else { "#56a4e0" };
        write!(
            svg,
            "\n<text x=\"8\" y=\"{}\">{name} <tspan fill=\"#666\">· {peer}</tspan></text>",
            y + 12
        )?;
        write!(
            svg,
            r#"<rect x="{left:.1}" y="{y}" width="{width:.1}" height="16" fill="{colour}"/>"#
        )?;
        write!(svg, r##"<path d="M{low:.1} {}H{high:.1}" stroke="#000"/>"##, y + 8)?;
        write!(
            svg,
            r#"<text x="{:.1}" y="{}">{ratio:.1}×</text>"#,
            high.max(x(1.0)) + 5.0,
            y + 12
        )?;
    }
    Ok(svg + "\n</svg>\n")
}
