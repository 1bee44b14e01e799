//! Logic, shifts and bit fields.

use super::modifiers::Modifiers;
use super::operands::{WORD, exactly, literal, split_destination};
use super::steps::{by_integer, by_width};
use super::{Decoder, Value};
use crate::error::{Result, fail};
use crate::ptx::{Operand, Type};

impl Decoder<'_> {
    pub(super) fn bits(
        &mut self,
        name: &str,
        modifiers: &mut Modifiers,
        operands: &[Operand],
    ) -> Result<()> {
        let element = modifiers.require_type()?;
        let (destination, sources) = split_destination(operands)?;
        let result = match name {
            "and" | "or" | "xor" => {
                let [a, b] = exactly(sources)?;
                let pair = [self.raw(a, element)?, self.raw(b, element)?];
                self.logic(name, pair, element)
            }
            "not" => {
                let [a] = self.read_all(sources, element)?;
                let ones = self.constant(if element == Type::Predicate { 1 } else { u64::MAX });
                self.logic("xor", [a, ones], element)
            }
            "shl" | "shr" => self.shift(name, sources, element)?,
            "shf" => self.funnel_shift(modifiers, sources)?,
            "bfe" => self.extract_field(sources, element)?,
            "bfi" => self.insert_field(sources, element)?,
            "bfind" => self.find_top_bit(modifiers, sources, element)?,
            "prmt" => {
                let words = self.read_all(sources, WORD)?;
                self.map3(words, permute_bytes)
            }
            "lop3" => {
                let [a, b, c, table] = exactly(sources)?;
                let table = literal(table)?;
                let words = [self.raw(a, WORD)?, self.raw(b, WORD)?, self.raw(c, WORD)?];
                self.map3(words, move |a, b, c| look_up(table, a, b, c))
            }
            _ => {
                let [a] = self.read_all(sources, element)?;
                by_width!(element, T => match name {
                    "popc" => self.map1(a, T::count_ones),
                    "clz" => self.map1(a, T::leading_zeros),
                    _ => self.map1(a, T::reverse_bits),
                })
            }
        };
        self.write(destination, result)
    }

    pub(super) fn logic(&mut self, name: &str, pair: [Value; 2], element: Type) -> Value {
        by_width!(element, T => match name {
            "and" => self.map2(pair, |a: T, b: T| a & b),
            "or" => self.map2(pair, |a: T, b: T| a | b),
            _ => self.map2(pair, |a: T, b: T| a ^ b),
        })
    }

    fn shift(&mut self, name: &str, sources: &[Operand], element: Type) -> Result<Value> {
        let [value, distance] = exactly(sources)?;
        let pair = [self.read(value, element)?, self.raw(distance, WORD)?];
        Ok(match name {
            "shl" => by_width!(element, T => self.map2(pair, T::unbounded_shl)),
            _ => by_integer!(element, T => self.map2(pair, T::unbounded_shr)),
        })
    }

    fn funnel_shift(&mut self, modifiers: &mut Modifiers, sources: &[Operand]) -> Result<Value> {
        let is_left = modifiers.require_from(&[("l", true), ("r", false)])?;
        let clamps = modifiers.require_from(&[("clamp", true), ("wrap", false)])?;
        let words = self.read_all(sources, WORD)?;
        Ok(self.map3(words, move |low: u32, high: u32, distance: u32| {
            let distance = if clamps { distance.min(32) } else { distance % 32 };
            let both = u64::from(high) << 32 | u64::from(low);
            if is_left { (both << distance >> 32) as u32 } else { (both >> distance) as u32 }
        }))
    }

    fn extract_field(&mut self, sources: &[Operand], element: Type) -> Result<Value> {
        let [value, start, length] = exactly(sources)?;
        let inputs = [self.read(value, element)?, self.raw(start, WORD)?, self.raw(length, WORD)?];
        Ok(by_integer!(element, T => self.map3(inputs, |value: T, start: u32, length: u32| {
            let spare = T::BITS.saturating_sub(length & 0xff);
            value.unbounded_shr(start & 0xff).unbounded_shl(spare).unbounded_shr(spare)
        })))
    }

    fn insert_field(&mut self, sources: &[Operand], element: Type) -> Result<Value> {
        let [field, base, start, length] = exactly(sources)?;
        let field = self.read(field, element)?;
        let base = self.read(base, element)?;
        let start = self.raw(start, WORD)?;
        let length = self.raw(length, WORD)?;
        Ok(by_width!(element, T => {
            let mask = self.map2([start, length], |start: u32, length: u32| {
                (!T::MAX.unbounded_shl(length & 0xff)).unbounded_shl(start & 0xff)
            });
            let field = self.map2([field, start], |field: T, start: u32| {
                field.unbounded_shl(start & 0xff)
            });
            self.map3([field, base, mask], |field: T, base: T, mask: T| field & mask | base & !mask)
        }))
    }

    fn find_top_bit(
        &mut self,
        modifiers: &mut Modifiers,
        sources: &[Operand],
        element: Type,
    ) -> Result<Value> {
        if element.bits() < 32 {
            fail!(InvalidPtx, "it takes 32 or 64 bits");
        }
        let gives_shift = modifiers.take("shiftamt");
        let [value] = self.read_all(sources, element)?;
        let value = self.extend_to_wide(value, element);
        Ok(self.map1(value, move |value: i64| {
            let magnitude = if element.is_signed() && value < 0 { !value } else { value };
            match magnitude.cast_unsigned().checked_ilog2() {
                None => u32::MAX,
                Some(position) if gives_shift => (element.bits() - 1).wrapping_sub(position),
                Some(position) => position,
            }
        }))
    }
}

/// Each nibble of the selector picks one of eight bytes, or with its top bit, that byte's sign.
#[inline(always)]
fn permute_bytes(low: u32, high: u32, selector: u32) -> u32 {
    let mut result = 0;
    for position in 0..4 {
        let choice = selector >> (4 * position);
        let word = if choice & 4 == 0 { low } else { high };
        let byte = word >> (8 * (choice & 3)) & 0xff;
        let sign = (byte >> 7) * 0xff;
        result |= (if choice & 8 == 0 { byte } else { sign }) << (8 * position);
    }
    result
}

/// Any function of three bits, from its truth table.
#[inline(always)]
fn look_up(table: u64, a: u32, b: u32, c: u32) -> u32 {
    let mut result = 0;
    for entry in 0..8 {
        let agrees = |word: u32, bit: u32| if entry & bit != 0 { word } else { !word };
        if table >> entry & 1 != 0 {
            result |= agrees(a, 4) & agrees(b, 2) & agrees(c, 1);
        }
    }
    result
}
