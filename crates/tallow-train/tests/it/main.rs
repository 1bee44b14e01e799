//! The parts of a training loop.

mod parameters;
