//! NVIDIA's declarations, and the emulator's hooks. Handles are numbers, and results go to references.

use std::ffi::{c_char, c_void};

// It has the symbols.
use tallow_emulator as _;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct UniqueId(pub [u8; 128]);

#[rustfmt::skip]
unsafe extern "C" {
    pub safe fn cuInit(flags: u32) -> i32;
    pub safe fn cuGetErrorString(code: i32, message: &mut *const c_char) -> i32;
    pub safe fn cuDeviceGetCount(count: &mut i32) -> i32;
    pub safe fn cuDeviceGetAttribute(value: &mut i32, which: i32, device: i32) -> i32;
    pub safe fn cuDeviceGetUuid_v2(uuid: &mut [u8; 16], device: i32) -> i32;
    pub safe fn cuDevicePrimaryCtxRetain(context: &mut usize, device: i32) -> i32;
    pub safe fn cuDevicePrimaryCtxRelease_v2(device: i32) -> i32;
    pub safe fn cuCtxSetCurrent(context: usize) -> i32;
    pub safe fn cuCtxSynchronize() -> i32;
    pub safe fn cuProfilerStart() -> i32;

    pub safe fn cuStreamCreate(stream: &mut usize, flags: u32) -> i32;
    pub safe fn cuStreamQuery(stream: usize) -> i32;
    pub safe fn cuStreamSynchronize(stream: usize) -> i32;
    pub safe fn cuStreamWaitEvent(stream: usize, event: usize, flags: u32) -> i32;
    pub safe fn cuEventCreate(event: &mut usize, flags: u32) -> i32;
    pub safe fn cuEventRecord(event: usize, stream: usize) -> i32;
    pub safe fn cuEventQuery(event: usize) -> i32;

    pub safe fn cuMemAllocAsync(address: &mut u64, bytes: usize, stream: usize) -> i32;
    pub safe fn cuMemFreeAsync(address: u64, stream: usize) -> i32;
    pub safe fn cuMemsetD8Async(address: u64, value: u8, bytes: usize, stream: usize) -> i32;
    pub safe fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: usize) -> i32;
    pub fn cuMemcpyHtoDAsync_v2(to: u64, from: *const c_void, bytes: usize, stream: usize) -> i32;
    pub fn cuMemcpyDtoHAsync_v2(to: *mut c_void, from: u64, bytes: usize, stream: usize) -> i32;
    pub safe fn cuMemHostAlloc(pointer: &mut *mut u32, bytes: usize, flags: u32) -> i32;
    pub safe fn cuMemHostGetDevicePointer_v2(address: &mut u64, host: *mut u32, flags: u32) -> i32;
    pub safe fn cuDeviceGetDefaultMemPool(pool: &mut usize, device: i32) -> i32;
    pub safe fn cuMemPoolGetAttribute(pool: usize, which: i32, value: &mut u64) -> i32;
    pub safe fn cuMemPoolSetAttribute(pool: usize, which: i32, value: &u64) -> i32;
    pub safe fn cuMemPoolTrimTo(pool: usize, bytes: usize) -> i32;

    pub fn cuModuleLoadData(module: &mut usize, ptx: *const c_char) -> i32;
    pub fn cuModuleGetFunction(function: &mut usize, module: usize, name: *const c_char) -> i32;
    pub safe fn cuFuncSetAttribute(function: usize, which: i32, value: i32) -> i32;
    pub fn cuLaunchKernel(
        function: usize,
        grid_x: u32, grid_y: u32, grid_z: u32,
        block_x: u32, block_y: u32, block_z: u32,
        shared_bytes: u32, stream: usize, arguments: *const *const u64, extra: usize,
    ) -> i32;

    pub safe fn cublasCreate_v2(context: &mut usize) -> i32;
    pub fn cublasSetStream_v2(context: usize, stream: usize) -> i32;
    pub fn cublasGemmStridedBatchedEx(
        context: usize, transposes_a: i32, transposes_b: i32, m: i32, n: i32, k: i32, alpha: &f32,
        a: u64, a_type: i32, a_leading: i32, a_stride: i64,
        b: u64, b_type: i32, b_leading: i32, b_stride: i64,
        beta: &f32, c: u64, c_type: i32, c_leading: i32, c_stride: i64,
        batch: i32, compute_type: i32, algorithm: i32,
    ) -> i32;
    pub fn cublasDgemmStridedBatched(
        context: usize, transposes_a: i32, transposes_b: i32, m: i32, n: i32, k: i32, alpha: &f64,
        a: u64, a_leading: i32, a_stride: i64,
        b: u64, b_leading: i32, b_stride: i64,
        beta: &f64, c: u64, c_leading: i32, c_stride: i64, batch: i32,
    ) -> i32;

    pub safe fn curandCreateGenerator(generator: &mut usize, kind: i32) -> i32;
    pub fn curandSetStream(generator: usize, stream: usize) -> i32;
    pub fn curandGenerateNormal(generator: usize, to: u64, count: usize, mean: f32, deviation: f32) -> i32;

    pub safe fn nvmlDeviceGetHandleByIndex_v2(index: u32, device: &mut usize) -> i32;
    pub safe fn nvmlDeviceGetMemoryInfo_v2(device: usize, info: &mut [u64; 5]) -> i32;

    pub safe fn ncclGetUniqueId(id: &mut UniqueId) -> i32;
    pub safe fn ncclCommInitRank(communicator: &mut usize, ranks: i32, id: UniqueId, rank: i32) -> i32;
    pub safe fn ncclAllReduce(
        from: u64, to: u64, count: usize, data_type: i32, operation: i32, communicator: usize, stream: usize,
    ) -> i32;
    pub safe fn ncclCommGetAsyncError(communicator: usize, result: &mut i32) -> i32;
    pub safe fn ncclCommAbort(communicator: usize) -> i32;
    pub safe fn ncclCommDestroy(communicator: usize) -> i32;

    pub fn tallow_emulator_count(name: *const c_char) -> u64;
    pub safe fn tallow_emulator_last_blocks(blocks: u64);
}
