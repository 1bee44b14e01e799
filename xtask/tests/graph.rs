//! Holds the crates' dependency graph, which `docs/reference/architecture.md` explains.

use std::collections::BTreeSet;

use xshell::{Shell, cmd};

/// Each library, and the others that it may use. `tallow-check`, `tallow-python`, `tallow` and the examples use any.
const USES: &[(&str, &str)] = &[
    ("dbg-log", "tallow-cuda"),
    ("tallow-anndata", "tallow-files"),
    ("tallow-cells", "tallow-anndata tallow-delta tallow-files tallow-loader"),
    ("tallow-cuda", ""),
    ("tallow-delta", "tallow-files"),
    ("tallow-files", ""),
    ("tallow-go", "tallow-files tallow-tfrecord tallow-tokens"),
    ("tallow-loader", "tallow-cuda"),
    ("tallow-mlflow", "dbg-log tallow-files tallow-runs"),
    ("tallow-multiview", "tallow-files tallow-loader"),
    ("tallow-ops", "tallow-cuda"),
    ("tallow-runs", "dbg-log tallow-files tallow-tfrecord"),
    ("tallow-telemetry", ""),
    ("tallow-tfrecord", "tallow-files"),
    ("tallow-tokens", "tallow-files tallow-loader tallow-tfrecord"),
    ("tallow-train", "tallow-cuda tallow-files tallow-loader tallow-ops"),
    ("xtask", ""),
];

fn dependencies(package: &str, flags: &[&str]) -> BTreeSet<String> {
    let sh = Shell::new().unwrap();
    let tree = cmd!(sh, "cargo tree --locked -p {package} -e normal --prefix none {flags...}")
        .read()
        .unwrap();
    tree.lines().skip(1).map(|line| line.split(' ').next().unwrap().to_owned()).collect()
}

#[test]
fn each_crate_uses_only_those_of_its_row() {
    for (package, expected) in USES {
        let direct = dependencies(package, &["--depth=1", "--all-features"]);
        let ours =
            direct.into_iter().filter(|name| name.starts_with("tallow") || name == "dbg-log");
        assert_eq!(Vec::from_iter(ours).join(" "), *expected, "{package}");
    }
    for entry in std::fs::read_dir("../crates").unwrap() {
        let name = entry.unwrap().file_name();
        assert!(
            name == "tallow"
                || name == "tallow-check"
                || name == "tallow-python"
                || USES.iter().any(|(known, _)| name == *known),
            "{name:?}"
        );
    }
}

#[test]
fn heavy_dependencies_come_only_where_they_are_the_point() {
    let heavy = |package, flags| {
        let all = dependencies(package, flags);
        Vec::from_iter(
            ["candle-core", "ureq", "h2", "hdf5-pure", "mpi", "parquet", "pyo3", "tar"]
                .into_iter()
                .filter(|name| all.contains(*name)),
        )
    };
    for (package, _) in USES {
        let expected: &[&str] = match *package {
            "tallow-cuda" | "tallow-ops" | "tallow-train" => &["candle-core"],
            "tallow-mlflow" => &["ureq"],
            "tallow-anndata" | "tallow-cells" => &["hdf5-pure"],
            _ => &[],
        };
        assert_eq!(heavy(package, &[]), expected, "{package}");
    }
    assert_eq!(heavy("tallow", &["--no-default-features", "--features=smi"]), ["h2"]);
    assert_eq!(heavy("tallow-python", &[]), ["ureq", "h2", "hdf5-pure", "parquet", "tar"]);
    let of_the_wheel = heavy("tallow-python", &["--all-features"]);
    assert_eq!(of_the_wheel, ["candle-core", "ureq", "h2", "hdf5-pure", "parquet", "pyo3", "tar"]);
    let of_the_check = heavy("tallow", &["--no-default-features", "--features=check"]);
    assert_eq!(of_the_check, ["candle-core", "ureq", "h2", "hdf5-pure"]);
}

#[test]
fn the_feature_cuda_of_any_crate_turns_on_all_that_a_gpu_needs() {
    let sh = Shell::new().unwrap();
    let with_tensors = "dbg-log tallow tallow-cells tallow-check tallow-go tallow-loader \
        tallow-mlflow tallow-multiview tallow-ops tallow-tokens tallow-train";
    for package in with_tensors.split(' ') {
        let format = "{lib} {f}";
        let tree = cmd!(sh, "cargo tree --locked -p {package} -F cuda --prefix none -f {format}");
        let tree = tree.read().unwrap();
        for needed in ["tallow_cuda", "candle_core", "candle_nn"] {
            let line = tree.lines().find(|line| line.starts_with(needed)).unwrap_or_default();
            assert!(line.split([' ', ',']).any(|word| word == "cuda"), "{package}: {needed}");
        }
    }
}
