//! An `nvcc` for candle's build script, which leaves out the kernels for quantised and
//! mixture-of-experts inference. Tallow calls none of them, and they take 18 minutes to compile.
//!
//! It is this same program, under another name.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::build::{copy_aside, target_dir};

const NAME: &str = "quick-nvcc";

/// Where candle's build script notes which of its outputs are up to date.
const BUILD_CACHE: &str = ".cudaforge_cache.json";

/// Gives the path for `$NVCC`. It is the same every time, since a new one would compile candle again.
pub fn install(sh: &Shell) -> Result<PathBuf> {
    let program = target_dir(sh).join("cuda").join(NAME);
    // A build of the workspace replaces this program's file while it runs, so `current_exe` may
    // name a deleted file. This link still opens.
    copy_aside(sh, Path::new("/proc/self/exe"), &program)?;
    Ok(program)
}

/// Whether this process was started as the compiler.
pub fn is_called() -> bool {
    env::args_os().next().is_some_and(|program| Path::new(&program).ends_with(NAME))
}

pub fn run(sh: &Shell, arguments: &[String]) -> Result<()> {
    let has = |flag: &str| arguments.iter().any(|argument| argument == flag);
    let is_quantised = arguments.last().is_some_and(|source| source.ends_with("quantized.cu"));
    if has("--ptx") && is_quantised {
        let folder = path_after(arguments, "--output-directory")?;
        sh.write_file(folder.join("quantized.ptx"), "")?;
    } else if has("-c") {
        sh.write_file(path_after(arguments, "-o")?, "")?;
    } else if has("--lib") {
        write_library(sh, path_after(arguments, "-o")?)?;
    } else {
        cmd!(sh, "nvcc {arguments...}").quiet().run()?;
    }
    Ok(())
}

fn path_after<'a>(arguments: &'a [String], flag: &str) -> Result<&'a Path> {
    let pair = arguments.windows(2).find(|pair| pair[0] == flag);
    Ok(Path::new(&pair.with_context(|| format!("nvcc was called without {flag}"))?[1]))
}

/// Each function that candle declares says that it was left out, and aborts.
fn write_library(sh: &Shell, library: &Path) -> Result<()> {
    let mut source = String::from("#include <stdio.h>\n#include <stdlib.h>\n");
    // A build script runs in its crate's folder.
    for line in sh.read_file("src/ffi.rs")?.lines() {
        let signature = line.trim_start().strip_prefix("pub fn ");
        if let Some((name, _)) = signature.and_then(|signature| signature.split_once('(')) {
            let complaint = format!(r#"fputs("{name} was left out of this build\n", stderr);"#);
            source += &format!("void {name}(void) {{ {complaint} abort(); }}\n");
        }
    }
    let object = library.with_extension("o");
    cmd!(sh, "cc -x c -fPIC -c - -o {object}").stdin(source).quiet().run()?;
    sh.remove_path(library)?;
    cmd!(sh, "ar rcs {library} {object}").quiet().run()?;
    // Otherwise a later build with the real compiler would take the empty files for finished ones.
    Ok(sh.remove_path(library.with_file_name(BUILD_CACHE))?)
}
