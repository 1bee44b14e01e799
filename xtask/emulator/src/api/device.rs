//! The driver's calls for devices, contexts and errors.

use std::ffi::{c_char, c_int, c_uint, c_void};

use super::{Out, call, driver_call, explain, write_text};
use crate::driver::{CURRENT, Handle};
use crate::error::{Result, Status, fail};
use crate::settings::{CUDA_VERSION, DEVICE_BYTES, DEVICE_NAME, SETTINGS};

pub(super) fn uuid(device: usize) -> [u8; 16] {
    [0x11 * (device as u8 + 1); 16]
}

pub(super) fn pci_bus(device: usize) -> u32 {
    device as u32 + 1
}

/// An H100's, but for what the compute capability decides.
fn attribute(which: c_int, device: usize) -> Result<usize> {
    Ok(match which {
        // The most threads of a block, in all and along x, y and z.
        1..=3 => 1024,
        4 => 64,
        // The most blocks of a grid, along x, y and z.
        5 => i32::MAX as usize,
        6 | 7 => 65535,
        // Shared memory for a block that has not asked for more.
        8 => 48 << 10,
        // The warp's size.
        10 => 32,
        // Multiprocessors.
        16 => 132,
        // It can map host memory, has unified addresses and has memory pools.
        19 | 41 | 115 => 1,
        // The PCI bus, device and domain.
        33 => pci_bus(device) as usize,
        34 | 50 => 0,
        // The memory's clock in kHz, its bus in bits, and the L2 cache's bytes.
        36 => 2_619_000,
        37 => 5120,
        38 => 50 << 20,
        // The most threads of a multiprocessor.
        39 => 2048,
        // The compute capability's two parts.
        75 => SETTINGS.capability / 10,
        76 => SETTINGS.capability % 10,
        // Shared memory for a block that asks.
        97 => SETTINGS.max_shared_bytes(),
        _ => fail!(NotSupported, "the attribute {which} is not modelled"),
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(_flags: c_uint) -> c_int {
    driver_call("cuInit", |mut driver| driver.initialise())
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: Out<c_int>) -> c_int {
    driver_call("cuDriverGetVersion", |_| version.set(CUDA_VERSION))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: Out<c_int>) -> c_int {
    driver_call("cuDeviceGetCount", |driver| count.set(driver.device_count()? as c_int))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(device: Out<c_int>, ordinal: c_int) -> c_int {
    driver_call("cuDeviceGet", |driver| device.set(driver.device_number(ordinal)? as c_int))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: Out<c_int>, which: c_int, device: c_int) -> c_int {
    driver_call("cuDeviceGetAttribute", |driver| {
        value.set(attribute(which, driver.device_number(device)?)? as c_int)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetName(name: *mut c_char, capacity: c_int, device: c_int) -> c_int {
    driver_call("cuDeviceGetName", |driver| {
        driver.device_number(device)?;
        // SAFETY: the call's contract.
        unsafe { write_text(DEVICE_NAME, name, capacity.max(0) as usize) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetPCIBusId(id: *mut c_char, capacity: c_int, device: c_int) -> c_int {
    driver_call("cuDeviceGetPCIBusId", |driver| {
        let address = format!("0000:{:02X}:00.0", pci_bus(driver.device_number(device)?));
        // SAFETY: the call's contract.
        unsafe { write_text(&address, id, capacity.max(0) as usize) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetUuid_v2(bytes: Out<[u8; 16]>, device: c_int) -> c_int {
    driver_call("cuDeviceGetUuid", |driver| bytes.set(uuid(driver.device_number(device)?)))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetUuid(bytes: Out<[u8; 16]>, device: c_int) -> c_int {
    cuDeviceGetUuid_v2(bytes, device)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceTotalMem_v2(bytes: Out<u64>, device: c_int) -> c_int {
    driver_call("cuDeviceTotalMem", |driver| {
        driver.device_number(device)?;
        bytes.set(DEVICE_BYTES)
    })
}

/// A context's handle is its device's number plus one.
#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(context: Out<Handle>, device: c_int) -> c_int {
    driver_call("cuDevicePrimaryCtxRetain", |mut driver| {
        let device = driver.device_number(device)?;
        driver.devices[device].context_users += 1;
        context.set(device + 1)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRelease_v2(device: c_int) -> c_int {
    driver_call("cuDevicePrimaryCtxRelease", |mut driver| {
        let number = driver.device_number(device)?;
        let device = &mut driver.devices[number];
        if device.context_users == 0 {
            fail!(InvalidContext, "the context has not been retained");
        }
        device.context_users -= 1;
        if device.context_users == 0 {
            device.fault = None;
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCurrent(context: Out<Handle>) -> c_int {
    let current = CURRENT.get().map_or(0, |device| device + 1);
    call("cuCtxGetCurrent", |status| status as c_int, || context.set(current))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetCurrent(context: Handle) -> c_int {
    driver_call("cuCtxSetCurrent", |driver| {
        if context > driver.device_count()? {
            fail!(InvalidContext, "{context:#x} is not a context");
        }
        CURRENT.set(context.checked_sub(1));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetDevice(device: Out<c_int>) -> c_int {
    driver_call("cuCtxGetDevice", |driver| device.set(driver.current_device()? as c_int))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSynchronize() -> c_int {
    driver_call("cuCtxSynchronize", |driver| {
        let clock = driver.streams.device_clock(driver.current_device()?);
        driver.wait(&clock);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(code: c_int, message: Out<*const c_char>) -> c_int {
    let explanation = explain(|status| status as c_int == code);
    call("cuGetErrorString", |status| status as c_int, || message.set(explanation))
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(code: c_int, name: Out<*const c_char>) -> c_int {
    cuGetErrorString(code, name)
}

/// NVRTC asks for a private interface, to the driver's cache. Refused, it compiles without one.
#[unsafe(no_mangle)]
extern "C" fn cuGetExportTable(_table: *mut c_void, _id: *const c_void) -> c_int {
    Status::NotSupported as c_int
}
