//! PCI devices as sysfs shows them.

use std::fs;
use std::path::{Path, PathBuf};

use crate::files::{field, hexadecimal, text};

/// One of a device's id files, such as `vendor`.
pub(super) fn id(device: &Path, name: &str) -> Option<u16> {
    hexadecimal(&text(device.join(name))?)
}

/// The vendor and the model, from their own files or else from `uevent`.
pub(super) fn ids(device: &Path) -> [Option<u16>; 2] {
    let event = text(device.join("uevent")).unwrap_or_default();
    let (vendor, model) = field(&event, "PCI_ID=").and_then(|ids| ids.split_once(':')).unzip();
    [
        id(device, "vendor").or_else(|| hexadecimal(vendor?)),
        id(device, "device").or_else(|| hexadecimal(model?)),
    ]
}

/// The folders of one vendor's devices, by rising address.
pub(super) fn of_vendor(root: &Path, vendor: u16) -> Vec<PathBuf> {
    let entries = fs::read_dir(root.join("sys/bus/pci/devices")).into_iter().flatten().flatten();
    let mut devices: Vec<_> = entries.map(|entry| entry.path()).collect();
    devices.retain(|device| id(device, "vendor") == Some(vendor));
    devices.sort();
    devices
}

/// The size of a device's largest BAR. `resource` begins with those six, as start, end and flags.
pub(super) fn largest_window_bytes(device: &Path) -> Option<u64> {
    let size = |line: &str| {
        let mut words = line.split_whitespace();
        let mut next = || u64::from_str_radix(words.next()?.trim_start_matches("0x"), 16).ok();
        let start = next()?;
        let end = next()?;
        end.checked_sub(start)?.checked_add(1)
    };
    text(device.join("resource"))?.lines().take(6).filter_map(size).max()
}

/// sysfs's spelling of an address. NVML writes capitals, and eight digits for the domain.
pub(crate) fn address(text: &str) -> String {
    let (domain, rest) = text.split_once(':').unwrap_or(("", text));
    format!("{:0>4}:{rest}", domain.trim_start_matches('0')).to_ascii_lowercase()
}

/// The PCI ID database says `Chip [Product]`, and people know the product.
pub(super) fn name(brand: &str, vendor: u16, model: u16) -> String {
    match pci_ids::Device::from_vid_pid(vendor, model).map(pci_ids::Device::name) {
        Some(name) => {
            let product = name.split_once('[').and_then(|(_, rest)| rest.strip_suffix(']'));
            let product = product.unwrap_or(name);
            if product.starts_with(brand) { product.into() } else { format!("{brand} {product}") }
        }
        None => format!("{brand} GPU {vendor:04x}:{model:04x}"),
    }
}
