//! NVML: each device's name and address, and the memory that this process holds on it. A program
//! looks NVML's functions up one by one, so those that are not here are readings that it lacks.

use std::ffi::{c_char, c_int, c_uint};

use super::device::{pci_bus, uuid};
use super::{Out, call, write_text};
use crate::driver::{self, Handle};
use crate::error::{Result, Status, fail};
use crate::settings::{CUDA_VERSION, DEVICE_BYTES, DEVICE_NAME, SETTINGS};

#[repr(C)]
#[derive(Default)]
struct PciInfo {
    short_bus_id: [u8; 16],
    domain: c_uint,
    bus: c_uint,
    device: c_uint,
    device_id: c_uint,
    subsystem_id: c_uint,
    bus_id: [u8; 32],
}

#[repr(C)]
struct MemoryInfo {
    version: c_uint,
    total: u64,
    reserved: u64,
    free: u64,
    used: u64,
}

/// Every failure is an invalid argument.
fn code(_: Status) -> c_int {
    2
}

/// A device's handle is its number plus one.
fn device_of(handle: Handle) -> Result<usize> {
    if !(1..=SETTINGS.devices).contains(&handle) {
        fail!(InvalidValue, "there is no such device");
    }
    Ok(handle - 1)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlInit_v2() -> c_int {
    call("nvmlInit", code, || Ok(()))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlShutdown() -> c_int {
    call("nvmlShutdown", code, || Ok(()))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlSystemGetCudaDriverVersion_v2(version: Out<c_int>) -> c_int {
    call("nvmlSystemGetCudaDriverVersion", code, || version.set(CUDA_VERSION))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetCount_v2(count: Out<c_uint>) -> c_int {
    call("nvmlDeviceGetCount", code, || count.set(SETTINGS.devices as c_uint))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetHandleByIndex_v2(index: c_uint, device: Out<Handle>) -> c_int {
    call("nvmlDeviceGetHandleByIndex", code, || {
        let handle = index as Handle + 1;
        device_of(handle)?;
        device.set(handle)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetName(
    device: Handle,
    name: *mut c_char,
    capacity: c_uint,
) -> c_int {
    call("nvmlDeviceGetName", code, || {
        device_of(device)?;
        // SAFETY: the call's contract.
        unsafe { write_text(DEVICE_NAME, name, capacity as usize) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetUUID(device: Handle, id: *mut c_char, capacity: c_uint) -> c_int {
    call("nvmlDeviceGetUUID", code, || {
        let mut text = String::from("GPU");
        for (position, byte) in uuid(device_of(device)?).iter().enumerate() {
            if [0, 4, 6, 8, 10].contains(&position) {
                text.push('-');
            }
            text += &format!("{byte:02x}");
        }
        // SAFETY: the call's contract.
        unsafe { write_text(&text, id, capacity as usize) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetPciInfo_v3(device: Handle, out: Out<PciInfo>) -> c_int {
    call("nvmlDeviceGetPciInfo", code, || {
        let mut info = PciInfo { bus: pci_bus(device_of(device)?), ..PciInfo::default() };
        let address = format!("00000000:{:02X}:00.0", info.bus);
        info.bus_id[..address.len()].copy_from_slice(address.as_bytes());
        out.set(info)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMemoryInfo_v2(device: Handle, out: Out<MemoryInfo>) -> c_int {
    call("nvmlDeviceGetMemoryInfo", code, || {
        let number = device_of(device)?;
        let used = driver::lock().devices.get(number).map_or(0, |device| device.pool.held_bytes());
        let version = size_of::<MemoryInfo>() as c_uint | 2 << 24;
        let free = DEVICE_BYTES - used;
        out.set(MemoryInfo { version, total: DEVICE_BYTES, reserved: 0, free, used })
    })
}
