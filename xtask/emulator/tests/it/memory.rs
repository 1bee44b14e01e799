//! Allocations, and the pool's account of them.

use crate::card::*;
use crate::signatures::*;

const RELEASE_THRESHOLD: i32 = 4;
const RESERVED_MEM_CURRENT: i32 = 5;
const USED_MEM_CURRENT: i32 = 7;
const USED_MEM_HIGH: i32 = 8;

fn used_in_nvml() -> u64 {
    let device = result_of(|device| nvmlDeviceGetHandleByIndex_v2(0, device));
    result_of(|info| nvmlDeviceGetMemoryInfo_v2(device, info))[4]
}

#[test]
fn freed_memory_stays_reserved_until_it_is_trimmed() {
    let card = Card::open();
    card.stream.wait().unwrap();
    let pool = result_of(|pool| cuDeviceGetDefaultMemPool(pool, 0));
    let attribute = |which| result_of(|value| cuMemPoolGetAttribute(pool, which, value));
    let before = attribute(USED_MEM_CURRENT);
    checked(cuMemPoolSetAttribute(pool, USED_MEM_HIGH, &0)).unwrap();
    checked(cuMemPoolSetAttribute(pool, RELEASE_THRESHOLD, &(before + 300))).unwrap();

    checked(cuMemFreeAsync(card.stream.allocate(1000), card.stream.0)).unwrap();
    assert_eq!(attribute(USED_MEM_CURRENT), before);
    assert_eq!(attribute(USED_MEM_HIGH), before + 1000);
    assert_eq!(used_in_nvml(), before + 1000);
    card.stream.wait().unwrap();
    assert_eq!(attribute(RESERVED_MEM_CURRENT), before + 300);
    checked(cuMemPoolTrimTo(pool, 0)).unwrap();
    assert_eq!(used_in_nvml(), before);
    checked(cuMemPoolSetAttribute(pool, RELEASE_THRESHOLD, &0)).unwrap();
}

#[test]
fn calls_for_no_bytes_count_only_as_calls() {
    let card = Card::open();
    let calls = count("driver_calls");
    let empty = card.stream.upload::<u32>(&[]);
    checked(cuMemsetD8Async(empty, 0, 0, card.stream.0)).unwrap();
    checked(cuMemcpyDtoDAsync_v2(empty, empty, 0, card.stream.0)).unwrap();
    card.stream.download::<u32>(empty, 0).unwrap();
    checked(cuMemFreeAsync(empty, card.stream.0)).unwrap();
    assert_eq!(count("driver_calls") - calls, 6);
    assert_eq!(["waits", "pageable_uploads", "allocated_bytes"].map(count), [0; 3]);
}

#[test]
fn copies_and_memsets_are_checked_and_counted() {
    let card = Card::open();
    let stream = card.stream;
    let buffer = stream.upload(&[1_u8, 2, 3, 4, 5]);
    checked(cuMemcpyDtoDAsync_v2(buffer + 3, buffer, 2, stream.0)).unwrap();
    checked(cuMemsetD8Async(buffer + 1, 9, 1, stream.0)).unwrap();
    assert_eq!(stream.download::<u8>(buffer, 5).unwrap(), [1, 9, 3, 1, 2]);
    assert_eq!(["allocated_bytes", "copied_bytes", "set_bytes"].map(count), [5, 2, 1]);
    assert_names(stream.download::<u8>(buffer + 1, 5), "5 bytes from byte 1 of an allocation of 5");
}

#[test]
fn a_kernel_reaches_the_end_of_more_than_the_host_has() {
    const BYTES: usize = 70 << 30;
    let card = Card::open();
    let huge = card.stream.allocate(BYTES);
    checked(cuMemsetD8Async(huge, 0, BYTES, card.stream.0)).unwrap();
    let write_last = kernel(&format!("st.global.u32 [%first+{}], 7;", BYTES - 4)).unwrap();
    card.stream.launch(write_last, Shape::block(1), [huge, 0]).unwrap();
    assert_eq!(card.stream.download::<u32>(huge + BYTES as u64 - 8, 2).unwrap(), [0, 7]);
    assert_names(checked(cuMemAllocAsync(&mut 0, BYTES, card.stream.0)), "are free");
    checked(cuMemFreeAsync(huge, card.stream.0)).unwrap();
}
