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
mod loader;
mod open;
mod position;
mod records;
mod run;
mod source;
mod torch;
mod warnings;

use pyo3::prelude::*;

#[pymodule]
fn _tallow(module: &Bound<'_, PyModule>) -> PyResult<()> {
    warnings::install(module)?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<batches::Batches>()?;
    module.add_class::<datasets::Cells>()?;
    module.add_class::<datasets::Scenes>()?;
    module.add_class::<datasets::Tokens>()?;
    module.add_class::<delta::DeltaCache>()?;
    module.add_class::<delta::DeltaWriter>()?;
    module.add_class::<loader::Loader>()?;
    module.add_class::<records::ExampleReader>()?;
    module.add_class::<records::RecordReader>()?;
    module.add_class::<records::RecordWriter>()?;
    module.add_class::<run::Run>()
}
