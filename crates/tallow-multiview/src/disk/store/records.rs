//! The store's protocol buffers. Appending one message to another adds to its lists, so `index` and
//! a scene's table can be written a piece at a time.

use std::path::Path;

use prost::Message;
use tallow_files::Format;

use crate::Error;

const MAX_SEALED_BYTES: u64 = 1 << 31;

#[derive(Clone, PartialEq, Message)]
pub(super) struct Index {
    #[prost(message, optional, tag = "1")]
    pub(super) header: Option<Header>,
    #[prost(message, repeated, tag = "2")]
    pub(super) scenes: Vec<SceneRecord>,
    #[prost(uint64, tag = "3")]
    pub(super) cameras_bytes: u64,
    #[prost(uint64, repeated, tag = "4")]
    pub(super) part_bytes: Vec<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Header {
    #[prost(uint32, tag = "1")]
    pub(super) height: u32,
    #[prost(uint32, tag = "2")]
    pub(super) width: u32,
    /// 0 where the pixels are raw.
    #[prost(uint32, tag = "3")]
    pub(super) jpeg_quality: u32,
    /// JSON of the settings that decided the views.
    #[prost(string, tag = "4")]
    pub(super) settings: String,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct SceneRecord {
    #[prost(bytes = "vec", tag = "1")]
    pub(super) path: Vec<u8>,
    #[prost(uint32, tag = "2")]
    pub(super) layout: u32,
    #[prost(uint32, tag = "3")]
    pub(super) listed: u32,
    #[prost(uint32, tag = "4")]
    pub(super) views: u32,
    #[prost(uint32, tag = "5")]
    pub(super) depths: u32,
    #[prost(uint32, tag = "6")]
    pub(super) masks: u32,
    #[prost(uint64, tag = "7")]
    pub(super) image_bytes: u64,
    #[prost(fixed64, tag = "8")]
    pub(super) positions_hash: u64,
    #[prost(fixed64, tag = "9")]
    pub(super) frames_hash: u64,
    /// Where its [`Views`] are in `cameras`, or why its cameras could not be read.
    #[prost(message, required, tag = "10")]
    pub(super) table: Extent,
    /// 0 for training, 1 for validation, 2 for the test.
    #[prost(uint32, tag = "11")]
    pub(super) split: u32,
    /// How many of `views` are not for training.
    #[prost(uint32, tag = "12")]
    pub(super) untrained_views: u32,
    #[prost(uint32, tag = "13")]
    pub(super) validation_views: u32,
    #[prost(uint32, tag = "14")]
    pub(super) test_views: u32,
    /// The listed frames that were left out for having no pose.
    #[prost(uint32, repeated, tag = "15")]
    pub(super) lost_poses: Vec<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Views {
    #[prost(message, repeated, tag = "1")]
    pub(super) views: Vec<ViewRecord>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ViewRecord {
    #[prost(uint32, tag = "1")]
    pub(super) frame: u32,
    #[prost(bytes = "vec", tag = "2")]
    pub(super) path: Vec<u8>,
    /// fx, fy, cx, cy, and then three rows of camera to world.
    #[prost(double, repeated, tag = "3")]
    pub(super) camera: Vec<f64>,
    /// What a cursor's fingerprint takes of the source's image.
    #[prost(fixed64, optional, tag = "4")]
    pub(super) excerpt_hash: Option<u64>,
    #[prost(message, required, tag = "5")]
    pub(super) image: Extent,
    #[prost(message, optional, tag = "6")]
    pub(super) depth: Option<Extent>,
    #[prost(message, optional, tag = "7")]
    pub(super) mask: Option<Extent>,
    /// 0 for training, 1 for validation, 2 for the test, 3 for both of those, 4 for none.
    #[prost(uint32, tag = "8")]
    pub(super) role: u32,
}

/// Bytes of a file, with their CRC-32.
#[derive(Clone, PartialEq, Message)]
pub(in crate::disk) struct Extent {
    #[prost(uint32, tag = "1")]
    pub(super) part: u32,
    #[prost(uint64, tag = "2")]
    pub(super) offset: u64,
    #[prost(uint64, tag = "3")]
    pub(super) length: u64,
    #[prost(fixed32, tag = "4")]
    pub(super) crc: u32,
    /// In place of bytes: why the source could not be read.
    #[prost(string, optional, tag = "5")]
    pub(super) failure: Option<String>,
}

impl Extent {
    pub(super) fn failed(cause: &Error) -> Self {
        Self { failure: Some(cause.to_string()), ..Self::default() }
    }

    /// Extends it over the bytes that follow it.
    pub(super) fn grow(&mut self, bytes: &[u8]) {
        let mut crc = crc32fast::Hasher::new_with_initial(self.crc);
        crc.update(bytes);
        self.crc = crc.finalize();
        self.length += bytes.len() as u64;
    }
}

/// How far a draft has come. Whatever its files hold beyond that is written again.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Progress {
    /// Of the settings, and of every scene that has been begun.
    #[prost(fixed64, tag = "1")]
    pub(super) source_hash: u64,
    /// How many scenes are complete.
    #[prost(uint64, tag = "2")]
    pub(super) scenes: u64,
    /// The next one, if it has been begun.
    #[prost(message, optional, tag = "3")]
    pub(super) begun: Option<SceneRecord>,
    #[prost(message, required, tag = "4")]
    pub(super) index: Extent,
    #[prost(uint64, tag = "5")]
    pub(super) cameras_bytes: u64,
    #[prost(uint64, repeated, tag = "6")]
    pub(super) part_bytes: Vec<u64>,
    #[prost(uint64, tag = "7")]
    pub(super) views: u64,
    #[prost(uint64, tag = "8")]
    pub(super) failed_files: u64,
    #[prost(uint64, tag = "9")]
    pub(super) failed_views: u64,
}

/// A file of a header, one message, and the CRC-32 of both.
pub(super) fn sealed(format: &Format, message: &impl Message) -> Vec<u8> {
    let mut bytes = [&format.header()[..], &message.encode_to_vec()].concat();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

pub(super) fn unseal<M: Message + Default>(format: &Format, path: &Path) -> Result<M, Error> {
    let bytes = tallow_files::read_bounded(path, MAX_SEALED_BYTES)?;
    format.check_header(path, &bytes)?;
    let mismatch = || damaged(path, "checksum mismatch");
    let (body, crc) = bytes.split_last_chunk().ok_or_else(mismatch)?;
    if crc32fast::hash(body).to_le_bytes() != *crc {
        return Err(mismatch());
    }
    let message = body.get(Format::HEADER_BYTES..).ok_or_else(mismatch)?;
    M::decode(message).map_err(|error| damaged(path, error))
}

pub(super) fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::invalid(path, format!("{cause}; the store is damaged, so copy or prepare it again"))
}
