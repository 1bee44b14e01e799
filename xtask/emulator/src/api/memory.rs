//! The driver's calls for memory. Those of zero bytes succeed, and do nothing.

use std::ffi::{c_int, c_uint};

use super::{Out, call, driver_call, on_stream};
use crate::counts::{self, Count};
use crate::driver::{self, Allocation, Driver, Handle, Memory, Pool, Work};
use crate::error::{Result, fail};
use crate::settings::DEVICE_BYTES;

const LEGACY_STREAM: Handle = 0;

const RELEASE_THRESHOLD: c_int = 4;
const RESERVED_MEM_CURRENT: c_int = 5;
const RESERVED_MEM_HIGH: c_int = 6;
const USED_MEM_CURRENT: c_int = 7;
const USED_MEM_HIGH: c_int = 8;

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocAsync(address: Out<u64>, bytes: usize, stream: Handle) -> c_int {
    driver_call("cuMemAllocAsync", |mut driver| {
        let stream = driver.stream(stream)?;
        if bytes == 0 {
            return address.set(0);
        }
        address.set(Work::begin(&mut driver, stream, "an allocation").allocate(bytes, true)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeAsync(address: u64, stream: Handle) -> c_int {
    driver_call("cuMemFreeAsync", |mut driver| {
        let stream = driver.stream(stream)?;
        if address == 0 {
            return Ok(());
        }
        Work::begin(&mut driver, stream, "a free").free(address)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAlloc_v2(address: Out<u64>, bytes: usize) -> c_int {
    driver_call("cuMemAlloc", |mut driver| {
        let stream = driver.stream(LEGACY_STREAM)?;
        if bytes == 0 {
            fail!(InvalidValue, "it cannot allocate zero bytes");
        }
        let mut work = Work::begin(&mut driver, stream, "an allocation");
        let allocated = work.allocate(bytes, false)?;
        let clock = work.driver.streams.clock(stream);
        work.driver.observe(&clock);
        address.set(allocated)
    })
}

/// It waits for the whole device.
#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: u64) -> c_int {
    driver_call("cuMemFree", |mut driver| {
        let stream = driver.stream(LEGACY_STREAM)?;
        if address == 0 {
            return Ok(());
        }
        let clock = driver.streams.device_clock(driver.streams.device(stream));
        Work::begin(&mut driver.wait(&clock), stream, "a free").free(address)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetInfo_v2(free_bytes: Out<u64>, total_bytes: Out<u64>) -> c_int {
    driver_call("cuMemGetInfo", |driver| {
        free_bytes
            .set(DEVICE_BYTES - driver.devices[driver.current_device()?].pool.held_bytes())?;
        total_bytes.set(DEVICE_BYTES)
    })
}

/// A copy or a memset.
fn transfer(name: &str, bytes: usize, body: impl FnOnce() -> Result<()>) -> c_int {
    let unless_empty = || match bytes {
        0 => driver::lock().current_device().map(drop),
        _ => body(),
    };
    call(name, |status| status as c_int, unless_empty)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD8Async(address: u64, value: u8, bytes: usize, stream: Handle) -> c_int {
    transfer("cuMemsetD8Async", bytes, || {
        counts::add(Count::SetBytes, bytes as u64);
        on_stream("a memset", stream, |work| work.fill(address, bytes, value))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: Handle) -> c_int {
    transfer("cuMemcpyDtoDAsync", bytes, || {
        counts::add(Count::CopiedBytes, bytes as u64);
        on_stream("a copy", stream, |work| {
            let data = work.read(from, bytes)?.to_vec();
            work.write(to, bytes)?.copy_from_slice(&data);
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyHtoDAsync_v2(
    to: u64,
    from: *const u8,
    bytes: usize,
    stream: Handle,
) -> c_int {
    transfer("cuMemcpyHtoDAsync", bytes, || {
        on_stream("an upload", stream, |work| {
            let pinned = work.driver.pinned.find(from.addr(), bytes)?;
            let pinned = pinned.map(|(buffer, offset)| buffer.read(offset, bytes));
            if pinned.is_some() {
                counts::add(Count::PinnedUploads, 1);
            } else {
                counts::add(Count::PageableUploads, 1);
                counts::add(Count::PageableBytes, bytes as u64);
            }
            let data = match &pinned {
                Some(data) => data,
                // SAFETY: the call's contract.
                None => unsafe { std::slice::from_raw_parts(from, bytes) },
            };
            let target = work.write(to, bytes)?;
            target.copy_from_slice(&data[..target.len()]);
            Ok(())
        })
    })
}

/// A copy to pageable memory is a wait. One to pinned memory arrives at a later wait.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyDtoHAsync_v2(
    to: *mut u8,
    from: u64,
    bytes: usize,
    stream: Handle,
) -> c_int {
    transfer("cuMemcpyDtoHAsync", bytes, || {
        let awaited = on_stream("a download", stream, |work| {
            let mut data = work.read(from, bytes)?.to_vec();
            // When the emulator only counts, the device reads as zeros.
            data.resize(bytes, 0);
            let stamp = work.stamp();
            if let Some((buffer, offset)) = work.driver.pinned.find(to.addr(), bytes)? {
                buffer.write_late(stamp, offset, data);
                return Ok(None);
            }
            // SAFETY: the call's contract.
            unsafe { to.copy_from(data.as_ptr(), bytes) };
            Ok(Some(work.driver.streams.clock(stamp.stream)))
        })?;
        if let Some(clock) = awaited {
            driver::lock().wait(&clock);
        }
        Ok(())
    })
}

/// With unified addresses, all pinned memory can be mapped, whatever the flags.
#[unsafe(no_mangle)]
extern "C" fn cuMemHostAlloc(pointer: Out<*mut u8>, bytes: usize, _flags: c_uint) -> c_int {
    driver_call("cuMemHostAlloc", |mut driver| {
        driver.current_device()?;
        pointer.set(driver.pinned.allocate(bytes)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeHost(pointer: usize) -> c_int {
    driver_call("cuMemFreeHost", |mut driver| {
        if let Some(address) = driver.pinned.free(pointer)?.device_address {
            driver.allocations.remove(address);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostGetDevicePointer_v2(
    address: Out<u64>,
    host: usize,
    _flags: c_uint,
) -> c_int {
    driver_call("cuMemHostGetDevicePointer", |mut driver| {
        driver.current_device()?;
        let Driver { pinned, allocations, .. } = &mut *driver;
        let Some((buffer, offset)) = pinned.find(host, 0)? else {
            fail!(InvalidValue, "{host:#x} is not in pinned memory");
        };
        let mapping =
            Allocation { bytes: buffer.bytes as u64, memory: Memory::Mapped(host - offset) };
        let start = buffer.device_address.get_or_insert_with(|| allocations.insert(mapping));
        address.set(*start + offset as u64)
    })
}

/// A pool's handle is its device's number plus one.
#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetDefaultMemPool(pool: Out<Handle>, device: c_int) -> c_int {
    driver_call("cuDeviceGetDefaultMemPool", |driver| pool.set(driver.device_number(device)? + 1))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetMemPool(pool: Out<Handle>, device: c_int) -> c_int {
    cuDeviceGetDefaultMemPool(pool, device)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolGetAttribute(pool: Handle, which: c_int, value: Out<u64>) -> c_int {
    driver_call("cuMemPoolGetAttribute", |mut driver| {
        let pool = find_pool(&mut driver, pool)?;
        value.set(match which {
            RELEASE_THRESHOLD => pool.release_threshold,
            RESERVED_MEM_CURRENT => pool.reserved_bytes,
            RESERVED_MEM_HIGH => pool.reserved_high_bytes,
            USED_MEM_CURRENT => pool.used_bytes,
            USED_MEM_HIGH => pool.used_high_bytes,
            _ => fail!(NotSupported, "the attribute {which} is not modelled"),
        })
    })
}

/// A high-water mark can only be set to zero, which brings it down to the present level.
#[unsafe(no_mangle)]
extern "C" fn cuMemPoolSetAttribute(pool: Handle, which: c_int, value: Option<&u64>) -> c_int {
    driver_call("cuMemPoolSetAttribute", |mut driver| {
        let pool = find_pool(&mut driver, pool)?;
        match (which, value) {
            (RELEASE_THRESHOLD, Some(&bytes)) => pool.release_threshold = bytes,
            (RESERVED_MEM_HIGH, Some(0)) => pool.reserved_high_bytes = pool.reserved_bytes,
            (USED_MEM_HIGH, Some(0)) => pool.used_high_bytes = pool.used_bytes,
            _ => fail!(InvalidValue, "the attribute {which} cannot be set to {value:?}"),
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolTrimTo(pool: Handle, bytes: u64) -> c_int {
    driver_call("cuMemPoolTrimTo", |mut driver| {
        find_pool(&mut driver, pool)?.trim_to(bytes);
        Ok(())
    })
}

fn find_pool(driver: &mut Driver, handle: Handle) -> Result<&mut Pool> {
    match driver.devices.get_mut(handle.wrapping_sub(1)) {
        Some(device) => Ok(&mut device.pool),
        None => fail!(InvalidValue, "{handle:#x} is not a memory pool"),
    }
}
