//! The driver's calls for modules and kernels.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::Arc;

use super::{Out, driver_call, text};
use crate::counts::{self, Count};
use crate::driver::{Handle, Work};
use crate::error::{Result, fail};
use crate::machine::{self, Launch, Tally};
use crate::program::Program;
use crate::settings::SETTINGS;

/// Each optimizer step launches this kernel once.
const STEP_KERNEL: &str = "joint_norm_total";

const MAX_THREADS: u64 = 1024;
const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];

const MAX_THREADS_PER_BLOCK: c_int = 0;
const SHARED_SIZE_BYTES: c_int = 1;
const MAX_DYNAMIC_SHARED_SIZE_BYTES: c_int = 8;
const PREFERRED_SHARED_MEMORY_CARVEOUT: c_int = 9;

thread_local! {
    /// How many blocks at the end of each grid are run. With 0, all are.
    pub(super) static LAST_BLOCKS: Cell<u64> = const { Cell::new(0) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadData(module: Out<Handle>, ptx: *const c_char) -> c_int {
    driver_call("cuModuleLoadData", |mut driver| {
        let device = driver.current_device()?;
        let handle = driver.new_handle();
        // SAFETY: the call's contract.
        driver.modules.load(handle, unsafe { text(ptx) }?, device)?;
        module.set(handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleUnload(module: Handle) -> c_int {
    driver_call("cuModuleUnload", |mut driver| driver.modules.unload(module))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleGetFunction(
    function: Out<Handle>,
    module: Handle,
    name: *const c_char,
) -> c_int {
    driver_call("cuModuleGetFunction", |mut driver| {
        let spare = driver.new_handle();
        // SAFETY: the call's contract.
        function.set(driver.modules.find_kernel(module, unsafe { text(name) }?, spare)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuFuncGetAttribute(value: Out<c_int>, which: c_int, function: Handle) -> c_int {
    driver_call("cuFuncGetAttribute", |mut driver| {
        let function = driver.modules.function(function)?;
        value.set(match which {
            MAX_THREADS_PER_BLOCK => max_threads(&function.program) as c_int,
            SHARED_SIZE_BYTES => function.program.static_shared_bytes as c_int,
            MAX_DYNAMIC_SHARED_SIZE_BYTES => function.max_dynamic_shared_bytes as c_int,
            _ => fail!(NotSupported, "the attribute {which} is not modelled"),
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuFuncSetAttribute(function: Handle, which: c_int, value: c_int) -> c_int {
    driver_call("cuFuncSetAttribute", |mut driver| {
        let function = driver.modules.function(function)?;
        let room = SETTINGS.max_shared_bytes() - function.program.static_shared_bytes;
        match (which, usize::try_from(value)) {
            (MAX_DYNAMIC_SHARED_SIZE_BYTES, Ok(bytes)) if bytes <= room => {
                function.max_dynamic_shared_bytes = bytes;
            }
            (MAX_DYNAMIC_SHARED_SIZE_BYTES, _) => {
                fail!(InvalidValue, "there is room for {room} bytes of shared memory, not {value}");
            }
            // It is a hint.
            (PREFERRED_SHARED_MEMORY_CARVEOUT, _) => {}
            _ => fail!(NotSupported, "the attribute {which} is not modelled"),
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernel(
    function: Handle,
    grid_x: c_uint,
    grid_y: c_uint,
    grid_z: c_uint,
    block_x: c_uint,
    block_y: c_uint,
    block_z: c_uint,
    dynamic_shared_bytes: c_uint,
    stream: Handle,
    arguments: *const *const u8,
    extra: *const c_void,
) -> c_int {
    driver_call("cuLaunchKernel", |mut driver| {
        let stream = driver.stream(stream)?;
        let device = driver.streams.device(stream);
        let function = driver.modules.function(function)?;
        let program = Arc::clone(&function.program);
        if function.device != device {
            fail!(InvalidHandle, "{} was loaded for another device", program.name);
        }
        if !extra.is_null() {
            fail!(NotSupported, "arguments in one buffer are not modelled");
        }
        let mut launch = Launch {
            grid: [grid_x, grid_y, grid_z],
            block: [block_x, block_y, block_z],
            dynamic_shared_bytes,
            // SAFETY: the call's contract.
            parameters: unsafe { gather_arguments(&program, arguments) }?,
            first_block: 0,
        };
        check_shape(&program, &launch, function.max_dynamic_shared_bytes)
            .map_err(|error| error.at(&program.name))?;
        if LAST_BLOCKS.get() > 0 {
            launch.first_block = launch.blocks().saturating_sub(LAST_BLOCKS.get());
        }
        let mut driver = driver.await_turn(stream);
        run(&program, &launch, &mut Work::begin(&mut driver, stream, &program.name))
    })
}

/// # Safety
///
/// There is a pointer for each of the kernel's parameters, which is good for that parameter's bytes.
unsafe fn gather_arguments(program: &Program, arguments: *const *const u8) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for (index, range) in program.parameters.iter().enumerate() {
        if arguments.is_null() {
            fail!(InvalidValue, "{} was given no arguments", program.name);
        }
        bytes.resize(range.start, 0);
        // SAFETY: the caller's promise.
        bytes.extend(unsafe { std::slice::from_raw_parts(*arguments.add(index), range.len()) });
    }
    Ok(bytes)
}

fn max_threads(program: &Program) -> u64 {
    program.max_threads.map_or(MAX_THREADS, |bound| bound.min(MAX_THREADS))
}

fn check_shape(program: &Program, launch: &Launch, max_dynamic_shared_bytes: usize) -> Result<()> {
    let Launch { grid, block, dynamic_shared_bytes, .. } = *launch;
    let fits = |sizes: [u32; 3], limits: [u32; 3]| {
        sizes.iter().zip(limits).all(|(size, limit)| (1..=limit).contains(size))
    };
    if !fits(grid, MAX_GRID) {
        fail!(InvalidValue, "a card would refuse the grid {grid:?}");
    }
    if !fits(block, MAX_BLOCK) || u64::from(block.iter().product::<u32>()) > max_threads(program) {
        fail!(InvalidValue, "a card would refuse the block {block:?}");
    }
    if dynamic_shared_bytes as usize > max_dynamic_shared_bytes {
        fail!(
            InvalidValue,
            "a card would refuse {dynamic_shared_bytes} bytes of dynamic shared memory, since the \
             kernel may have {max_dynamic_shared_bytes}"
        );
    }
    Ok(())
}

fn run(program: &Program, launch: &Launch, work: &mut Work) -> Result<()> {
    let is_spoiled = SETTINGS.spoiled_kernel.as_ref() == Some(&program.name);
    let mut tally = Tally::default();
    if !is_spoiled && !SETTINGS.only_counts() {
        match machine::run(program, launch, work) {
            Ok(measured) => tally = measured,
            Err(error) => work.fault(error)?,
        }
    }
    counts::add_launch(&program.name, tally.bank_conflicts);
    counts::add(Count::Blocks, launch.blocks() - launch.first_block);
    counts::add(Count::MatrixInstructions, tally.matrix_products);

    if let Some(file) = &SETTINGS.count_file
        && program.name == STEP_KERNEL
        && let Some(step) =
            counts::end_step(work.driver.devices[work.device].pool.take_peak_bytes())
        && let Err(error) = std::fs::write(file, step)
    {
        fail!(InvalidValue, "{} cannot be written: {error}", file.display());
    }
    Ok(())
}
