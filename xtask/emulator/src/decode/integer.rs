//! Integer arithmetic.

use super::modifiers::Modifiers;
use super::operands::{exactly, split_destination};
use super::steps::{by_integer, by_width};
use super::{Decoder, Value};
use crate::error::{Result, fail};
use crate::ptx::{Operand, Type};

/// Which part of a product is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Low,
    High,
    Whole,
}

const PARTS: &[(&str, Part)] = &[("lo", Part::Low), ("hi", Part::High), ("wide", Part::Whole)];

impl Decoder<'_> {
    pub(super) fn integer(
        &mut self,
        name: &str,
        modifiers: &mut Modifiers,
        operands: &[Operand],
    ) -> Result<()> {
        let element = modifiers.require_type()?;
        let (destination, sources) = split_destination(operands)?;
        let sets_carry = modifiers.take("cc");
        let result = match name {
            "mul" if !sets_carry => {
                let factors = self.read_all(sources, element)?;
                self.product(factors, element, modifiers.require_from(PARTS)?)?
            }
            "mad" | "madc" => {
                let part = modifiers.require_from(PARTS)?;
                let terms = self.product_and_addend(sources, element, part)?;
                self.sum(name, terms, sets_carry)
            }
            "add" | "addc" | "sub" | "subc" => {
                let [a, b] = exactly(sources)?;
                let terms = [self.raw(a, element)?, self.raw(b, element)?];
                self.sum(name, terms, sets_carry)
            }
            _ if sets_carry => fail!(InvalidPtx, "it has no carry"),
            "neg" => {
                let [a] = self.read_all(sources, element)?;
                by_width!(element, T => self.map1(a, T::wrapping_neg))
            }
            "abs" if element.is_wide() => {
                let [a] = self.read_all(sources, element)?;
                self.map1(a, i64::wrapping_abs)
            }
            "abs" => {
                let [a] = self.read_all(sources, element)?;
                self.map1(a, i32::wrapping_abs)
            }
            _ => {
                let pair = self.read_all(sources, element)?;
                self.integer_of_pair(name, pair, element)
            }
        };
        self.write(destination, result)
    }

    /// A division by zero gives all ones.
    fn integer_of_pair(&mut self, name: &str, pair: [Value; 2], element: Type) -> Value {
        by_integer!(element, T => match name {
            "min" => self.map2(pair, T::min),
            "max" => self.map2(pair, T::max),
            "div" => self.map2(pair, |a: T, b: T| if b == 0 { !0 } else { a.wrapping_div(b) }),
            _ => self.map2(pair, |a: T, b: T| if b == 0 { !0 } else { a.wrapping_rem(b) }),
        })
    }

    fn product(&mut self, factors: [Value; 2], element: Type, part: Part) -> Result<Value> {
        Ok(match (part, element) {
            (Part::Low, _) | (Part::Whole, Type::Signed(16) | Type::Unsigned(16)) => {
                by_width!(element, T => self.map2(factors, T::wrapping_mul))
            }
            (Part::Whole, Type::Unsigned(32)) => {
                self.map2(factors, |a: u32, b: u32| u64::from(a) * u64::from(b))
            }
            (Part::Whole, Type::Signed(32)) => {
                self.map2(factors, |a: i32, b: i32| i64::from(a) * i64::from(b))
            }
            (Part::High, Type::Signed(16) | Type::Unsigned(16)) => {
                self.map2(factors, |a: u32, b: u32| a.wrapping_mul(b) >> 16)
            }
            (Part::High, Type::Unsigned(32)) => {
                self.map2(factors, |a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32)
            }
            (Part::High, Type::Signed(32)) => {
                self.map2(factors, |a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32)
            }
            (Part::High, Type::Unsigned(64)) => {
                self.map2(factors, |a: u64, b: u64| ((u128::from(a) * u128::from(b)) >> 64) as u64)
            }
            (Part::High, Type::Signed(64)) => {
                self.map2(factors, |a: i64, b: i64| ((i128::from(a) * i128::from(b)) >> 64) as i64)
            }
            _ => fail!(InvalidPtx, "this product is not modelled"),
        })
    }

    fn product_and_addend(
        &mut self,
        sources: &[Operand],
        element: Type,
        part: Part,
    ) -> Result<[Value; 2]> {
        let [a, b, addend] = exactly(sources)?;
        let factors = [self.read(a, element)?, self.read(b, element)?];
        let product = self.product(factors, element, part)?;
        let bits = if product.is_wide { 64 } else { 32 };
        Ok([product, self.raw(addend, Type::Unsigned(bits))?])
    }

    /// A name that ends in `c` takes the carry in. In a subtraction, the carry is the borrow.
    fn sum(&mut self, name: &str, [a, b]: [Value; 2], sets_carry: bool) -> Value {
        let subtracts = name.starts_with("sub");
        let takes_carry = name.ends_with('c');
        let element = Type::Unsigned(if a.is_wide { 64 } else { 32 });
        if !takes_carry && !sets_carry {
            return by_width!(element, T => if subtracts {
                self.map2([a, b], T::wrapping_sub)
            } else {
                self.map2([a, b], T::wrapping_add)
            });
        }
        let carry = if takes_carry { self.carry } else { self.constant(0) };
        by_width!(element, T => {
            let with_carry = move |a: T, b: T, carry: u32| if subtracts {
                a.borrowing_sub(b, carry != 0)
            } else {
                a.carrying_add(b, carry != 0)
            };
            let sum = self.map3([a, b, carry], move |a, b, carry| with_carry(a, b, carry).0);
            if sets_carry {
                let carry_out = move |a, b, carry| u32::from(with_carry(a, b, carry).1);
                let carry = self.map3([a, b, carry], carry_out);
                self.assign(self.carry.row, carry);
            }
            sum
        })
    }
}
