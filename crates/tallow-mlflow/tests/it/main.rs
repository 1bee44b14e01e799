//! The client and the mirror, against a server that the tests start and break.

mod client;
mod mirror;
mod server;
