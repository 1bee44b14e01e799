//! Memory maps of files, in which a file that is cut or rewritten is an error and not a signal.

mod coldness;
mod guard;
mod mapping;

pub use coldness::Coldness;
pub(crate) use mapping::Mapping;
pub use mapping::Pattern;
