//! Atomics, which take their turns in the order of lanes.

use super::Machine;
use super::shared::Use;
use super::warp::Warp;
use crate::error::Result;
use crate::program::{Atomic, Combine};
use crate::ptx::Type;
use crate::registers::{LANES, Mask, Registers, Row, each_lane, lanes_of};
use crate::rounding::{from_bf16, from_f16, to_bf16, to_f16};

impl Machine<'_> {
    pub(super) fn atomic(&mut self, warp: &mut Warp, atomic: &Atomic, mask: Mask) -> Result<()> {
        let element = atomic.element;
        let pointers = self.locate(warp, &atomic.address, element.bytes(), Use::Atomic, mask)?;
        let operands = bits(&warp.registers, atomic.operand, element);
        let replacements = bits(&warp.registers, atomic.replacement, element);
        let mut previous = [0; LANES];
        for lane in lanes_of(mask) {
            let pointer = std::ptr::with_exposed_provenance_mut::<u8>(pointers[lane]);
            // SAFETY: the pointer is good for the element, and nothing else uses it meanwhile.
            let memory = unsafe { std::slice::from_raw_parts_mut(pointer, element.bytes()) };
            let mut bytes = [0; 8];
            bytes[..memory.len()].copy_from_slice(memory);
            let old = u64::from_le_bytes(bytes);
            let new = match atomic.combine {
                Combine::CompareAndSwap if old == operands[lane] => replacements[lane],
                other => combine(other, element, old, operands[lane]),
            };
            memory.copy_from_slice(&new.to_le_bytes()[..element.bytes()]);
            previous[lane] = old;
        }
        // It is a temporary, which has two rows whatever the type.
        warp.registers.write(atomic.previous, &previous, mask);
        Ok(())
    }
}

/// Each lane's value, with zeros above it.
fn bits(registers: &Registers, row: Row, element: Type) -> [u64; LANES] {
    if element.is_wide() {
        return each_lane(registers.read(row));
    }
    let words = registers.words(row);
    each_lane(|lane| (words[lane] & u32::MAX >> (32 - element.bits())).into())
}

/// The values have zeros above their type's bits. The result may not.
pub(super) fn combine(combine: Combine, element: Type, old: u64, operand: u64) -> u64 {
    // With the sign bit flipped, signed numbers sort as unsigned ones do.
    let sign = u64::from(element.is_signed()) << (element.bits() - 1);
    match combine {
        Combine::Add => add(element, old, operand),
        Combine::Minimum => (old ^ sign).min(operand ^ sign) ^ sign,
        Combine::Maximum => (old ^ sign).max(operand ^ sign) ^ sign,
        Combine::And => old & operand,
        Combine::Or => old | operand,
        Combine::Xor => old ^ operand,
        Combine::Increment if old >= operand => 0,
        Combine::Increment => old + 1,
        Combine::Decrement if old == 0 || old > operand => operand,
        Combine::Decrement => old - 1,
        Combine::Exchange => operand,
        Combine::CompareAndSwap => old,
    }
}

fn add(element: Type, a: u64, b: u64) -> u64 {
    if let Some(half) = element.half_of_pair() {
        return add(half, a >> 16, b >> 16) << 16 | add(half, a, b);
    }
    match element {
        Type::F16 => to_f16(from_f16(a as u32) + from_f16(b as u32)).into(),
        Type::Bf16 => to_bf16(from_bf16(a as u32) + from_bf16(b as u32)).into(),
        Type::F32 => (f32::from_bits(a as u32) + f32::from_bits(b as u32)).to_bits().into(),
        Type::F64 => (f64::from_bits(a) + f64::from_bits(b)).to_bits(),
        _ => a.wrapping_add(b),
    }
}
