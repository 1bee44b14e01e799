//! Memory for a decoded chunk, whose length comes from the file and so may be false.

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
