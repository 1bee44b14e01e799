//! Compiles kernels with NVRTC, keeps them, and launches them.

use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use candle_core::cuda::WrapErr;
use candle_core::cuda::cudarc::driver::sys::CUfunction_attribute;
use candle_core::cuda::cudarc::driver::{CudaContext, CudaFunction, CudaModule, result};
use candle_core::cuda::cudarc::nvrtc::{CompileError, CompileOptions, compile_ptx_with_opts};
use candle_core::{CudaDevice, Result, bail};

use super::addresses::Uses;
use crate::{Argument, Kernel, Launch};

/// The driver compiles PTX for any newer card, which NVRTC may not know of.
const NEWEST_TARGET: (u32, u32) = (9, 0);
const MOST_BLOCKS: [usize; 2] = [i32::MAX as usize, u16::MAX as usize];

/// A card's ordinal, a source's name and its defines. All openings of a card share their modules.
type ModuleKey = (usize, &'static str, Vec<String>);

static MODULES: LazyLock<Mutex<HashMap<ModuleKey, Module>>> = LazyLock::new(Mutex::default);

struct Module {
    loaded: Arc<CudaModule>,
    functions: HashMap<&'static str, Function>,
}

struct Function {
    loaded: CudaFunction,
    /// The dynamic shared memory that it has been allowed.
    shared_bytes: usize,
}

pub(super) fn compile(kernel: &Kernel, (major, minor): (u32, u32)) -> Result<String> {
    let name = kernel.source.name;
    let mut options = vec![format!("--gpu-architecture=compute_{major}{minor}")];
    options.push("--std=c++17".into());
    options.extend(kernel.defines.iter().map(|define| format!("-D{define}")));
    let options = CompileOptions { options, name: Some(name.into()), ..CompileOptions::default() };
    match compile_ptx_with_opts(kernel.source.parts.concat(), options) {
        Ok(ptx) => Ok(ptx.to_src()),
        Err(CompileError::CompileError { log, .. }) => {
            bail!("NVRTC does not compile {name}: {}", log.to_string_lossy())
        }
        Err(error) => bail!("NVRTC does not compile {name}: {error}"),
    }
}

fn function(
    context: &Arc<CudaContext>,
    capability: (u32, u32),
    launch: &Launch<'_>,
) -> Result<CudaFunction> {
    use std::collections::hash_map::Entry::{Occupied, Vacant};

    let kernel = &launch.kernel;
    let mut modules = MODULES.lock().unwrap_or_else(PoisonError::into_inner);
    let module =
        match modules.entry((context.ordinal(), kernel.source.name, kernel.defines.clone())) {
            Occupied(entry) => entry.into_mut(),
            Vacant(entry) => {
                let ptx = compile(kernel, capability.min(NEWEST_TARGET))?;
                let loaded = context.load_module(ptx.into()).w()?;
                entry.insert(Module { loaded, functions: HashMap::new() })
            }
        };
    let function = match module.functions.entry(kernel.name) {
        Occupied(entry) => entry.into_mut(),
        Vacant(entry) => {
            let loaded = module.loaded.load_function(kernel.name).w()?;
            entry.insert(Function { loaded, shared_bytes: 0 })
        }
    };
    if launch.shared_bytes > function.shared_bytes {
        let attribute = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        function.loaded.set_attribute(attribute, launch.shared_bytes as i32).w()?;
        function.shared_bytes = launch.shared_bytes;
    }
    Ok(function.loaded.clone())
}

/// # Safety
///
/// As for [`Gpu::launch`](crate::Gpu::launch).
pub(super) unsafe fn launch(
    device: &CudaDevice,
    capability: (u32, u32),
    launch: &Launch<'_>,
) -> Result<()> {
    let name = launch.kernel.name;
    let [along_x, along_y] = launch.blocks;
    if along_x == 0 || along_y == 0 {
        return Ok(());
    }
    if along_x > MOST_BLOCKS[0] || along_y > MOST_BLOCKS[1] {
        bail!("the kernel {name} cannot have a grid of {along_x} × {along_y} blocks");
    }
    let stream = device.cuda_stream();
    stream.context().bind_to_thread().w()?;
    let function = function(stream.context(), capability, launch)
        .map_err(|error| error.context(format!("the kernel {name} does not load")))?;

    let mut uses = Uses::new(device);
    let mut words = Vec::new();
    let mut starts = Vec::new();
    for argument in &launch.arguments {
        starts.push(words.len());
        encode(argument, &mut uses, &mut words)?;
    }
    let first_word = words.as_mut_ptr();
    let mut parameters: Vec<*mut c_void> =
        starts.into_iter().map(|start| first_word.wrapping_add(start).cast()).collect();
    uses.queue(|stream| {
        // SAFETY: each parameter points into `words`, and the caller vouches for the kernel.
        let queued = unsafe {
            result::launch_kernel(
                function.cu_function(),
                (along_x as u32, along_y as u32, 1),
                (launch.threads as u32, 1, 1),
                launch.shared_bytes as u32,
                stream.cu_stream(),
                &mut parameters,
            )
        };
        queued.w().map_err(|error| error.context(format!("the kernel {name} does not launch")))
    })
}

/// Appends an argument as 64-bit words. A float takes the low half of its word, which comes first
/// in memory on every processor that CUDA runs on.
fn encode<'a>(argument: &Argument<'a>, uses: &mut Uses<'a>, words: &mut Vec<u64>) -> Result<()> {
    match argument {
        Argument::Read(tensor) => words.push(uses.read(tensor)?),
        Argument::Write(tensor) => words.push(uses.write(tensor)?),
        Argument::Null => words.push(0),
        Argument::Integer(number) => words.push(*number as u64),
        Argument::Float(number) => words.push(number.to_bits().into()),
        Argument::Struct(fields) => {
            for field in fields {
                encode(field, uses, words)?;
            }
        }
    }
    Ok(())
}
