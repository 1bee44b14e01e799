//! Object storage and the web, against servers that the tests start.

mod cache;
mod job;
mod keys;
mod replies;
mod server;
