//! The emulator, through its C interface, on PTX that is written by hand.

#![allow(unsafe_code, reason = "the interface is C's")]

mod arithmetic;
mod card;
mod faults;
mod memory;
mod products;
mod ranks;
mod settings;
mod signatures;
mod streams;
mod warps;
