//! A file that has a number for each token of another, which says whether it counts as a label.

use std::ops::Range;
use std::path::Path;

use tallow_files::{Hold, NpyHeader, PathContext, StoredFile, Upcoming, has_extension};

use super::contents::{Ids, Mask};
use super::npy;
use crate::Error;
use crate::blob::{Blob, MapBudget};
use crate::mask::{MaskKind, are_labels_of};

/// So many labels are held against their ids when the file is opened.
const COMPARED_TOKENS: u64 = 1024;

#[derive(Debug)]
pub(super) struct MaskFile {
    blob: Blob,
    kind: MaskKind,
    first_byte: u64,
    /// The bytes of one number.
    width: u64,
}

impl MaskFile {
    pub(super) fn open(
        path: &Path,
        kind: MaskKind,
        ids: &dyn Ids,
        budget: &MapBudget,
    ) -> Result<Self, Error> {
        let file = StoredFile::among_many(path)?;
        let (first_byte, stated_width) = layout(&file)?;
        let bytes = file.size() - first_byte;
        let fits = |width: &u64| {
            stated_width.is_none_or(|stated| stated == *width) && bytes == width * ids.tokens()
        };
        let Some(width) = [1, 2, 4, 8].into_iter().find(fits) else {
            let cause = format!(
                "its {bytes} bytes are no mask for the {} tokens of {}: one is cut short, `dtype` \
                 is wrong, or they are no pair",
                ids.tokens(),
                ids.path().display()
            );
            return Err(Error::invalid(path, cause));
        };
        let mask = Self { blob: Blob::new(file, budget), kind, first_byte, width };
        if kind == MaskKind::Labels {
            mask.check_labels(ids)?;
        }
        Ok(mask)
    }

    fn check_labels(&self, ids: &dyn Ids) -> Result<(), Error> {
        let tokens = 0..ids.tokens().min(COMPARED_TOKENS);
        let mut first_ids = Vec::new();
        ids.append(tokens.clone(), &Hold::default(), &mut Upcoming::default(), &mut first_ids)?;
        let bytes = self.blob.bytes(self.bytes_of(tokens))?;
        let labels: Vec<_> = bytes.chunks(self.width as usize).map(label).collect();
        if are_labels_of(&labels, &first_ids) {
            return Ok(());
        }
        Err(self.blob.invalid(format!(
            "it is named as the labels of {}, but does not repeat those ids with -100 over some; \
             to train without it, set `loss_masks = false`",
            ids.path().display()
        )))
    }

    fn bytes_of(&self, tokens: Range<u64>) -> Range<u64> {
        self.first_byte + tokens.start * self.width..self.first_byte + tokens.end * self.width
    }
}

/// Where the numbers begin, and their width if the file states it.
fn layout(file: &StoredFile) -> Result<(u64, Option<u64>), Error> {
    let path = file.path();
    if has_extension(path, &["loss"]) {
        return Ok((0, Some(1)));
    }
    let head = file.read(0..file.size().min(npy::MAGIC.len() as u64)).at(path, "read")?;
    if *head != *npy::MAGIC {
        return Ok((0, None));
    }
    let header = NpyHeader::read(file)?.map_err(|cause| Error::invalid(path, cause))?;
    if header.is_column_major || header.numbers.is_big_endian() {
        return Err(Error::invalid(path, "a mask must be little-endian, and in C order"));
    }
    Ok((header.first_byte, Some(header.numbers.bytes() as u64)))
}

/// A stored label. 16 bits hold ids up to 65,535, so there only -100 and -1 are taken as negative.
fn label(bytes: &[u8]) -> i64 {
    match *bytes {
        [byte] => byte.into(),
        [low, high] => match i16::from_le_bytes([low, high]) {
            ignored @ (-100 | -1) => ignored.into(),
            id => id.cast_unsigned().into(),
        },
        [a, b, c, d] => i32::from_le_bytes([a, b, c, d]).into(),
        _ => i64::from_le_bytes(bytes.try_into().expect("the widths are 1, 2, 4 and 8")),
    }
}

impl Mask for MaskFile {
    fn check_unchanged(&self) -> Result<(), Error> {
        self.blob.check_unchanged()
    }

    fn is_of_padding(&self) -> bool {
        self.kind == MaskKind::Padding
    }

    fn fingerprint(&self) -> Result<u64, Error> {
        self.blob.fingerprint()
    }

    fn hide(&self, tokens: Range<u64>, counts: &mut [u8]) -> Result<(), Error> {
        let bytes = self.blob.bytes(self.bytes_of(tokens))?;
        let numbers = bytes.chunks_exact(self.width as usize);
        if self.kind == MaskKind::Labels {
            for (count, number) in counts.iter_mut().zip(numbers) {
                *count &= u8::from(label(number) >= 0);
            }
        } else if self.width == 1 {
            // The usual case, in a loop that vectorises.
            for (count, &byte) in counts.iter_mut().zip(bytes.iter()) {
                *count &= u8::from(byte != 0);
            }
        } else {
            for (count, number) in counts.iter_mut().zip(numbers) {
                *count &= u8::from(number.iter().any(|&byte| byte != 0));
            }
        }
        Ok(())
    }

    fn will_read(&self, tokens: Range<u64>, hold: &mut Hold) {
        self.blob.will_read(self.bytes_of(tokens), hold);
    }
}
