//! The `tallow` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    tallow::show_warnings();
    tallow::run(std::env::args_os().collect()).into()
}
