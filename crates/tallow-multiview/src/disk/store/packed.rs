//! An image, a depth map or a mask as a store holds it.

use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;

use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use ndarray::Array2;

use super::files::Store;
use super::records::Extent;
use super::{Pixels, PrepareConfig};
use crate::Error;
use crate::image::{Rgb, encode_jpeg};

/// Object storage is read in pages of half this, so such a gap costs little more than its two ends.
const LONGEST_GAP_BYTES: u64 = 64 << 10;

pub(super) fn pack_image(image: Rgb, config: &PrepareConfig) -> Result<Vec<u8>, String> {
    match config.pixels {
        Pixels::Raw => Ok(image.bytes),
        Pixels::Jpeg => encode_jpeg(&image, config.quality),
    }
}

pub(super) fn pack_depth(depth: &Array2<f32>, config: &PrepareConfig) -> Vec<u8> {
    pack_map(depth.iter().flat_map(|depth| depth.to_le_bytes()).collect(), config)
}

pub(super) fn pack_mask(mask: &Array2<u8>, config: &PrepareConfig) -> Vec<u8> {
    pack_map(mask.iter().copied().collect(), config)
}

fn pack_map(bytes: Vec<u8>, config: &PrepareConfig) -> Vec<u8> {
    if config.pixels == Pixels::Raw {
        return bytes;
    }
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::new(3));
    encoder.write_all(&bytes).and_then(|()| encoder.finish()).expect("memory takes any write")
}

#[derive(Clone, Debug)]
pub(in crate::disk) struct Packed {
    pub(super) store: Arc<Store>,
    pub(super) extent: Extent,
    pub(in crate::disk) excerpt_hash: Option<u64>,
}

impl Packed {
    /// `source` is the image that it was made from.
    pub(in crate::disk) fn read(&self, source: &Path) -> Result<Vec<u8>, Error> {
        self.store.read_part(&self.extent, source)
    }

    /// Asks one store for these, without waiting. Those that lie close together become one request.
    pub(in crate::disk) fn will_read(mut wanted: Vec<&Self>) {
        let end_of = |packed: &Self| packed.extent.offset.saturating_add(packed.extent.length);
        let are_close = |first: &&Self, next: &&Self| {
            first.extent.part == next.extent.part
                && next.extent.offset.saturating_sub(end_of(first)) <= LONGEST_GAP_BYTES
        };
        wanted.sort_unstable_by_key(|packed| (packed.extent.part, packed.extent.offset));
        for close in wanted.chunk_by(are_close) {
            let Self { store, extent, .. } = close[0];
            if let Some(part) = store.parts.get(extent.part as usize) {
                part.will_read(extent.offset..end_of(close[close.len() - 1]));
            }
        }
    }

    pub(in crate::disk) fn is_raw(&self) -> bool {
        self.store.is_raw
    }

    pub(in crate::disk) fn pixels(&self, bytes: Vec<u8>) -> Result<Rgb, String> {
        Ok(Rgb { bytes: self.unpacked(bytes, 3)?, size: self.store.size.sides() })
    }

    pub(in crate::disk) fn depth(&self, bytes: Vec<u8>) -> Result<Array2<f32>, String> {
        let bytes = self.unpacked(bytes, size_of::<f32>())?;
        self.map(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
    }

    pub(in crate::disk) fn mask(&self, bytes: Vec<u8>) -> Result<Array2<u8>, String> {
        self.map(self.unpacked(bytes, 1)?)
    }

    fn map<T>(&self, values: Vec<T>) -> Result<Array2<T>, String> {
        let size = self.store.size;
        Array2::from_shape_vec((size.height, size.width), values).map_err(|error| error.to_string())
    }

    fn unpacked(&self, mut bytes: Vec<u8>, bytes_per_pixel: usize) -> Result<Vec<u8>, String> {
        let expected = self.store.size.height * self.store.size.width * bytes_per_pixel;
        if !self.is_raw() {
            let deflated = std::mem::take(&mut bytes);
            let mut inflated = DeflateDecoder::new(&deflated[..]).take(expected as u64 + 1);
            inflated
                .read_to_end(&mut bytes)
                .map_err(|error| format!("its stored copy: {error}"))?;
        }
        if bytes.len() != expected {
            return Err(format!("its stored copy has {} bytes, not {expected}", bytes.len()));
        }
        Ok(bytes)
    }
}
