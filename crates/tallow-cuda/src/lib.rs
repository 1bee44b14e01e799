//! Tallow's one way to NVIDIA's driver: devices, kernel launches, products and pinned copies.
//!
//! Cargo hands a feature only down to dependencies. So the other crates keep no CUDA code behind a
//! feature of their own: they ask [`gpu`] at run time, and `cuda` on any of them turns it on for all.
//!
//! ```
//! let device = match tallow_cuda::count()? {
//!     0 => candle_core::Device::Cpu,
//!     _ => tallow_cuda::open(0)?,
//! };
//! if let Some(gpu) = tallow_cuda::gpu(&device)? {
//!     println!("training on {}", gpu.name());
//! }
//! # Ok::<(), candle_core::Error>(())
//! ```

#[cfg(feature = "cuda")]
mod driver;
#[cfg(not(feature = "cuda"))]
#[path = "without_cuda.rs"]
mod driver;
mod gpu;
mod launch;
mod product;

use std::sync::Arc;

use candle_core::{Device, Result};

pub use self::gpu::{Gpu, Mailbox, Uploader};
pub use self::launch::{Argument, Kernel, Launch, Source};
pub use self::product::Product;

/// How many GPUs this process can open: 0 if the driver finds none, or the feature `cuda` is off.
pub fn count() -> Result<usize> {
    driver::count()
}

/// Opens a GPU for training. Tensors from two openings do not mix, so clone the device.
///
/// All threads share its one stream, which orders their work without an event for every tensor.
/// Memory that a step frees is kept for the next, until [`Gpu::release_memory`].
pub fn open(ordinal: usize) -> Result<Device> {
    driver::open(ordinal)
}

/// `None` unless this is a CUDA device and the feature `cuda` is on. The device then stays open
/// until the process ends.
pub fn gpu(device: &Device) -> Result<Option<Arc<dyn Gpu>>> {
    driver::gpu(device)
}
