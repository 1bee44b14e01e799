//! Comparisons, and `selp`.

use super::modifiers::Modifiers;
use super::operands::{exactly, split_destination};
use super::steps::{by_float, by_integer, by_width};
use super::{Decoder, Value};
use crate::error::{Result, fail};
use crate::ptx::{Operand, Type};
use crate::registers::Lane;

/// The outcomes of comparing two numbers. A test is the set of those for which it holds.
const LESS: u32 = 1;
const EQUAL: u32 = 2;
const GREATER: u32 = 4;
const UNORDERED: u32 = 8;

const TESTS: &[(&str, u32)] = &[
    ("eq", EQUAL),
    ("ne", LESS | GREATER),
    ("lt", LESS),
    ("le", LESS | EQUAL),
    ("gt", GREATER),
    ("ge", GREATER | EQUAL),
    ("lo", LESS),
    ("ls", LESS | EQUAL),
    ("hi", GREATER),
    ("hs", GREATER | EQUAL),
    ("equ", EQUAL | UNORDERED),
    ("neu", LESS | GREATER | UNORDERED),
    ("ltu", LESS | UNORDERED),
    ("leu", LESS | EQUAL | UNORDERED),
    ("gtu", GREATER | UNORDERED),
    ("geu", GREATER | EQUAL | UNORDERED),
    ("num", LESS | EQUAL | GREATER),
    ("nan", UNORDERED),
];

const LOGIC: &[(&str, &str)] = &[("and", "and"), ("or", "or"), ("xor", "xor")];

impl Decoder<'_> {
    /// `setp` gives a predicate, and `set` a number.
    pub(super) fn compare(
        &mut self,
        name: &str,
        modifiers: &mut Modifiers,
        operands: &[Operand],
    ) -> Result<()> {
        let test = modifiers.require_from(TESTS)?;
        let result_type = if name == "set" { modifiers.require_type()? } else { Type::Predicate };
        let element = modifiers.require_type()?;
        if element.half_of_pair().is_some() {
            fail!(InvalidPtx, "comparing pairs is not modelled");
        }
        let (destination, mut sources) = split_destination(operands)?;
        let mut joined_with = None;
        if let Some(logic) = modifiers.take_from(LOGIC) {
            let [_, _, predicate] = exactly(sources)?;
            joined_with = Some((logic, self.raw(predicate, Type::Predicate)?));
            sources = &sources[..2];
        }

        let flushes = element.is_float() && modifiers.take("ftz");
        let mut pair = self.read_all(sources, element)?;
        for value in &mut pair {
            *value = self.widen(*value, element);
            if flushes {
                *value = self.flush(*value, element);
            }
        }
        let mut holds = if element.is_float() {
            by_float!(element, T => self.test::<T>(pair, test))
        } else {
            by_integer!(element, T => self.test::<T>(pair, test))
        };
        if let Some((logic, predicate)) = joined_with {
            holds = self.logic(logic, [holds, predicate], Type::Predicate);
        }
        let result = self.truth_as(holds, result_type)?;
        self.write(destination, result)
    }

    fn test<T: Lane + PartialOrd>(&mut self, pair: [Value; 2], test: u32) -> Value {
        let [if_less, if_equal, if_greater, if_unordered] =
            [LESS, EQUAL, GREATER, UNORDERED].map(|outcome| u32::from(test & outcome != 0));
        self.map2(pair, move |a: T, b: T| {
            let mut holds = if_unordered;
            holds = if a < b { if_less } else { holds };
            holds = if a == b { if_equal } else { holds };
            if a > b { if_greater } else { holds }
        })
    }

    fn truth_as(&mut self, holds: Value, element: Type) -> Result<Value> {
        match element {
            Type::Predicate => Ok(holds),
            Type::F16 | Type::Bf16 | Type::F32 => {
                let number = self.map1(holds, |holds: u32| holds as f32);
                Ok(self.narrow(number, element))
            }
            Type::Unsigned(..64) | Type::Signed(..64) => Ok(self.map1(holds, u32::wrapping_neg)),
            _ => fail!(InvalidPtx, "this result is not modelled"),
        }
    }

    pub(super) fn select(&mut self, modifiers: &mut Modifiers, operands: &[Operand]) -> Result<()> {
        let element = modifiers.require_type()?;
        let [destination, if_true, if_false, predicate] = exactly(operands)?;
        let inputs = [
            self.raw(if_true, element)?,
            self.raw(if_false, element)?,
            self.raw(predicate, Type::Predicate)?,
        ];
        let result = by_width!(element, T => {
            self.map3(inputs, |a: T, b: T, holds: u32| if holds != 0 { a } else { b })
        });
        self.write(destination, result)
    }
}
