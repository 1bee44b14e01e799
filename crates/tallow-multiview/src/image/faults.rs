//! What can be wrong with an image, in words.

use std::panic::{AssertUnwindSafe, catch_unwind};

pub(super) fn check_size([width, height]: [usize; 2], max_pixels: u64) -> Result<(), String> {
    if (1..=max_pixels).contains(&(width as u64).saturating_mul(height as u64)) {
        return Ok(());
    }
    Err(format!(
        "the image is {width}×{height}; the limit is {max_pixels} pixels (max_image_pixels)"
    ))
}

/// Makes an error of a decoder's panic.
pub(crate) fn guarded<T>(decode: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|_| {
        Err("the image is damaged in a way that its decoder cannot take".into())
    })
}

pub(super) fn damaged<E: ToString>(format: &str) -> impl Fn(E) -> String {
    move |error| {
        format!("the {format} image is damaged or of an unsupported kind: {}", error.to_string())
    }
}

pub(super) fn text(error: impl ToString) -> String {
    error.to_string()
}
