use candle_core::Tensor;

/// CUDA C++ that includes no header.
#[derive(Debug)]
pub struct Source {
    /// The name that the compiler's messages show. No two sources share one.
    pub name: &'static str,
    /// Compiled as one text, in this order.
    pub parts: &'static [&'static str],
}

/// One `extern "C" __global__` function of a source.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// The source that defines it.
    pub source: &'static Source,
    /// The function's name.
    pub name: &'static str,
    /// Macros, each as `NAME=VALUE`. The source is compiled once for each set of them.
    pub defines: Vec<String>,
}

/// One run of a kernel.
#[derive(Debug)]
pub struct Launch<'a> {
    /// What runs.
    pub kernel: Kernel,
    /// The number of blocks along x and y.
    pub blocks: [usize; 2],
    /// The threads in a block.
    pub threads: usize,
    /// The size of a block's `extern __shared__` memory.
    pub shared_bytes: usize,
    /// One for each of the kernel's parameters.
    pub arguments: Vec<Argument<'a>>,
}

/// What a kernel's parameter is given.
#[derive(Clone, Debug)]
pub enum Argument<'a> {
    /// The address of a tensor's first number.
    Read(&'a Tensor),
    /// The address of a tensor that the kernel changes.
    Write(&'a Tensor),
    /// A null pointer.
    Null,
    /// A `long long`, or an address.
    Integer(i64),
    /// A `float`.
    Float(f32),
    /// A struct, each of whose fields starts at the next multiple of eight bytes.
    Struct(Vec<Argument<'a>>),
}

impl<'a> Argument<'a> {
    /// [`Write`](Self::Write), or a null pointer.
    pub fn write_if_given(tensor: Option<&'a Tensor>) -> Self {
        tensor.map_or(Self::Null, Self::Write)
    }
}

impl<'a> From<&'a Tensor> for Argument<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self::Read(tensor)
    }
}

impl<'a> From<Option<&'a Tensor>> for Argument<'a> {
    fn from(tensor: Option<&'a Tensor>) -> Self {
        tensor.map_or(Self::Null, Self::Read)
    }
}

impl From<usize> for Argument<'_> {
    fn from(number: usize) -> Self {
        Self::Integer(number as i64)
    }
}

impl From<bool> for Argument<'_> {
    fn from(flag: bool) -> Self {
        Self::Integer(flag.into())
    }
}

impl From<f64> for Argument<'_> {
    fn from(number: f64) -> Self {
        Self::Float(number as f32)
    }
}
