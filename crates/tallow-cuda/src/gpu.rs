use candle_core::{CpuStorageRef, Result, Tensor};

use crate::{Kernel, Launch, Product};

/// An open GPU. Work is queued on the stream of its candle device, and only the methods that say
/// so wait for it.
pub trait Gpu: Send + Sync {
    /// The card's name, such as `NVIDIA H100 80GB HBM3`.
    fn name(&self) -> &str;

    /// Such as (9, 0).
    fn compute_capability(&self) -> (u32, u32);

    /// Whether this is the emulator that Tallow is tested on, whose times mean nothing.
    fn is_emulated(&self) -> bool {
        self.name() == "Tallow emulator"
    }

    /// Whether memory is allocated in the order of the stream. Some virtual GPUs cannot do that.
    fn has_memory_pool(&self) -> bool;

    /// Waits for the device, and gives the memory that no tensor holds back to the driver.
    fn release_memory(&self) -> Result<()>;

    /// The most that this process's tensors have held on the card at once.
    fn peak_bytes(&self) -> Result<u64>;

    /// A kernel's source as PTX for a compute capability.
    fn compile(&self, kernel: &Kernel, capability: (u32, u32)) -> Result<String>;

    /// Queues a kernel, which is compiled at its first launch. An empty grid launches nothing.
    ///
    /// # Safety
    ///
    /// The arguments must be those that the kernel declares. It must stay within their tensors, and
    /// write only to those that are given as [written](crate::Argument::Write).
    #[allow(unsafe_code, reason = "a kernel can touch any memory of the device")]
    unsafe fn launch(&self, launch: &Launch<'_>) -> Result<()>;

    /// Queues a matrix product.
    fn multiply(&self, product: &Product<'_>) -> Result<()>;

    /// A new mailbox, which holds zeros.
    fn mailbox(&self) -> Result<Box<dyn Mailbox>>;

    /// A new uploader, with a stream and a buffer of its own.
    fn uploader(&self) -> Result<Box<dyn Uploader>>;
}

/// Four words of host memory that kernels can write, and that the host reads without waiting.
pub trait Mailbox: Send + Sync {
    /// The address at which kernels write to it.
    fn address(&self) -> u64;

    /// The words as they are now. After a wait for the device, they hold all that its kernels
    /// wrote.
    fn read(&self) -> [u64; 4];

    /// Sets it to zeros.
    fn clear(&self);
}

/// Copies to a GPU beside its work, through pinned memory.
pub trait Uploader: Send {
    /// Waits for this copy alone. Any thread can then use the tensor.
    fn upload(&mut self, values: CpuStorageRef<'_>, shape: &[usize]) -> Result<Tensor>;
}
