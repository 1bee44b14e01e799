//! CUDA's kernels: for each operation a `.cu` file, and a `.rs` file that launches them.
//!
//! NVRTC compiles a source when it is first needed, so this module builds without a toolkit. It is
//! used wherever `tallow-cuda` finds a GPU.

mod activation;
mod adamw;
mod attention;
mod columns;
mod cross_entropy;
mod embedding;
mod faults;
mod indices;
mod launches;
mod linear;
mod noise;
mod norm;
mod output_loss;
mod rotary;
mod softmax;
#[cfg(all(test, feature = "cuda"))]
mod spills;
mod trial;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use candle_core::{DType, Device, Result, Shape, Tensor, bail};
use tallow_cuda::{Argument, Gpu, Kernel, Launch, Product, Source};

use self::faults::Faults;
pub(crate) use self::trial::Tried;

/// What every source starts with.
const PRELUDE: &str = include_str!("prelude.cuh");
/// As in the prelude: the numbers that a thread moves at a time, and the threads of a warp.
const PACK: usize = 8;
const WARP: usize = 32;

static CARDS: Mutex<Vec<Arc<Card>>> = Mutex::new(Vec::new());

/// Waits for the device, and gives the error of any id, label or position that was out of range.
///
/// On CUDA, indices are checked on the device, so that no step waits for it. The rows of a bad
/// index hold NaN, and this crate's AdamW moves no weight until the error has been returned. It is
/// returned by this call, or by the first operation after the device has found it. The device stays
/// usable.
pub fn synchronize(device: &Device) -> Result<()> {
    device.synchronize()?;
    Cuda::of(device)?.map_or(Ok(()), |cuda| cuda.0.faults.check())
}

/// The back end, on one device.
#[derive(Clone)]
pub(crate) struct Cuda(Arc<Card>);

struct Card {
    device: Device,
    gpu: Arc<dyn Gpu>,
    faults: Faults,
    /// The trials that the kernels have passed, by name, variant and type.
    passed: Mutex<HashSet<(&'static str, usize, DType)>>,
}

impl Cuda {
    /// `None` for another kind of device, or without the feature `cuda`.
    pub(crate) fn of(device: &Device) -> Result<Option<Self>> {
        let mut cards = CARDS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(card) = cards.iter().find(|card| card.device.same_device(device)) {
            return Ok(Some(Self(card.clone())));
        }
        let Some(gpu) = tallow_cuda::gpu(device)? else { return Ok(None) };
        if !gpu.has_memory_pool() {
            // Without one the driver refuses a tensor of no size, which every handle of the graph is.
            bail!(
                "tallow-ops needs CUDA's memory pools, and {} has none; on a virtual GPU, turn on \
                 unified memory",
                gpu.name()
            );
        }
        let faults = Faults::new(&*gpu, device)?;
        let card = Arc::new(Card { device: device.clone(), gpu, faults, passed: Mutex::default() });
        cards.push(card.clone());
        Ok(Some(Self(card)))
    }

    /// An uninitialised tensor, for a kernel or a product to write.
    #[allow(unsafe_code, reason = "zeroing it first would be a launch and a pass over it")]
    fn unwritten(&self, shape: impl Into<Shape>, dtype: DType) -> Result<Tensor> {
        // SAFETY: any bits are a number, and the host reads none until they have been written. The
        // emulator fills new memory with NaN, so the tests show a number that a kernel leaves out.
        unsafe { Tensor::empty(shape, dtype, &self.0.device) }
    }

    fn unwritten_like(&self, tensor: &Tensor) -> Result<Tensor> {
        self.unwritten(tensor.shape(), tensor.dtype())
    }

    #[allow(unsafe_code, reason = "a kernel can touch any memory of the device")]
    fn launch(&self, kernel: Kernel, grid: Grid, arguments: Vec<Argument<'_>>) -> Result<()> {
        launches::note_launch(kernel.name);
        let Grid { blocks, threads, shared_bytes } = grid;
        // SAFETY: only this module's launchers call this, each for the kernel in the file beside it and
        // with sizes that it takes from the tensors. The emulator checks every access in the tests.
        unsafe { self.0.gpu.launch(&Launch { kernel, blocks, threads, shared_bytes, arguments }) }
    }

    /// Sets `output` to `left` × `right`, or adds that to it.
    fn multiply(
        &self,
        left: &Tensor,
        right: &Tensor,
        output: &Tensor,
        is_added: bool,
    ) -> Result<()> {
        launches::note_launch("cuBLAS");
        self.0.gpu.multiply(&Product { left, right, output, is_added })
    }
}

/// A source's kernel for one type of number, with any further macros.
fn kernel(
    source: &'static Source,
    name: &'static str,
    dtype: DType,
    macros: &[(&str, usize)],
) -> Kernel {
    let mut defines = vec![format!("ELEMENT={}", dtype.as_str())];
    defines.extend(macros.iter().map(|(name, value)| format!("{name}={value}")));
    Kernel { source, name, defines }
}

/// A kernel's arguments. A tensor stands for its address. One that the kernel writes to must be
/// wrapped in `Write`.
macro_rules! arguments {
    ($($argument:expr),* $(,)?) => {
        vec![$(tallow_cuda::Argument::from($argument)),*]
    };
}
use arguments;

#[derive(Clone, Copy)]
struct Grid {
    blocks: [usize; 2],
    threads: usize,
    shared_bytes: usize,
}

impl Grid {
    fn blocks(count: usize, threads: usize) -> Self {
        Self { blocks: [count, 1], threads, shared_bytes: 0 }
    }

    /// At least this many threads.
    fn threads(count: usize) -> Self {
        Self::blocks(count.div_ceil(256), 256)
    }

    /// A thread for each pack of this many numbers.
    fn packs(numbers: usize) -> Self {
        Self::threads(numbers.div_ceil(PACK))
    }

    /// At least this many warps.
    fn warps(count: usize) -> Self {
        Self::blocks(count.div_ceil(4), 4 * WARP)
    }

    /// A block for each row, in which a thread has about four packs.
    fn rows(count: usize, width: usize) -> Self {
        Self::blocks(count, width.div_ceil(4 * PACK).next_multiple_of(WARP).min(1024))
    }
}
