//! The calls that cudarc links to and the emulator does not model. Each fails, and says its name.

use std::ffi::c_int;

use super::{call, cublas, curand, nccl};
use crate::error::fail;

/// They ignore their arguments, which C's calling conventions allow.
macro_rules! unmodelled {
    ($code:expr; $($name:ident)+) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> c_int {
            call(stringify!($name), $code, || fail!(NotSupported, "this call is not modelled"))
        }
    )+};
}

unmodelled! {
    |status| status as c_int;
    cuCtxCreate_v3 cuCtxCreate_v4 cuCtxDestroy_v2 cuCtxGetCacheConfig cuCtxGetLimit
    cuCtxGetStreamPriorityRange cuCtxSetCacheConfig cuCtxSetFlags cuCtxSetLimit
    cuDestroyExternalMemory cuExternalMemoryGetMappedBuffer cuImportExternalMemory
    cuDeviceSetMemPool cuMemAllocFromPoolAsync cuMemPoolCreate cuMemPoolDestroy
    cuFuncSetCacheConfig cuLaunchCooperativeKernel cuLaunchHostFunc cuLaunchKernelEx
    cuGraphDestroy cuGraphExecDestroy cuGraphInstantiateWithFlags cuGraphLaunch cuGraphUpload
    cuMemAdvise_v2 cuMemAllocManaged cuMemPrefetchAsync_v2 cuStreamAttachMemAsync
    cuMemcpyDtoD_v2 cuMemcpyDtoH_v2 cuMemcpyHtoD_v2 cuMemcpyPeerAsync cuMemsetD8_v2
    cuModuleGetGlobal_v2 cuModuleLoad cuProfilerStart cuProfilerStop
    cuOccupancyAvailableDynamicSMemPerBlock cuOccupancyMaxActiveBlocksPerMultiprocessor
    cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags cuOccupancyMaxActiveClusters
    cuOccupancyMaxPotentialBlockSize cuOccupancyMaxPotentialBlockSizeWithFlags
    cuOccupancyMaxPotentialClusterSize
    cuStreamBeginCapture_v2 cuStreamCreateWithPriority cuStreamEndCapture
}

unmodelled! {
    cublas::code;
    cublasDasum_v2 cublasDgemm_v2 cublasDgemv_v2 cublasSasum_v2 cublasSgemmStridedBatched
    cublasSgemm_v2 cublasSgemv_v2 cublasLtCreate
}

unmodelled! {
    curand::code;
    curandGenerate curandGenerateLogNormal curandGenerateLogNormalDouble curandGenerateLongLong
    curandGeneratePoisson curandSetGeneratorOffset
}

unmodelled! {
    nccl::code;
    ncclAllGather ncclBroadcast ncclCommInitAll ncclCommInitRankConfig ncclCommSplit ncclRecv
    ncclRedOpCreatePreMulSum ncclRedOpDestroy ncclReduce ncclReduceScatter ncclSend
    ncclCommCount ncclCommCuDevice ncclCommFinalize ncclCommUserRank
}
