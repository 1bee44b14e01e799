//! An emulated card, which one test has at a time.

use std::ffi::{CStr, CString};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::signatures::*;

pub type Outcome<T = ()> = Result<T, String>;

const NON_BLOCKING: u32 = 1;

/// A kernel starts with `%thread` and `%block`, the addresses `%first` and `%second`, and in `%own`
/// the address of this thread's word in the first.
const KERNEL: &str = "
.version 9.0
.target sm_90
.address_size 64
DECLARATIONS
.visible .entry NAME(.param .u64 first, .param .u64 second)
{
    .reg .pred %p<4>;
    .reg .b16 %h<4>;
    .reg .b32 %thread, %block, %r<16>;
    .reg .b64 %first, %second, %own, %d<4>;
    ld.param.u64 %first, [first];
    ld.param.u64 %second, [second];
    mov.u32 %thread, %tid.x;
    mov.u32 %block, %ctaid.x;
    mad.wide.u32 %own, %thread, 4, %first;
    BODY
    ret;
}";

pub fn kernel_text(name: &str, declarations: &str, body: &str) -> String {
    KERNEL.replace("NAME", name).replace("DECLARATIONS", declarations).replace("BODY", body)
}

/// The driver's message for a failure.
pub fn checked(code: i32) -> Outcome {
    if code == 0 {
        return Ok(());
    }
    let mut message = std::ptr::null();
    cuGetErrorString(code, &mut message);
    // SAFETY: the driver gives a C string that lasts.
    Err(unsafe { CStr::from_ptr(message) }.to_string_lossy().into_owned())
}

#[track_caller]
pub fn assert_names<T: std::fmt::Debug>(outcome: Outcome<T>, words: &str) {
    let message = outcome.expect_err(words);
    assert!(message.contains(words), "expected {words:?} in {message:?}");
}

/// What a call writes to its first argument.
#[track_caller]
pub fn result_of<T: Default>(call: impl FnOnce(&mut T) -> i32) -> T {
    let mut result = T::default();
    checked(call(&mut result)).unwrap();
    result
}

pub fn count(name: &str) -> u64 {
    let name = CString::new(name).unwrap();
    // SAFETY: it is a C string.
    unsafe { tallow_emulator_count(name.as_ptr()) }
}

pub struct Card {
    pub stream: Stream,
    /// A fault spoils the context for every thread.
    _turn: MutexGuard<'static, ()>,
}

impl Card {
    pub fn open() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        checked(cuInit(0)).unwrap();
        checked(cuCtxSetCurrent(result_of(|context| cuDevicePrimaryCtxRetain(context, 0))))
            .unwrap();
        Self { stream: Stream::new(), _turn: turn }
    }
}

impl Drop for Card {
    fn drop(&mut self) {
        cuDevicePrimaryCtxRelease_v2(0);
    }
}

/// Makes the first device's context this thread's, while another thread holds the card.
pub fn share_context() {
    let context = result_of(|context| cuDevicePrimaryCtxRetain(context, 0));
    checked(cuDevicePrimaryCtxRelease_v2(0)).unwrap();
    checked(cuCtxSetCurrent(context)).unwrap();
}

pub fn load(text: &str, name: &str) -> Outcome<usize> {
    let text = CString::new(text).unwrap();
    let name = CString::new(name).unwrap();
    let mut module = 0;
    let mut function = 0;
    // SAFETY: both are C strings.
    unsafe {
        checked(cuModuleLoadData(&mut module, text.as_ptr()))?;
        checked(cuModuleGetFunction(&mut function, module, name.as_ptr()))?;
    }
    Ok(function)
}

pub fn kernel(body: &str) -> Outcome<usize> {
    load(&kernel_text("kernel", "", body), "kernel")
}

/// Runs one block on a card of its own. Each thread has a word of input at `%own`, where it leaves
/// what `%r0` holds at the end.
pub fn run(body: &str, words: &[u32]) -> Outcome<Vec<u32>> {
    run_with("", body, words)
}

pub fn run_with(declarations: &str, body: &str, words: &[u32]) -> Outcome<Vec<u32>> {
    let card = Card::open();
    let body = format!("ld.global.u32 %r0, [%own]; {body} st.global.u32 [%own], %r0;");
    let kernel = load(&kernel_text("kernel", declarations, &body), "kernel")?;
    let buffer = card.stream.upload(words);
    card.stream.launch(kernel, Shape::block(words.len() as u32), [buffer, 0])?;
    card.stream.download(buffer, words.len())
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub grid: [u32; 2],
    pub threads: u32,
    pub shared_bytes: u32,
}

impl Shape {
    pub fn block(threads: u32) -> Self {
        Self { grid: [1, 1], threads, shared_bytes: 0 }
    }
}

#[derive(Clone, Copy)]
pub struct Stream(pub usize);

impl Stream {
    pub fn new() -> Self {
        Self(result_of(|stream| cuStreamCreate(stream, NON_BLOCKING)))
    }

    pub fn allocate(self, bytes: usize) -> u64 {
        result_of(|address| cuMemAllocAsync(address, bytes, self.0))
    }

    pub fn upload<T: Copy>(self, values: &[T]) -> u64 {
        let bytes = size_of_val(values);
        let address = self.allocate(bytes);
        // SAFETY: the values have that many bytes.
        checked(unsafe { cuMemcpyHtoDAsync_v2(address, values.as_ptr().cast(), bytes, self.0) })
            .unwrap();
        address
    }

    /// `T` is a type of number.
    pub fn download<T: Copy + Default>(self, address: u64, count: usize) -> Outcome<Vec<T>> {
        let mut values = vec![T::default(); count];
        let bytes = size_of_val(values.as_slice());
        // SAFETY: the values have that many bytes, and any bits are a number.
        checked(unsafe {
            cuMemcpyDtoHAsync_v2(values.as_mut_ptr().cast(), address, bytes, self.0)
        })?;
        Ok(values)
    }

    /// For a kernel of two addresses.
    pub fn launch(self, kernel: usize, shape: Shape, addresses: [u64; 2]) -> Outcome {
        let Shape { grid: [x, y], threads, shared_bytes } = shape;
        let arguments = addresses.each_ref().map(std::ptr::from_ref);
        let arguments = arguments.as_ptr();
        // SAFETY: there is a pointer for each parameter.
        checked(unsafe {
            cuLaunchKernel(kernel, x, y, 1, threads, 1, 1, shared_bytes, self.0, arguments, 0)
        })
    }

    pub fn wait(self) -> Outcome {
        checked(cuStreamSynchronize(self.0))
    }
}
