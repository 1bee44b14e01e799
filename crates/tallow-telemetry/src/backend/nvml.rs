//! A card of NVML, and what a failed call on it means.

use nvml_wrapper::error::NvmlError;

pub(super) type Card<'a> = nvml_wrapper::Device<'a>;

/// A call that fails costs its own reading, unless the whole device is gone.
pub(super) fn optional<T>(result: Result<T, NvmlError>) -> Result<Option<T>, String> {
    match result {
        Err(cause @ (NvmlError::GpuLost | NvmlError::ResetRequired)) => Err(cause.to_string()),
        other => Ok(other.ok()),
    }
}

/// Any failure is an error, unless it only means that the card does not offer the reading.
pub(super) fn required<T>(result: Result<T, NvmlError>) -> Result<Option<T>, String> {
    match result {
        Err(
            NvmlError::NotSupported
            | NvmlError::NoPermission
            | NvmlError::FunctionNotFound
            | NvmlError::FailedToLoadSymbol(_),
        ) => Ok(None),
        other => other.map(Some).map_err(|cause| cause.to_string()),
    }
}
