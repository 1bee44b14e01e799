//! The exported functions. Each has the name, the signature and the contract of NVIDIA's: a pointer
//! must be good for what NVIDIA's documents say that the call does with it.

#![allow(non_snake_case, clippy::too_many_arguments, reason = "the signatures are NVIDIA's")]

mod cublas;
mod curand;
mod device;
mod hooks;
mod launch;
mod memory;
mod nccl;
mod nvml;
mod streams;
mod unmodelled;

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int};
use std::mem::MaybeUninit;

use crate::counts::{self, Count};
use crate::driver::{self, Handle, Locked, Work};
use crate::error::{Error, Result, Status, fail};

const SUCCESS: c_int = 0;

thread_local! {
    /// What this thread's last failed call failed with.
    static LAST_ERROR: RefCell<Option<Error>> = const { RefCell::new(None) };
}

/// A call into any of the libraries. Each of them has its own codes for a failure.
fn call(name: &str, code: fn(Status) -> c_int, body: impl FnOnce() -> Result<()>) -> c_int {
    counts::add(Count::DriverCalls, 1);
    let Err(error) = body() else {
        return SUCCESS;
    };
    let status = error.status;
    let error = if is_fault(status) { error } else { error.at(name) };
    // A fault was printed when it happened, and the others are answers that a program expects.
    if !is_fault(status)
        && !matches!(status, Status::NotReady | Status::NoDevice | Status::InvalidDevice)
    {
        eprintln!("emulator: {error}");
    }
    // This fails only while the thread is ending.
    let _ = LAST_ERROR.try_with(|last| last.replace(Some(error)));
    code(status)
}

fn is_fault(status: Status) -> bool {
    use Status::{Assert, IllegalAddress, LaunchFailed, MisalignedAddress};
    matches!(status, Assert | IllegalAddress | LaunchFailed | MisalignedAddress)
}

/// A call into `libcuda`.
fn driver_call(name: &str, body: impl FnOnce(Locked) -> Result<()>) -> c_int {
    call(name, |status| status as c_int, || body(driver::lock()))
}

/// Does work that reads or writes memory, on a stream.
fn on_stream<T>(
    name: &str,
    stream: Handle,
    body: impl FnOnce(&mut Work) -> Result<T>,
) -> Result<T> {
    let mut driver = driver::lock();
    let stream = driver.stream(stream)?;
    let mut driver = driver.await_turn(stream);
    body(&mut Work::begin(&mut driver, stream, name))
}

/// A pointer at which the caller wants a result.
#[repr(transparent)]
struct Out<'a, T>(Option<&'a mut MaybeUninit<T>>);

impl<T> Out<'_, T> {
    fn set(self, value: T) -> Result<()> {
        let Some(place) = self.0 else {
            fail!(InvalidValue, "the pointer for a result is null");
        };
        place.write(value);
        Ok(())
    }
}

/// # Safety
///
/// The pointer is null, or is that of a C string which outlives the result.
unsafe fn text<'a>(pointer: *const c_char) -> Result<&'a str> {
    if pointer.is_null() {
        fail!(InvalidValue, "the pointer to a text is null");
    }
    // SAFETY: the caller's promise.
    match unsafe { CStr::from_ptr(pointer) }.to_str() {
        Ok(text) => Ok(text),
        Err(_) => fail!(InvalidValue, "expected text, such as PTX and not a compiled module"),
    }
}

/// Writes a C string, which is cut short if it must be.
///
/// # Safety
///
/// The pointer is null, or is good for `capacity` bytes.
unsafe fn write_text(text: &str, pointer: *mut c_char, capacity: usize) -> Result<()> {
    if pointer.is_null() || capacity == 0 {
        fail!(InvalidValue, "there is no room for a text");
    }
    let length = text.len().min(capacity - 1);
    // SAFETY: the text and its terminator take no more than `capacity` bytes.
    unsafe {
        pointer.copy_from(text.as_ptr().cast(), length);
        pointer.add(length).write(0);
    }
    Ok(())
}

/// A C string that lasts, with what went wrong if that was this thread's last failure.
fn explain(is_last: impl Fn(Status) -> bool) -> *const c_char {
    let last = LAST_ERROR.try_with(|last| last.borrow().clone()).ok().flatten();
    match last.filter(|error| is_last(error.status)).map(|error| CString::new(error.message)) {
        Some(Ok(message)) => message.into_raw(),
        _ => c"an error of Tallow's emulator".as_ptr(),
    }
}
