//! Object storage and HTTPS behind the storage seam.
//!
//! `lookup` finds what is at a URL, and `catalog` pins its version. An [`Object`]'s bytes come from
//! `memory`, else from `disk`, else through a `bucket`. All waiting happens on one runtime, so callers
//! only block.

mod aws;
mod bucket;
mod buffer;
mod catalog;
mod client;
mod disk;
mod fault;
mod location;
mod lock;
mod lookup;
mod memory;
mod multipart;
mod object;
mod redirects;
mod service;
mod settings;
mod shared;
mod transport;
mod upload;

pub(crate) use self::lookup::{file_size, files_under, forget, open};
pub(crate) use self::memory::Piece;
pub(crate) use self::object::Object;
pub(crate) use self::upload::{remove, remove_unfinished, upload};
