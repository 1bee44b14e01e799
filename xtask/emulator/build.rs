//! Gives the library the symbol versions that a program linked against NVIDIA's asks for. Without
//! them it still runs, but the loader prints a warning for each.

use std::path::PathBuf;
use std::{env, fs, io};

const VERSIONS: &str = "libcublas.so.13 {}; libcublasLt.so.13 {}; libcurand.so.10 {};\n";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    // Only there does Rust link with LLD, which takes a second version script beside Rust's own.
    if env::var("TARGET").is_ok_and(|target| target == "x86_64-unknown-linux-gnu") {
        let script = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join("versions");
        fs::write(&script, VERSIONS)?;
        println!("cargo::rustc-cdylib-link-arg=-Wl,--version-script={}", script.display());
    }
    Ok(())
}
