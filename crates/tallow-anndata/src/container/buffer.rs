//! A chunk's lengths and offsets come from the file, and so may be false. These calls check them.

/// The cause of an error where a chunk cannot be decoded.
pub(super) const DAMAGED: &str = "the data are damaged, or longer than their chunk";

/// `length` zeros, unless that is more than `most_bytes` or than the system gives.
#[cfg(feature = "codecs")]
pub(super) fn room_for(length: usize, most_bytes: usize) -> Option<Vec<u8>> {
    if length > most_bytes {
        return None;
    }
    bytemuck::try_zeroed_vec(length).ok()
}

/// The `N` bytes at an offset.
#[cfg(feature = "codecs")]
pub(super) fn field<const N: usize>(bytes: &[u8], at: usize) -> Result<[u8; N], String> {
    bytes.get(at..).and_then(<[u8]>::first_chunk).copied().ok_or_else(|| DAMAGED.into())
}
