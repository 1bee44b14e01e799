//! Reads that must not trust the file.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tallow_files::StoredFile;

/// Calls the HDF5 library, and turns its error or its panic into a cause.
pub(super) fn guarded<T>(read: impl FnOnce() -> Result<T, hdf5_pure::Error>) -> Result<T, String> {
    let cause = match catch_unwind(AssertUnwindSafe(read)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => return Err("it is damaged in a way that the HDF5 reader cannot take".into()),
    };
    if cause.contains("layout version: 5") {
        return Err(format!(
            "{cause}, which is HDF5 2.0's; write the file again without libver=\"latest\""
        ));
    }
    Err(cause)
}

/// Reads bytes at an address that the file itself gives, and that may lie past its end.
pub(super) fn read_within(
    file: &StoredFile,
    first_byte: u64,
    length: u64,
) -> Result<Vec<u8>, String> {
    if first_byte.saturating_add(length) > file.size() {
        return Err(format!(
            "the file is cut short: it has no {length} bytes from byte {first_byte}"
        ));
    }
    let mut bytes = vec![0; length as usize];
    file.read_at(first_byte, &mut bytes).map_err(|cause| format!("cannot read: {cause}"))?;
    Ok(bytes)
}
