//! `mov` and `cvt`.

use super::float::DIRECTIONS;
use super::modifiers::Modifiers;
use super::operands::{WORD, exactly, split_destination};
use super::steps::{by_float, by_integer};
use super::{Decoder, Value};
use crate::error::{Result, fail};
use crate::ptx::{Operand, Type};
use crate::registers::Lane;
use crate::rounding::{self, Direction};

/// Rounding to a whole number. With no direction it is to the nearest, and ties go to even.
const WHOLE_ROUNDINGS: &[(&str, Option<Direction>)] = &[
    ("rni", None),
    ("rzi", Some(Direction::TowardZero)),
    ("rmi", Some(Direction::Down)),
    ("rpi", Some(Direction::Up)),
];

impl Decoder<'_> {
    pub(super) fn copy(&mut self, modifiers: &mut Modifiers, operands: &[Operand]) -> Result<()> {
        let element = modifiers.require_type()?;
        match exactly(operands)? {
            [Operand::List(parts), source] => {
                let whole = self.raw(source, element)?;
                self.unpack(parts, whole, element)
            }
            [destination, Operand::List(parts)] => {
                let whole = self.pack(parts, element)?;
                self.write(destination, whole)
            }
            [destination, source] => {
                let value = self.raw(source, element)?;
                self.write(destination, value)
            }
        }
    }

    fn unpack(&mut self, parts: &[Operand], whole: Value, element: Type) -> Result<()> {
        let part_bits = match (element.bits(), parts.len()) {
            (64, 2) => 32,
            (64, 4) | (32, 2) => 16,
            _ => fail!(InvalidPtx, "this vector is not modelled"),
        };
        for (index, part) in parts.iter().enumerate() {
            let start = index * part_bits;
            let mut value = Value::narrow(whole.row + start / 32);
            if !start.is_multiple_of(32) {
                value = self.high_half(value);
            }
            self.write(part, value)?;
        }
        Ok(())
    }

    fn pack(&mut self, parts: &[Operand], element: Type) -> Result<Value> {
        let words = match (element.bits(), parts) {
            (32, [_, _]) => return self.pack_word(parts),
            (64, [_, _]) => self.read_all(parts, WORD)?,
            (64, [_, _, _, _]) => [self.pack_word(&parts[..2])?, self.pack_word(&parts[2..])?],
            _ => fail!(InvalidPtx, "this vector is not modelled"),
        };
        Ok(self.map2(words, u64::from_words))
    }

    fn pack_word(&mut self, halves: &[Operand]) -> Result<Value> {
        let [low, high] = self.read_all(halves, WORD)?;
        Ok(self.join_halves(low, high))
    }

    pub(super) fn convert(
        &mut self,
        modifiers: &mut Modifiers,
        operands: &[Operand],
    ) -> Result<()> {
        modifiers.ignore(&["rn"]);
        let to = modifiers.require_type()?;
        let from = modifiers.require_type()?;
        let (destination, sources) = split_destination(operands)?;
        if let (Some(half), Type::F32) = (to.half_of_pair(), from) {
            let [high, low] = self.read_all(sources, from)?;
            let high = self.narrow(high, half);
            let low = self.narrow(low, half);
            let pair = self.join_halves(low, high);
            return self.write(destination, pair);
        }
        if to.half_of_pair().is_some() || from.half_of_pair().is_some() {
            fail!(InvalidPtx, "this conversion is not modelled");
        }

        let [mut value] = self.read_all(sources, from)?;
        if from.is_float() {
            value = self.prepare_float(modifiers, value, from);
        }
        let result = match (from.is_float(), to.is_float()) {
            (_, true) => self.convert_to_float(modifiers, value, from, to)?,
            (true, false) => {
                // Such a conversion always saturates.
                modifiers.ignore(&["sat"]);
                self.float_to_integer(value, from, to)
            }
            (false, false) if to.is_wide() => self.extend_to_wide(value, from),
            (false, false) => Value::narrow(value.row),
        };
        self.write_extended(destination, result, to)
    }

    /// Widens a source, and does what the modifiers ask to be done to it.
    fn prepare_float(&mut self, modifiers: &mut Modifiers, value: Value, from: Type) -> Value {
        let mut value = self.widen(value, from);
        if from == Type::F32 && modifiers.take("ftz") {
            value = self.flush(value, from);
        }
        by_float!(from, T => match modifiers.take_from(WHOLE_ROUNDINGS) {
            None => value,
            Some(None) => self.map1(value, T::round_ties_even),
            Some(Some(Direction::TowardZero)) => self.map1(value, T::trunc),
            Some(Some(Direction::Down)) => self.map1(value, T::floor),
            Some(Some(Direction::Up)) => self.map1(value, T::ceil),
        })
    }

    fn float_to_integer(&mut self, value: Value, from: Type, to: Type) -> Value {
        let result = by_float!(from, F => by_integer!(to, T => self.map1(value, |a: F| a as T)));
        let (least, most) = match to {
            Type::Unsigned(bits @ ..32) => (0, (1 << bits) - 1),
            Type::Signed(bits @ ..32) => (-1 << (bits - 1), (1 << (bits - 1)) - 1),
            _ => return result,
        };
        let result = self.extend_to_wide(result, to);
        self.map1(result, move |a: i64| a.clamp(least, most) as i32)
    }

    fn convert_to_float(
        &mut self,
        modifiers: &mut Modifiers,
        value: Value,
        from: Type,
        to: Type,
    ) -> Result<Value> {
        let direction = modifiers.take_from(DIRECTIONS);
        let is_long_integer = from.is_wide() && !from.is_float();
        if direction.is_some() && (to != Type::F32 || is_long_integer) {
            fail!(InvalidPtx, "this rounding is not modelled");
        }
        let mut result = if from.is_float() && from.is_wide() == to.is_wide() {
            value
        } else if !from.is_float() && to == Type::F32 && direction.is_none() {
            by_integer!(from, T => self.map1(value, |a: T| a as f32))
        } else {
            self.convert_through_f64(value, from, to, direction)
        };
        if to == Type::F32 && modifiers.take("ftz") {
            result = self.flush(result, to);
        }
        if modifiers.take("sat") {
            result = self.saturate(result, to);
        }
        Ok(self.narrow(result, to))
    }

    fn convert_through_f64(
        &mut self,
        value: Value,
        from: Type,
        to: Type,
        direction: Option<Direction>,
    ) -> Value {
        let value = if from.is_float() {
            self.extend_to_f64(value)
        } else {
            by_integer!(from, T => self.map1(value, |a: T| a as f64))
        };
        match (to, direction) {
            (Type::F64, _) => value,
            (Type::F32, None) => self.map1(value, |a: f64| a as f32),
            (_, Some(direction)) => self.map1(value, move |a| rounding::to_f32(a, 0.0, direction)),
            (_, None) => self.map1(value, rounding::to_f32_odd),
        }
    }
}
