//! The keys and values of the tokens that a model has decoded so far.

use candle_core::{DType, Result, Tensor, bail};

use crate::tensors::check_same_device;

/// Room is made for at least this many tokens.
const LEAST_CAPACITY: usize = 64;

/// What one layer's [`Attention::forward_cached`](crate::Attention::forward_cached) keeps between
/// calls. Start each text with an empty one.
///
/// It holds the keys, already rotated, and the values, with spare room for up to as many tokens
/// again. On the CPU they are in `f32` at least.
#[derive(Debug, Default)]
pub struct KeyCache {
    length: usize,
    /// With room for further tokens. `None` before the first call.
    buffers: Option<Tokens>,
}

/// Each tensor is (batch, length, …).
#[derive(Debug)]
pub(super) struct Tokens {
    pub(super) keys: Tensor,
    pub(super) values: Tensor,
    /// In `i64`.
    pub(super) segments: Option<Tensor>,
}

impl KeyCache {
    /// How many tokens each row of the batch has had.
    pub fn len(&self) -> usize {
        self.length
    }

    /// Whether it has had no token yet.
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// Writes `new` after the tokens so far, and gives views of all tokens from number `first` on.
    /// The new tokens count only after [`keep`](Self::keep), so a call that fails leaves the cache
    /// as it was.
    pub(super) fn write(&mut self, new: &Tokens, first: usize) -> Result<Tokens> {
        let end = self.length + new.length();
        let buffers = match &mut self.buffers {
            Some(buffers) if self.length > 0 => {
                buffers.check_fit(new)?;
                if end > buffers.length() {
                    *buffers = buffers.with_room_for(end)?;
                }
                buffers
            }
            unused => unused.insert(new.with_room_for(end)?),
        };
        for (buffer, tensor) in buffers.tensors().zip(new.tensors()) {
            buffer.slice_set(&tensor.contiguous()?, 1, self.length)?;
        }
        buffers.map(|buffer| buffer.narrow(1, first, end - first))
    }

    pub(super) fn keep(&mut self, tokens: usize) {
        self.length += tokens;
    }
}

impl Tokens {
    fn length(&self) -> usize {
        self.keys.dims()[1]
    }

    fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        [&self.keys, &self.values].into_iter().chain(&self.segments)
    }

    fn map(&self, change: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Self> {
        Ok(Self {
            keys: change(&self.keys)?,
            values: change(&self.values)?,
            segments: self.segments.as_ref().map(&change).transpose()?,
        })
    }

    /// A copy whose length is a power of two, so that a token is copied about once in all.
    fn with_room_for(&self, tokens: usize) -> Result<Self> {
        self.map(|tensor| {
            let mut shape = tensor.dims().to_vec();
            shape[1] = tokens.next_power_of_two().max(LEAST_CAPACITY);
            let buffer = Tensor::zeros(shape, tensor.dtype(), tensor.device())?;
            buffer.slice_set(&tensor.contiguous()?, 1, 0)?;
            Ok(buffer)
        })
    }

    fn check_fit(&self, new: &Self) -> Result<()> {
        check_same_device("attention", &self.keys, &new.keys)?;
        if self.form() != new.form() {
            bail!(
                "attention: the cache holds keys whose batch size, width and type are {:?}, and \
                 these have {:?}; start a new cache",
                self.form(),
                new.form()
            );
        }
        if self.segments.is_some() != new.segments.is_some() {
            bail!("attention: give segment ids in every call with a cache, or in none");
        }
        Ok(())
    }

    fn form(&self) -> (usize, usize, DType) {
        (self.keys.dims()[0], self.keys.dims()[2], self.keys.dtype())
    }
}
