//! The Python package `tallow`: it converts arguments, calls a library, and hands arrays to NumPy.
//!
//! No Rust thread ever takes the GIL. So loading goes on however busy Python is, and a thread that
//! holds the GIL can always wait for one.

#![cfg(feature = "python")]

mod arguments;
mod background;
mod batches;
mod datasets;
mod delta;
mod dicts;
mod errors;
mod image;
mod loader;
mod names;
mod open;
mod position;
mod progress;
mod records;
mod run;
mod saved_runs;
mod scorer;
mod settings;
mod share;
mod source;
mod tensors;
mod torch;
mod warnings;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs a command line as the `tallow` command, and gives its exit status. It takes over the
/// process's signals, so only `python -m tallow` calls it.
#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    warnings::print_as_the_command();
    py.detach(|| tallow::run(arguments))
}

#[pymodule]
fn _tallow(module: &Bound<'_, PyModule>) -> PyResult<()> {
    warnings::install(module)?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(run_command, module)?)?;
    module.add_class::<batches::Batches>()?;
    module.add_class::<datasets::Cells>()?;
    module.add_class::<datasets::Go>()?;
    module.add_class::<datasets::Scenes>()?;
    module.add_class::<datasets::Tokens>()?;
    module.add_class::<delta::DeltaCache>()?;
    module.add_class::<delta::DeltaWriter>()?;
    module.add_class::<loader::Loader>()?;
    module.add_class::<records::ExampleReader>()?;
    module.add_class::<records::RecordReader>()?;
    module.add_class::<records::RecordWriter>()?;
    module.add_class::<saved_runs::Runs>()?;
    module.add_class::<saved_runs::SavedRun>()?;
    module.add_class::<scorer::ChangeScorer>()?;
    module.add_class::<run::Run>()
}
