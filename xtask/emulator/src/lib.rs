//! A test double for NVIDIA's libraries, which runs PTX on the CPU. Its README says what it models.
//!
//! A call comes in through `api`, which has NVIDIA's names and signatures. `driver` holds the state
//! behind them: devices, streams, memory and modules. A kernel is read by `ptx`, turned into a
//! `program` by `decode`, and run by `machine`.

#![allow(unsafe_code, reason = "it stands in for C libraries, and runs code that takes addresses")]

mod api;
mod communicator;
mod counts;
mod decode;
mod driver;
mod error;
mod machine;
mod product;
mod program;
mod ptx;
mod registers;
mod rounding;
mod settings;

pub use error::Error;

/// Reads a module and decodes each of its kernels, as loading them would, and runs none. Gives
/// each kernel's outcome.
pub fn check_ptx(source: &str) -> Result<Vec<Result<(), Error>>, Error> {
    let module = ptx::parse(source)?;
    let kernels = module.functions.iter().filter(|function| function.is_kernel);
    Ok(kernels.map(|kernel| decode::decode(&module, kernel).map(drop)).collect())
}
