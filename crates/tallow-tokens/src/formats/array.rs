//! Ids of one width, one after another: what every format but TFRecord comes down to.

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use tallow_files::{Hold, Upcoming};

use super::contents::Ids;
use crate::blob::Blob;
use crate::dtype::NoId;
use crate::{Dtype, Error};

#[derive(Debug)]
pub(super) struct Array {
    blob: Arc<Blob>,
    first_byte: u64,
    dtype: Dtype,
    tokens: u64,
    fingerprint: u64,
    pub(super) is_big_endian: bool,
    /// The number of columns, if they are stored one after another. Tokens count along the rows.
    pub(super) columns: Option<u64>,
}

impl Array {
    pub(super) fn whole(blob: Blob, dtype: Dtype) -> Result<Self, Error> {
        Self::after(blob, 0, dtype)
    }

    /// The ids from `first_byte` to the end of the file.
    pub(super) fn after(blob: Blob, first_byte: u64, dtype: Dtype) -> Result<Self, Error> {
        let bytes = blob.size() - first_byte;
        if !bytes.is_multiple_of(dtype.bytes()) {
            return Err(blob.invalid(format!(
                "{bytes} bytes are no whole number of {dtype} ids: it is cut short, or of another type"
            )));
        }
        let tokens = bytes / dtype.bytes();
        let fingerprint = blob.fingerprint()?;
        Ok(Self {
            blob: blob.into(),
            first_byte,
            dtype,
            tokens,
            fingerprint,
            is_big_endian: false,
            columns: None,
        })
    }

    /// The ids after a header that counts them.
    pub(super) fn counted(
        blob: Blob,
        first_byte: u64,
        dtype: Dtype,
        tokens: u64,
    ) -> Result<Self, Error> {
        let needed = u128::from(first_byte) + u128::from(tokens) * u128::from(dtype.bytes());
        if needed != u128::from(blob.size()) {
            return Err(blob.invalid(format!(
                "its header counts {tokens} tokens, which makes {needed} bytes, but it has {}",
                blob.size()
            )));
        }
        Self::after(blob, first_byte, dtype)
    }

    /// For a format whose index is in the same file.
    pub(super) fn blob(&self) -> Arc<Blob> {
        Arc::clone(&self.blob)
    }

    fn bytes_of(&self, tokens: Range<u64>) -> Range<u64> {
        let byte = |token| self.first_byte + token * self.dtype.bytes();
        byte(tokens.start)..byte(tokens.end)
    }

    fn stored<'a>(&'a self, tokens: Range<u64>, hold: &'a Hold) -> Result<Cow<'a, [u8]>, Error> {
        let Some(columns) = self.columns else {
            return self.blob.held_or_read(self.bytes_of(tokens), hold);
        };
        let mut bytes = Vec::new();
        for token in tokens {
            let place = token % columns * (self.tokens / columns) + token / columns;
            bytes.extend_from_slice(&self.blob.bytes(self.bytes_of(place..place + 1))?);
        }
        Ok(bytes.into())
    }
}

impl Ids for Array {
    fn check_unchanged(&self) -> Result<(), Error> {
        self.blob.check_unchanged()
    }

    fn path(&self) -> &Path {
        self.blob.path()
    }

    fn dtype(&self) -> Dtype {
        self.dtype
    }

    fn tokens(&self) -> u64 {
        self.tokens
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    fn append(
        &self,
        tokens: Range<u64>,
        hold: &Hold,
        upcoming: &mut Upcoming<'_>,
        ids: &mut Vec<u32>,
    ) -> Result<(), Error> {
        let mut bytes = self.stored(tokens.clone(), hold)?;
        if self.is_big_endian {
            bytes.to_mut().chunks_mut(self.dtype.bytes() as usize).for_each(<[u8]>::reverse);
        }
        self.dtype.decode(&bytes, upcoming, ids).map_err(|found| no_id(self, tokens.start, found))
    }

    fn in_memory<'a>(&'a self, tokens: Range<u64>, hold: &'a Hold) -> &'a [u8] {
        self.blob.in_memory(self.bytes_of(tokens), hold).unwrap_or_default()
    }

    fn will_read(&self, tokens: Range<u64>, hold: &mut Hold) {
        self.blob.will_read(self.bytes_of(tokens), hold);
    }
}

/// The error for a stored number that was met while decoding from `first_token` on.
pub(super) fn no_id(ids: &dyn Ids, first_token: u64, NoId(position, number): NoId) -> Error {
    let token = first_token + position as u64;
    let cause = format!("token {token} is {number} as {}, which is no id", ids.dtype());
    Error::invalid(ids.path(), cause)
}
