//! The client and the mirror, against a server that the tests start and break.

mod client;
mod environment;
mod images;
mod mirror;
mod once;
mod refusals;
mod server;
