//! Which of NVML's devices a CUDA ordinal is. NVML ignores `CUDA_VISIBLE_DEVICES`, and CUDA
//! orders cards by speed where NVML goes by their address.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::path::Path;

use crate::backend::pci;
use crate::{Device, DeviceType, Sampler, Snapshot};

impl Sampler {
    /// The latest readings of the device that this process knows as `cuda:{ordinal}`.
    ///
    /// It asks the CUDA driver, and so may wait for it.
    pub fn cuda_device(&self, ordinal: usize) -> Option<Device> {
        let mut snapshot = self.snapshot();
        let positions = positions_by_ordinal(&snapshot, &self.config().cuda_library);
        let position = positions.get(ordinal).copied().flatten()?;
        Some(snapshot.devices.swap_remove(position))
    }
}

/// For each ordinal, its device's position in the snapshot.
pub(crate) fn positions_by_ordinal(snapshot: &Snapshot, library: &Path) -> Vec<Option<usize>> {
    let count =
        snapshot.devices.iter().take_while(|device| device.kind == DeviceType::Cuda).count();
    let devices = &snapshot.devices[..count];
    if devices.is_empty() {
        return Vec::new();
    }
    let position = |address| devices.iter().position(|device| device.pci_address == address);
    match addresses_from_driver(library) {
        Some(addresses) => addresses.into_iter().map(Some).map(position).collect(),
        None => from_variable(devices, std::env::var("CUDA_VISIBLE_DEVICES").ok().as_deref()),
    }
}

#[allow(unsafe_code, reason = "calls the CUDA driver")]
fn addresses_from_driver(library: &Path) -> Option<Vec<String>> {
    type Init = unsafe extern "C" fn(c_uint) -> c_int;
    type Get = unsafe extern "C" fn(*mut c_int, c_int) -> c_int;
    type BusId = unsafe extern "C" fn(*mut c_char, c_int, c_int) -> c_int;
    // SAFETY: the three signatures are those of cuda.h, every pointer is to a live local of the
    // stated size, and the library is never unloaded, since the driver leaves threads running.
    unsafe {
        let library = std::mem::ManuallyDrop::new(libloading::Library::new(library).ok()?);
        let init = library.get::<Init>(b"cuInit\0").ok()?;
        let get = library.get::<Get>(b"cuDeviceGet\0").ok()?;
        let bus_id = library.get::<BusId>(b"cuDeviceGetPCIBusId\0").ok()?;
        let address = |ordinal| {
            let mut device = 0;
            let mut text = [0u8; 32];
            let is_known = get(&mut device, ordinal) == 0
                && bus_id(text.as_mut_ptr().cast(), text.len() as c_int, device) == 0;
            if !is_known {
                return None;
            }
            let text = CStr::from_bytes_until_nul(&text).ok()?;
            Some(pci::address(&text.to_string_lossy()))
        };
        (init(0) == 0).then(|| (0..1024).map_while(address).collect())
    }
}

/// Reads `CUDA_VISIBLE_DEVICES` as CUDA does, for when its driver cannot be asked. Each entry is a
/// number or the start of a UUID, and the list ends at the first bad entry.
fn from_variable(devices: &[Device], visible: Option<&str>) -> Vec<Option<usize>> {
    let Some(visible) = visible else { return (0..devices.len()).map(Some).collect() };
    let mut positions = Vec::new();
    for entry in visible.split(',').map(str::trim) {
        if entry.starts_with("MIG-") && uuid_prefix(entry).is_none() {
            // A MIG instance's own UUID does not tell its card.
            positions.push(None);
        } else if let Some(position) = position_of(entry, devices) {
            positions.push(Some(position));
        } else {
            break;
        }
    }
    positions
}

/// `None` unless the entry names exactly one device.
fn position_of(entry: &str, devices: &[Device]) -> Option<usize> {
    if let Ok(number) = entry.parse::<usize>() {
        return (number < devices.len()).then_some(number);
    }
    let prefix = uuid_prefix(entry)?;
    let mut named = (0..devices.len()).filter(|&position| {
        devices[position].uuid.as_ref().is_some_and(|uuid| uuid.starts_with(prefix))
    });
    match (named.next(), named.next()) {
        (Some(only), None) => Some(only),
        _ => None,
    }
}

/// The start of a card's UUID, from `GPU-…` or `MIG-GPU-…/1/0`.
fn uuid_prefix(entry: &str) -> Option<&str> {
    let card = entry.trim_start_matches("MIG-").split('/').next()?;
    card.starts_with("GPU-").then_some(card)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_variable_is_read_as_cuda_reads_it() {
        let devices = ["GPU-aa1", "GPU-aa2", "GPU-b"]
            .map(|uuid| Device { uuid: Some(uuid.into()), ..Device::empty(DeviceType::Cuda) });
        let places = |visible| from_variable(&devices, visible);
        assert_eq!(places(None), [Some(0), Some(1), Some(2)]);
        assert_eq!(places(Some("2, 0,-1,1")), [Some(2), Some(0)]);
        assert_eq!(places(Some("GPU-b,GPU-aa2,GPU-aa,0")), [Some(2), Some(1)]);
        assert_eq!(places(Some("MIG-GPU-b/1/0,MIG-77")), [Some(2), None]);
        assert!(places(Some("")).is_empty() && places(Some("3,0")).is_empty());
    }
}
